"""CPU per Pod when 10,000 arrive at once, as they do at a start."""

from collections.abc import Iterator

from tests.bench.figures import GROWTH, Effort, Figure, ratio
from tests.bench.intake import PODS, intakes


def measure(effort: Effort) -> Iterator[Figure]:
    ours, kopf, client = (
        Figure(name, [1e6 * run.cpu_seconds / effort.size(PODS) for run in runs], "µs")
        for name, runs in intakes(("fleetlog", "kopf", "client"), effort).items()
    )
    yield from (ours, kopf, client, ratio(ours, kopf, reach=1 / 10), ratio(ours, client))
    whole, tenth = (
        Figure(what, [run.cpu_seconds for run in intakes(("fleetlog",), sized)["fleetlog"]])
        for what, sized in (("all Pods", effort), ("a tenth", effort._replace(scale=effort.scale / 10)))
    )
    yield ratio(whole, tenth, reach=GROWTH)
