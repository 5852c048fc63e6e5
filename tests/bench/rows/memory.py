"""Resident memory that 10,000 Pods add."""

from collections.abc import Iterator

from tests.bench.figures import Effort, Figure, ratio
from tests.bench.intake import intakes


def measure(effort: Effort) -> Iterator[Figure]:
    ours, client = _mebibytes(("fleetlog", "client"), effort)
    yield from (ours, client, ratio(ours, client, reach=1 / 15))
    # kopf takes many minutes to index 10,000.
    (kopf,) = _mebibytes(("kopf_index",), Effort(repeats=1, scale=effort.scale / 5))
    yield kopf._replace(what="kopf_index, for a fifth of the Pods")


def _mebibytes(names: tuple[str, ...], effort: Effort) -> Iterator[Figure]:
    for name, runs in intakes(names, effort).items():
        yield Figure(name, [run.resident_bytes / 2**20 for run in runs], "MiB")
