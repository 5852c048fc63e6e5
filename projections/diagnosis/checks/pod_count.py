"""A node runs only so many Pods, however small they are."""

from collections.abc import Iterator

from fleetlog.eventlog.objects import Node
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.fixes.remedy import Remedy, is_evictable, removals
from fleetlog.projections.diagnosis.model.amounts import UNIT, allocatable
from fleetlog.projections.diagnosis.words import listed


def _limit(node: Node) -> int:
    return allocatable(node, "pods") // UNIT


class PodCount(Check):
    plugin = "NodeResourcesFit"

    def refusals(self, node: Node) -> list[Refusal]:
        count = len(self.world.rivals(self.pod, node))
        if count < _limit(node):
            return []
        return [Refusal("too-many-pods", "Too many pods", f"has {count} Pods of {_limit(node)} allowed")]

    def explain(self, code: str, scope: Scope) -> Finding:
        limits = listed(map(str, sorted({_limit(node) for node in scope.nodes})))
        return Finding(
            f"every Pod slot is taken on {scope} (allocatable pods: {limits})",
            ("pods",),
            ("the limit is the kubelet's maxPods, which on some clouds follows from the instance type",),
        )

    def remedies(self, node: Node) -> Iterator[Remedy]:
        rivals = self.world.rivals(self.pod, node)
        movable = [other for other in rivals if other.metadata.deleting or is_evictable(other, self.pod)]
        movable.sort(
            key=lambda other: (not other.metadata.deleting, other.spec.priority, other.metadata.name)
        )
        return removals(self.pod, movable[: len(rivals) + 1 - _limit(node)])
