"""`timeline` for one fleet and `why --at` on a log of 1,000,000 records, beside a fold of all of it."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.projections.times import rfc3339
from tests.bench.commands import FLEETLOG, FOLD, in_turns, python
from tests.bench.figures import Effort, Figure, growth, ratio
from tests.bench.logs import FLEET, MEMBER, ONCE_HEALED, WHILE_PENDING, write_log

RECORDS = 1_000_000


def measure(effort: Effort) -> Iterator[Figure]:
    (fold, *ours), (fold_peak, *peaks) = _costs(effort.size(RECORDS), effort.repeats)
    yield from (fold, *ours, fold_peak, *peaks, *(ratio(figure, fold, reach=1 / 10) for figure in ours))
    (_, *tenths), (_, *tenth_peaks) = _costs(effort.size(RECORDS // 10), effort.repeats)
    yield from map(growth, (*tenths, *tenth_peaks), (*ours, *peaks))


def _costs(records, repeats):
    with TemporaryDirectory() as folder:
        write_log(log := Path(folder) / "log.db", records)
        why = [FLEETLOG, "why", MEMBER, "-f", log, "--at"]
        commands = {
            "fold": python(FOLD, log),
            "timeline": [FLEETLOG, "timeline", log, FLEET],
            "why --at": [*why, rfc3339(WHILE_PENDING)],
            "why --at, not Pending then": [*why, rfc3339(ONCE_HEALED)],
        }
        return in_turns(commands, repeats)
