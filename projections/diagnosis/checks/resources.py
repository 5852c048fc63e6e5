"""Requests against what is allocatable and not yet requested (D8). Limits and usage play no part."""

from collections.abc import Iterator

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope, joined
from fleetlog.projections.diagnosis.checks.request_parts import lowered, makeup
from fleetlog.projections.diagnosis.fixes.remedy import (
    Cost,
    Remedy,
    is_evictable,
    is_fixture,
    removals,
    respecify,
)
from fleetlog.projections.diagnosis.model.amounts import allocatable, is_extended, request, requests, shown
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import NAMED_AT_MOST, listed, pod_name


class Resources(Check):
    plugin = "NodeResourcesFit"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        self._needed = requests(pod)

    def _free(self, node: Node, resource: str) -> int:
        offered = allocatable(node, resource)
        return offered and max(0, offered - self.world.requested_by_rivals(self.pod, node, resource))

    def _free_when_drained(self, node: Node, resource: str) -> int:
        fixtures = filter(is_fixture, self.world.pods_on(node))
        return max(0, allocatable(node, resource) - sum(request(pod, resource) for pod in fixtures))

    def _short(self, node: Node) -> dict[str, int]:
        lacking = ((name, needed - self._free(node, name)) for name, needed in self._needed.items())
        return {name: short for name, short in lacking if short > 0}

    def refusals(self, node: Node) -> list[Refusal]:
        refusals = []
        for name, short in self._short(node).items():
            needed = self._needed[name]
            detail = (
                f"{name}: needs {shown(needed, name)}, {shown(needed - short, name)} free"
                f" of {shown(allocatable(node, name), name)}"
            )
            refusals.append(Refusal("insufficient-resource", f"Insufficient {name}", detail, short / needed))
        return refusals

    def explain(self, code: str, scope: Scope) -> Finding:
        shortages = [self._short(node) for node in scope.nodes]
        anywhere = [name for name in self._needed if any(name in short for short in shortages)]
        everywhere = [name for name in anywhere if all(name in short for short in shortages)]
        findings = [self._shortage(name, scope) for name in everywhere] or [self._no_overlap(anywhere, scope)]
        findings += [part for name in everywhere or anywhere for part in makeup(self.pod, name)]
        return joined(findings)

    def _shortage(self, name: str, scope: Scope) -> Finding:
        needed = self._needed[name]
        asks = f"it requests {shown(needed, name)} {name}"
        largest = max(allocatable(node, name) for node in scope.nodes)
        if not largest:
            where = f"no {scope.noun} offers any" if scope.everywhere else f"there is none on {scope}"
            hint = "a node offers such a resource only while its device plugin is running"
            if meant := [node.metadata.name for node in scope.nodes if _is_meant_to_offer(node, name)]:
                hint += f", so check the plugin on {listed(meant)}"
            return Finding(f"{asks}, and {where}", (name, *meant[:1]), (hint,) if is_extended(name) else ())
        if largest < needed:
            where = f"any {scope.noun} has" if scope.everywhere else f"there is on {scope}"
            most = f"at most {shown(largest, name)} allocatable"
            return Finding(f"{asks}, more than {where} even when empty ({most})", (name,))
        if all(self._free_when_drained(node, name) < needed for node in scope.nodes):
            most = shown(max(self._free_when_drained(node, name) for node in scope.nodes), name)
            return Finding(f"{asks}, but DaemonSet and system Pods leave at most {most} on {scope}", (name,))
        free = {node.metadata.name: self._free(node, name) for node in scope.nodes}
        big_enough = (node for node in scope.nodes if allocatable(node, name) >= needed)
        best = max(big_enough, key=lambda node: free[node.metadata.name])
        most, total = shown(max(free.values()), name), sum(free.values())
        if total >= needed:
            headline = (
                f"{asks}, and the {shown(total, name)} free on {scope} is fragmented: at most {most} on one"
            )
        else:
            state = f"is too full: {most} free" if len(free) == 1 else f"are too full: at most {most} free"
            if not total:
                state = f"{'has' if len(free) == 1 else 'have'} none left"
            headline = f"{asks}, and {scope} {state}"
        holders = self._holders(best, name)[:3]
        shares = (f"{pod_name(p, self.pod)} ({shown(request(p, name), name)}{_state(p)})" for p in holders)
        nearest = (
            f"the nearest is {best.metadata.name}, {shown(needed - free[best.metadata.name], name)} short,"
            f" where the largest requests are by {listed(shares)}"
        )
        culprits = (name, best.metadata.name, *(pod_name(other, self.pod) for other in holders))
        return Finding(headline, culprits, (nearest, "requests count here, not actual use"))

    def _no_overlap(self, names: list[str], scope: Scope) -> Finding:
        wanted = listed(f"{shown(self._needed[name], name)} {name}" for name in names)
        examples = (
            f"on {n.metadata.name}, {self.refusals(n)[0].detail}" for n in scope.nodes[:NAMED_AT_MOST]
        )
        return Finding(
            f"it requests {wanted}, and one or another is short on {scope}", tuple(names), tuple(examples)
        )

    def _holders(self, node: Node, name: str) -> list[Pod]:
        holders = [other for other in self.world.rivals(self.pod, node) if request(other, name)]
        return sorted(holders, key=lambda other: (-request(other, name), other.metadata.name))

    def remedies(self, node: Node) -> Iterator[Remedy]:
        short = self._short(node)
        yield from removals(self.pod, self._victims(node, short))
        free = {name: self._needed[name] - lacking for name, lacking in short.items()}
        oversized = any(self._needed[name] > self._free_when_drained(node, name) for name in short)
        # Squeezing a Pod into the scraps of a full node would place it, and help nobody.
        sensible = oversized or all(2 * free[name] >= self._needed[name] for name in short)
        settable = not self.pod.metadata.fleet_uid or short.keys() <= {"cpu", "memory"}
        if sensible and settable and (smaller := lowered(self.pod, free)):
            yield respecify(self.pod, "shrink", Cost.RELAX, *smaller)

    def _victims(self, node: Node, short: dict[str, int]) -> list[Pod]:
        """Few and small Pods whose going frees enough, those already going first. Empty if none would."""
        victims: list[Pod] = []
        for name, lacking in short.items():
            lacking -= sum(request(victim, name) for victim in victims)
            others = [other for other in self._holders(node, name) if other not in victims]
            leaving = [other for other in others if other.metadata.deleting]
            movable = [other for other in others if other not in leaving and is_evictable(other, self.pod)]
            while lacking > 0:
                pool = leaving or movable
                if not pool:
                    return []
                enough = [other for other in pool if request(other, name) >= lacking]
                victims.append(pool.pop(max(0, len(enough) - 1)))
                lacking -= request(victims[-1], name)
        return victims


def _is_meant_to_offer(node: Node, resource: str) -> bool:
    """A device plugin that has stopped leaves its resource behind, at zero."""
    marked = resource in node.status.allocatable or any(taint.key == resource for taint in node.spec.taints)
    return marked and is_extended(resource)


def _state(pod: Pod) -> str:
    if pod.metadata.deleting:
        return ", terminating"
    return "" if pod.spec.node_name else ", nominated"
