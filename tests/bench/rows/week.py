"""Six million events in the default gigabyte, and questions about them beside a fold of them all."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.eventlog.files.retention import Retention
from fleetlog.projections.times import rfc3339
from tests.bench.commands import FLEETLOG, FOLD, in_turns, python
from tests.bench.figures import Effort, Figure, ratio
from tests.bench.week import write_week
from tests.bench.workloads import STUCK, name_of, record_workloads
from tests.support.logs import pack, sql

EVENTS = 6_000_000
PLACES = 9  # Spread evenly over the log. They take the place of repeats.


def measure(effort: Effort) -> Iterator[Figure]:
    events, retention = effort.size(EVENTS), Retention()
    with TemporaryDirectory() as folder:
        record_workloads(sample := Path(folder) / "sample.db")
        stuck = write_week(sample, log := Path(folder) / "log.db", events, retention)
        yield from questions(log, stuck)
        yield from sizes(log, events, retention)


def questions(log: Path, stuck: list[tuple[str, float, float]]) -> Iterator[Figure]:
    [(last,)] = sql(log, "SELECT unixepoch(max(time)) FROM records")
    lasting = [(name, edited) for name, edited, ended in stuck if edited + 1800 < min(ended, last)]
    places = [_commands(log, *lasting[(len(lasting) - 1) * it // (PLACES - 1)]) for it in range(PLACES)]
    [fold], [fold_peak] = in_turns({"fold": python(FOLD, log)}, 1)
    yield from (fold, fold_peak)
    for runs in zip(*(chain(*in_turns(commands, 1)) for commands in places), strict=True):
        yield (figure := runs[0]._replace(values=[run.values[0] for run in runs]))
        if figure.unit == fold.unit:
            yield ratio(figure, fold._replace(values=fold.values * PLACES), reach=1 / 50)


def sizes(log: Path, events: int, retention: Retention) -> Iterator[Figure]:
    """A log packs only what it must. The rest is packed here as it would be before anything is dropped."""
    [(first,)] = sql(log, "SELECT ifnull(min(first), 1) FROM packs")
    yield Figure("records dropped", [first - 1], reach=0)
    checkpoints = sql(log, "SELECT position FROM records WHERE type = 'checkpoint' ORDER BY 1")
    pack(log, retention.step_bytes, before=checkpoints[-2][0])
    pages = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count"
    [(used_bytes,)] = sql(log, f"{pages}, pragma_page_size")
    yield Figure("stored", [used_bytes / events], "bytes an event", reach=retention.history_bytes / EVENTS)


def _commands(log, name, edited):
    def at(seconds):
        return rfc3339(datetime.fromtimestamp(edited + seconds, UTC))

    why = [FLEETLOG, "why", f"{name}-1", "-n", name_of(STUCK), "-f", log, "--at"]
    hour = ["--since", at(-1800), "--until", at(1800)]
    return {
        "why --at": [*why, at(900)],
        "why --at, not Pending then": [*why, at(-10)],
        "timeline of a StatefulSet": [FLEETLOG, "timeline", log, name, *hour],
        "timeline of all": [FLEETLOG, "timeline", log, *hour],
    }
