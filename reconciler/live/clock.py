"""The shell's two clocks. A simulator supplies its own."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Struct

from fleetlog.eventlog.records import ClockStepped

MAX_DRIFT_SECONDS = 30.0


class Clock(Struct, frozen=True):
    now: Callable[[], datetime]  # For what is written down.
    monotonic: Callable[[], float]  # For every deadline.


SYSTEM_CLOCK = Clock(lambda: datetime.now(UTC), time.monotonic)


class StepDetector:
    """Reads the wall clock, and notices when it has jumped against the monotonic one."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._offset = clock.now().timestamp() - clock.monotonic()

    def read(self) -> tuple[datetime, ClockStepped | None]:
        now = self._clock.now()
        offset = now.timestamp() - self._clock.monotonic()
        jump, self._offset = offset - self._offset, offset
        return now, ClockStepped(round(jump, 3)) if abs(jump) > MAX_DRIFT_SECONDS else None


def micro_time(moment: datetime) -> str:
    """The API's MicroTime, which it refuses without all six decimals."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
