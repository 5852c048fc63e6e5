"""`timeline` for one fleet and `why --at` on a log of 1,000,000 records, beside a fold of all of it."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.projections.times import rfc3339
from tests.bench.commands import FLEETLOG, in_turns, python
from tests.bench.figures import Effort, Figure, ratio
from tests.bench.logs import FLEET, MEMBER, ONCE_HEALED, WHILE_PENDING, write_log

RECORDS = 1_000_000

_FOLD = """
import sys
from fleetlog.eventlog.sources import open_source
from fleetlog.projections.state import State
state = State()
with open_source(sys.argv[1]) as source:
    for entry in source.entries():
        state.apply(entry)
"""


def measure(effort: Effort) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        write_log(log := Path(folder) / "log.db", effort.size(RECORDS))
        why = [FLEETLOG, "why", MEMBER, "-f", log, "--at"]
        commands = {
            "fold": python(_FOLD, log),
            "timeline": [FLEETLOG, "timeline", log, FLEET],
            "why --at": [*why, rfc3339(WHILE_PENDING)],
            "why --at, not Pending then": [*why, rfc3339(ONCE_HEALED)],
        }
        (fold, *ours), peaks = in_turns(commands, effort.repeats)
    yield from (fold, *ours, *peaks, *(ratio(figure, fold, reach=1 / 10) for figure in ours))
