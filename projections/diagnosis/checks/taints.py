"""NoSchedule and NoExecute taints, among them those that report a node's health (D9)."""

from collections import Counter
from collections.abc import Iterator

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.eventlog.objects.node import Taint
from fleetlog.eventlog.objects.pod import Toleration
from fleetlog.projections.counts import counted
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, plain, respecify
from fleetlog.projections.diagnosis.verdict import Change
from fleetlog.projections.diagnosis.words import NAMED_AT_MOST, distinct, listed

CORDON = "node.kubernetes.io/unschedulable"
CONTROL_PLANE_ROLES = tuple(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master", "etcd")
)

# Each with its code, and the state that it reports.
_HEALTH = {
    "node.kubernetes.io/not-ready": ("node-not-ready", "not Ready"),
    "node.kubernetes.io/unreachable": ("node-not-ready", "unreachable"),
    "node.kubernetes.io/network-unavailable": ("node-not-ready", "without a network"),
    "node.kubernetes.io/out-of-service": ("node-not-ready", "out of service"),
    "node.cloudprovider.kubernetes.io/shutdown": ("node-not-ready", "shut down"),
    "node.kubernetes.io/memory-pressure": ("node-pressure", "under memory pressure"),
    "node.kubernetes.io/disk-pressure": ("node-pressure", "under disk pressure"),
    "node.kubernetes.io/pid-pressure": ("node-pressure", "under PID pressure"),
    CORDON: ("node-cordoned", "cordoned"),
}
_STARTING = ("/uninitialized", "/agent-not-ready", "karpenter.sh/unregistered")
_LEAVING = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")


def tolerates(pod: Pod, taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
        for toleration in pod.spec.tolerations
    )


def untolerated(pod: Pod, node: Node) -> list[Taint]:
    return [t for t in node.spec.taints if t.effect in ("NoSchedule", "NoExecute") and not tolerates(pod, t)]


def reserves(taint: Taint) -> bool:
    """Whether the taint sets a node aside for other work, rather than report a passing state."""
    return taint.key not in _HEALTH and not taint.key.endswith(_STARTING + _LEAVING)


def spelled_taint(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"


def _code(taint: Taint) -> str:
    return _HEALTH[taint.key][0] if taint.key in _HEALTH else "untolerated-taint"


class Taints(Check):
    plugin = "TaintToleration"

    def _taints(self, node: Node) -> list[Taint]:
        # The cordon check speaks for a cordon's taint.
        return [t for t in untolerated(self.pod, node) if t.key != CORDON or not node.spec.unschedulable]

    def refusals(self, node: Node) -> list[Refusal]:
        return [
            Refusal(_code(taint), "node(s) had untolerated taint(s)", f"taint {spelled_taint(taint)}")
            for taint in self._taints(node)
        ]

    def explain(self, code: str, scope: Scope) -> Finding:
        counts = Counter(t for node in scope.nodes for t in self._taints(node) if _code(t) == code)
        taints = [taint for taint, _ in counts.most_common()]
        spelled = distinct(map(spelled_taint, taints))
        if code != "untolerated-taint":
            names = [node.metadata.name for node in scope.nodes]
            states = " or ".join(distinct(_HEALTH[taint.key][1] for taint in taints))
            return Finding(
                f"{scope} {'is' if len(names) == 1 else 'are'} {states}",
                (*distinct(taint.key for taint in taints), *names[:NAMED_AT_MOST]),
                (f"Kubernetes has put {listed(spelled)} on {listed(names)}",),
            )
        details = [note for taint in taints[:NAMED_AT_MOST] for note in self._notes(taint)]
        if len(taints) > 1:
            spread = (f"{spelled_taint(t)} is on {counted(counts[t], 'node')}" for t in taints)
            details.insert(0, f"taint {listed(spread)}")
        noun = "taint" if len(taints) == 1 else "taints"
        headline = f"it does not tolerate the {noun} {listed(spelled, 2)} on {scope}"
        return Finding(headline, spelled[:NAMED_AT_MOST], tuple(details))

    def _notes(self, taint: Taint) -> Iterator[str]:
        if taint.key.endswith(_STARTING):
            yield f"taint {taint.key} marks a node that has not finished starting"
        if taint.key.endswith(_LEAVING):
            yield f"taint {taint.key} marks a node that an autoscaler is removing"
        for near in (toleration for toleration in self.pod.spec.tolerations if toleration.key == taint.key):
            if near.effect not in ("", taint.effect):
                yield f"its toleration of {taint.key} is for the effect {near.effect}, not {taint.effect}"
            else:
                yield f'its toleration of {taint.key} is for the value "{near.value}", not "{taint.value}"'

    def remedies(self, node: Node) -> Iterator[Remedy]:
        taints, name = self._taints(node), node.metadata.name
        passing = [taint for taint in taints if not reserves(taint)]
        if any(taint.key.endswith(_LEAVING) for taint in passing):
            return
        if passing:
            keys = listed(taint.key for taint in passing)
            text = f"get {name} healthy, so that it loses the taint {keys}"
            yield Remedy("repair", Cost.ADJUST, text, (_untainted(node, passing),))
            return
        added = [Toleration(t.key, "Equal" if t.value else "Exists", t.value, t.effect) for t in taints]
        spelled = listed(map(spelled_taint, taints))
        spec = {"tolerations": plain([*self.pod.spec.tolerations, *added])}
        yield respecify(self.pod, "tolerate", Cost.ADJUST, f"add a toleration for {spelled}", spec)
        yield Remedy(
            "untaint", Cost.RELAX, f"remove the taint {spelled} from {name}", (_untainted(node, taints),)
        )


def _untainted(node: Node, taints: list[Taint]) -> Change:
    kept = [taint for taint in node.spec.taints if taint not in taints]
    return Change("patch", node.ref, {"spec": {"taints": plain(kept)}})
