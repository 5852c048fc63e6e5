"""A bound volume can be reached only from the nodes that its node affinity names."""

from collections.abc import Iterator

from fleetlog.eventlog.objects import Node, PersistentVolume, Pod
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.fixes.disks import fresh_disks, own_disks
from fleetlog.projections.diagnosis.fixes.remedy import Remedy
from fleetlog.projections.diagnosis.model.mounts import Mount, mounts_of
from fleetlog.projections.diagnosis.model.selectors import (
    Requirements,
    all_hold,
    labels_to_meet,
    spelled,
    unmet,
)
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import distinct, listed


def reach_of(volume: PersistentVolume) -> list[Requirements]:
    """Alternatives, of which one must hold. The scheduler ignores a volume's matchFields."""
    required = volume.spec.node_affinity.required
    if required is None:
        return [()]
    return [
        t.match_expressions for t in required.node_selector_terms if t.match_expressions or t.match_fields
    ]


def within(reach: list[Requirements], node: Node) -> bool:
    return any(all_hold(term, node.metadata.labels) for term in reach)


def spelled_reach(reach: list[Requirements]) -> str:
    return " or ".join(map(spelled, reach)) or "no node"


def binders_clause(mounts: list[Mount], node: Node) -> str:
    """For a node that some bound volume rules out. The scheduler speaks only of the first."""
    first = next(
        m for m in mounts if m.is_gone_unnoticed or (m.volume and not within(reach_of(m.volume), node))
    )
    if first.volume:
        return "node(s) didn't match PersistentVolume's node affinity"
    return "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"


class VolumeAffinity(Check):
    plugin = "VolumeBinding"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        self._mounts = mounts_of(pod, world)
        self._disks = [(m, self.reach(m, m.volume)) for m in self._mounts if m.volume]

    def reach(self, mount: Mount, volume: PersistentVolume) -> list[Requirements]:
        return reach_of(volume)

    def clause(self, node: Node) -> str:
        return binders_clause(self._mounts, node)

    def _out_of_reach(self, node: Node) -> list[tuple[Mount, list[Requirements]]]:
        return [(mount, reach) for mount, reach in self._disks if not within(reach, node)]

    def refusals(self, node: Node) -> list[Refusal]:
        return [
            Refusal("volume-node-affinity", self.clause(node), f"its disk is tied to {spelled_reach(reach)}")
            for _, reach in self._out_of_reach(node)
        ]

    def explain(self, code: str, scope: Scope) -> Finding:
        disks = [
            (m, reach) for m, reach in self._disks if not all(within(reach, node) for node in scope.nodes)
        ]
        places = [value for _, reach in disks for term in reach for r in term for value in r.values]
        culprits = distinct((*(mount.name for mount, _ in disks), *places))
        ties = listed(f"claim {mount.name} is tied to {spelled_reach(reach)}" for mount, reach in disks)
        there = [name for name, node in self.world.nodes.items() if not self.refusals(node)]
        if not scope.everywhere:
            return Finding(
                f"the disk of its {ties}, which rules out {scope}",
                culprits,
                (f"that leaves {listed(there)}",),
            )
        if there:
            return Finding(
                f"the disk of its {ties}, where it may use no node",
                culprits,
                (f"only {listed(there)} can reach the disk",),
            )
        ending = "where there is no node" if len(disks) == 1 else "and no node can reach them all"
        return Finding(f"the disk of its {ties}, {ending}", culprits)

    def remedies(self, node: Node) -> Iterator[Remedy]:
        mounts = [mount for mount, _ in self._out_of_reach(node)]
        if own_disks(mounts) == mounts:
            yield fresh_disks(self.pod, mounts, self.world)

    def labels_for_new_node(self, like: Node) -> dict[str, str | None]:
        missed = (r for _, reach in self._out_of_reach(like) if reach for r in unmet(reach[0], like))
        return labels_to_meet(tuple(missed))
