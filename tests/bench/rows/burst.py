"""CPU per Pod when 10,000 arrive at once, as they do at a start."""

from collections.abc import Iterator

from tests.bench.figures import Effort, Figure, ratio
from tests.bench.intake import PODS, intakes


def measure(effort: Effort) -> Iterator[Figure]:
    ours, kopf, client = (
        Figure(name, [1e6 * run.cpu_seconds / effort.size(PODS) for run in runs], "µs")
        for name, runs in intakes(("fleetlog", "kopf", "client"), effort).items()
    )
    yield from (ours, kopf, client, ratio(ours, kopf, reach=1 / 10), ratio(ours, client))
