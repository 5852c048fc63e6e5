"""Resident memory that 10,000 Pods add."""

from collections.abc import Iterator

from tests.bench.figures import GROWTH, Effort, Figure, ratio
from tests.bench.intake import intakes


def measure(effort: Effort) -> Iterator[Figure]:
    ours, client = _mebibytes(("fleetlog", "client"), effort)
    yield from (ours, client, ratio(ours, client, reach=1 / 15))
    # kopf takes many minutes to index 10,000.
    fewer, kopf = _mebibytes(("fleetlog", "kopf_index"), effort._replace(scale=effort.scale / 10))
    fewer = fewer._replace(what="fleetlog with a tenth of the Pods")
    yield from (fewer, kopf, ratio(fewer, kopf), ratio(ours, fewer, reach=GROWTH))


def _mebibytes(names: tuple[str, ...], effort: Effort) -> Iterator[Figure]:
    for name, runs in intakes(names, effort).items():
        yield Figure(name, [run.resident_bytes / 2**20 for run in runs], "MiB")
