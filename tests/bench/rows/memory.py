"""Resident memory that 10,000 Pods add."""

from collections.abc import Iterator

from tests.bench.figures import Effort, Figure, ratio
from tests.bench.intake import intakes


def measure(effort: Effort) -> Iterator[Figure]:
    ours, client, kopf = (
        Figure(name, [run.resident_bytes / 2**20 for run in runs], "MiB")
        for name, runs in intakes(("fleetlog", "client", "kopf_index"), effort).items()
    )
    yield from (ours, client, kopf, ratio(ours, client, reach=1 / 15), ratio(ours, kopf))
