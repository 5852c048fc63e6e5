"""Every check on every node (D6), and the message that kube-scheduler 1.34 would make of it."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.projections.diagnosis.checks.check import Check, Refusal
from fleetlog.projections.diagnosis.checks.claims import Claims
from fleetlog.projections.diagnosis.checks.cordon import Cordon
from fleetlog.projections.diagnosis.checks.host_ports import HostPorts
from fleetlog.projections.diagnosis.checks.node_affinity import NodeAffinity
from fleetlog.projections.diagnosis.checks.pod_affinity import PodAffinity
from fleetlog.projections.diagnosis.checks.pod_anti_affinity import OthersAntiAffinity, OwnAntiAffinity
from fleetlog.projections.diagnosis.checks.pod_count import PodCount
from fleetlog.projections.diagnosis.checks.resources import Resources
from fleetlog.projections.diagnosis.checks.spread import TopologySpread
from fleetlog.projections.diagnosis.checks.taints import Taints
from fleetlog.projections.diagnosis.checks.volume_affinity import VolumeAffinity
from fleetlog.projections.diagnosis.checks.volume_gone import VolumeGone
from fleetlog.projections.diagnosis.checks.volume_in_use import VolumeInUse
from fleetlog.projections.diagnosis.checks.volume_limits import VolumeLimits
from fleetlog.projections.diagnosis.checks.volume_supply import VolumeSupply
from fleetlog.projections.diagnosis.checks.volume_zone import VolumeZone
from fleetlog.projections.diagnosis.model.world import World

C = TypeVar("C", bound=Check)

# In the scheduler's order.
CHECKS: tuple[type[Check], ...] = (
    Claims,
    Cordon,
    Taints,
    NodeAffinity,
    HostPorts,
    PodCount,
    Resources,
    VolumeInUse,
    VolumeLimits,
    VolumeGone,
    VolumeAffinity,
    VolumeSupply,
    VolumeZone,
    TopologySpread,
    PodAffinity,
    OwnAntiAffinity,
    OthersAntiAffinity,
)

# The other plugins stop at their first reason.
_GIVE_EVERY_REASON = ("NodeResourcesFit", "VolumeBinding")


class Failed(NamedTuple):
    check: Check
    refusal: Refusal


class Evaluation:
    """One Pod in one world. Nothing is worked out before it is asked for."""

    def __init__(self, pod: Pod, world: World) -> None:
        self.pod = pod
        self.world = world
        self._checks: dict[type[Check], Check] = {}

    def check(self, kind: type[C]) -> C:
        if kind not in self._checks:
            self._checks[kind] = kind(self.pod, self.world)
        return cast(C, self._checks[kind])

    def failures(self, node: Node) -> Iterator[Failed]:
        for kind in CHECKS:
            check = self.check(kind)
            for refusal in check.refusals(node):
                yield Failed(check, refusal)

    @cached_property
    def by_node(self) -> dict[str, list[Failed]]:
        return {name: list(self.failures(node)) for name, node in self.world.nodes.items()}

    @cached_property
    def fitting(self) -> list[str]:
        return [name for name, failures in self.by_node.items() if not failures]

    def predicted_tally(self) -> dict[str, int | None] | None:
        """Each clause of the scheduler's refusal with its count, or None if it would place the Pod.

        A clause without a count is about the Pod itself, and stands alone.
        """
        if not self.world.nodes:
            return {"no nodes available to schedule pods": None}
        named = self.check(NodeAffinity).named_nodes()
        if named is not None and not named:
            return {"pod affinity terms conflict": None}
        if faults := self.check(Claims).faults:
            return {faults[0].clause: None}
        if self.fitting:
            return None
        counts: Counter[str] = Counter()
        for name, failures in self.by_node.items():
            passed_over = named is not None and name not in named
            counts.update(
                ["node(s) didn't satisfy plugin(s) [NodeAffinity]"] if passed_over else _reported(failures)
            )
        return dict(sorted(counts.items()))


def _reported(failures: list[Failed]) -> set[str]:
    plugin = failures[0].check.plugin
    shown = failures if plugin in _GIVE_EVERY_REASON else failures[:1]
    return {refusal.clause for check, refusal in shown if check.plugin == plugin}
