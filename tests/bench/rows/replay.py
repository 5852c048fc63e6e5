"""Replay with verification, beside reading and decoding the same rows and nothing else."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.eventlog.sources import open_source
from fleetlog.reconciler.replay import replay
from tests.bench.figures import Effort, Figure, cpu_seconds, ratio
from tests.bench.logs import write_log

RECORDS = 100_000


def measure(effort: Effort) -> Iterator[Figure]:
    yield from _compare("busy cluster", effort.size(RECORDS), effort.repeats, reach=3)
    yield from _compare("fleets alone", None, effort.repeats)


def _compare(name, records, repeats, reach=None):
    with TemporaryDirectory() as folder:
        write_log(path := Path(folder) / "log.db", records)
        with open_source(path) as source:
            result = replay(source)
            assert result.identical
            read, replayed = Figure("read", [], "CPU µs a record"), Figure("replay", [], "CPU µs a record")
            for _ in range(repeats):
                read.values.append(cpu_seconds(lambda: deque(source.entries(), 0)) * 1e6 / result.records)
                replayed.values.append(cpu_seconds(lambda: replay(source)) * 1e6 / result.records)
    yield Figure(f"{name}, {result.records:,} records", [result.decisions], "decisions")
    yield from (read, replayed, ratio(replayed, read, reach))
