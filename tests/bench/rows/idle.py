"""What the controller asks of the API server while 500 fleets are healthy."""

import time
from collections import Counter
from collections.abc import Iterator

from tests.bench.figures import Effort, Figure
from tests.bench.fleets import FLEETS, Request, fleets

SETTLE_SECONDS = 5  # An Event may follow the last status.
WINDOW_SECONDS = 60  # Longer than a watch lasts.


def measure(effort: Effort) -> Iterator[Figure]:
    """A count does not vary, so this is not repeated."""
    healthy = fleets(effort.size(FLEETS))
    time.sleep(SETTLE_SECONDS)
    began, seconds = time.time(), effort.size(WINDOW_SECONDS)
    time.sleep(seconds)
    counts = Counter(map(_purpose, set(healthy.requests(began))))  # A watch is audited at both its ends.
    for purpose, reach in (("watches", None), ("the Lease", None), ("anything else", 0)):
        yield Figure(purpose, [counts[purpose]], f"in {seconds} s", reach)


def _purpose(request: Request) -> str:
    if request.verb == "watch":
        return "watches"
    return "the Lease" if request.resource == "leases" else "anything else"
