"""Wait for a condition, never for a number of seconds."""

import time
from collections.abc import Callable
from typing import TypeVar

from tests.lab.errors import LabError

T = TypeVar("T")

# A look costs the API server more than the work that is waited for, so a long wait looks less often.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 1.0
# Only a failure waits this long, so it can be generous enough for a starved machine.
TIMEOUT_SECONDS = 120.0


class WaitTimeoutError(LabError):
    """A condition did not come true."""


def wait_for(
    condition: Callable[[], T | None],
    what: str,
    dump: Callable[[], str],
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> T:
    """Return the first true result of `condition`, or fail with `dump()` in the message."""
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout_seconds, FIRST_PAUSE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise WaitTimeoutError(f"Waited {timeout_seconds:g} s for {what}.\n\n{dump()}")
        time.sleep(pause)
        pause = min(1.3 * pause, LONGEST_PAUSE_SECONDS)
    return result
