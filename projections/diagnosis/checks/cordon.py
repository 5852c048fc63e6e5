"""A cordoned node takes only Pods that tolerate the cordon (D9)."""

from collections.abc import Iterator

from fleetlog.eventlog.objects import Node
from fleetlog.eventlog.objects.node import Taint
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.checks.taints import CORDON, tolerates
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, plain
from fleetlog.projections.diagnosis.verdict import Change
from fleetlog.projections.diagnosis.words import NAMED_AT_MOST, listed


class Cordon(Check):
    plugin = "NodeUnschedulable"

    def refusals(self, node: Node) -> list[Refusal]:
        if not node.spec.unschedulable or tolerates(self.pod, Taint(CORDON, effect="NoSchedule")):
            return []
        return [Refusal("node-cordoned", "node(s) were unschedulable", "cordoned")]

    def explain(self, code: str, scope: Scope) -> Finding:
        names = [node.metadata.name for node in scope.nodes]
        if len(names) == 1:
            return Finding(f"{scope} is cordoned", tuple(names))
        return Finding(f"{scope} are cordoned", tuple(names[:NAMED_AT_MOST]), (f"they are {listed(names)}",))

    def remedies(self, node: Node) -> Iterator[Remedy]:
        taints = [taint for taint in node.spec.taints if taint.key != CORDON]
        change = Change("patch", node.ref, {"spec": {"unschedulable": None, "taints": plain(taints)}})
        yield Remedy("uncordon", Cost.RESTORE, f"run `kubectl uncordon {node.metadata.name}`", (change,))
