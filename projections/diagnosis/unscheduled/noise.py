"""Tells causes from noise (D5, D6).

First set aside the nodes that the Pod was never meant for. Of the rest, those decide that come nearest
to fitting: a node that fails all that another fails, and more, adds nothing to the answer.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from fleetlog.eventlog.objects import Node
from fleetlog.projections.counts import counted
from fleetlog.projections.diagnosis.checks.check import Finding, Scope, joined
from fleetlog.projections.diagnosis.checks.node_affinity import NodeAffinity
from fleetlog.projections.diagnosis.checks.taints import (
    CONTROL_PLANE_ROLES,
    reserves,
    spelled_taint,
    untolerated,
)
from fleetlog.projections.diagnosis.evaluation import Evaluation
from fleetlog.projections.diagnosis.model.amounts import allocatable, is_extended, requests
from fleetlog.projections.diagnosis.model.selectors import HOSTNAME, NODE_NAME
from fleetlog.projections.diagnosis.verdict import Noise
from fleetlog.projections.diagnosis.words import listed

_DISK = "volume-node-affinity"


class Blame:
    """For a Pod that fits on none of at least one node."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._pod = evaluation.pod
        self._codes = {
            name: frozenset(failed.refusal.code for failed in failures)
            for name, failures in evaluation.by_node.items()
        }
        self.noise: list[Noise] = []
        self.eligible = list(evaluation.world.nodes.values())
        self._set_aside_other_pools()
        self.nearest = self._nearest(self.eligible)
        at_disk = [node for node in self.eligible if _DISK not in self._failed(node)]
        # Away from its disk the Pod cannot run at all, so what else is wrong there is no cause.
        deciding = self._nearest(at_disk) or self.nearest
        codes = {code for node in deciding for code in self._failed(node)}
        codes.update(_DISK for node in self.nearest if _DISK in self._failed(node))
        self.stacked = all(len(self._failed(node)) > 1 for node in deciding)
        self._relevant = at_disk or self.eligible
        self.codes = self._in_order_met(codes, deciding)
        self.noise += self._outweighed()

    def nodes_failing(self, code: str) -> list[Node]:
        pool = self.eligible if code == _DISK else self._relevant
        return [node for node in pool if code in self._failed(node)]

    def finding(self, code: str) -> Finding:
        refused = defaultdict(list)
        for node in self.nodes_failing(code):
            failures = self._evaluation.by_node[node.metadata.name]
            for check in dict.fromkeys(check for check, refusal in failures if refusal.code == code):
                refused[check].append(node)
        pool = self.eligible if code == _DISK else self._relevant
        noun = "node" if len(pool) == len(self._codes) else "eligible node"
        if len(pool) < len(self.eligible) and _DISK in self.codes:
            noun = "remaining node"
        return joined([check.explain(code, Scope(nodes, pool, noun)) for check, nodes in refused.items()])

    def _failed(self, node: Node) -> frozenset[str]:
        return self._codes[node.metadata.name]

    def _nearest(self, nodes: list[Node]) -> list[Node]:
        sets = set(map(self._failed, nodes))
        minimal = {codes for codes in sets if not any(other < codes for other in sets)}
        return [node for node in nodes if self._failed(node) in minimal]

    def _in_order_met(self, codes: set[str], deciding: list[Node]) -> list[str]:
        """Stacked causes in the scheduler's order; others by how many nodes they rule out."""
        rows = (self._evaluation.by_node[node.metadata.name] for node in deciding + self.nearest)
        ordered = list(dict.fromkeys(f.refusal.code for row in rows for f in row if f.refusal.code in codes))
        if self.stacked:
            return ordered
        return sorted(ordered, key=lambda code: (code != _DISK, -len(self.nodes_failing(code))))

    def _set_aside_other_pools(self) -> None:
        affinity = self._evaluation.check(NodeAffinity)
        asked_for = {r.key for r in affinity.requirements if r.operator not in ("NotIn", "DoesNotExist")}
        if asked_for.isdisjoint((*CONTROL_PLANE_ROLES, HOSTNAME, NODE_NAME)):
            self._set_aside("untolerated-taint", self._is_control_plane, lambda _: "in the control plane")
        for device in filter(is_extended, requests(self._pod)):
            if asked_for and not any(affinity.admits(n) and allocatable(n, device) for n in self.eligible):
                break
            self._set_aside_lacking(device)
        # A selector that only excludes does not say that the Pod is meant for a tainted pool.
        if not asked_for:
            self._set_aside_reserved()
        self._set_aside(
            "node-selector", lambda n: not affinity.admits(n), lambda _: "outside its node selection"
        )
        self._set_aside_reserved()

    def _set_aside_lacking(self, device: str) -> None:
        self._set_aside(
            "insufficient-resource", lambda n: not allocatable(n, device), lambda _: f"without {device}"
        )

    def _set_aside_reserved(self) -> None:
        at_disk = [node for node in self.eligible if _DISK not in self._failed(node)]
        spared = {node.metadata.name for node in at_disk} if all(map(self._reservations, at_disk)) else set()

        def described(nodes: list[Node]) -> str:
            words = f"reserved by taint {listed((t for node in nodes for t in self._reservations(node)), 2)}"
            fitting = sum(self._failed(node) == {"untolerated-taint"} for node in nodes)
            return f"{words} (a toleration would open {fitting})" if fitting else words

        self._set_aside(
            "untolerated-taint",
            lambda n: n.metadata.name not in spared and bool(self._reservations(n)),
            described,
        )

    def _reservations(self, node: Node) -> list[str]:
        return [spelled_taint(taint) for taint in untolerated(self._pod, node) if reserves(taint)]

    def _is_control_plane(self, node: Node) -> bool:
        return any(taint.key in CONTROL_PLANE_ROLES for taint in untolerated(self._pod, node))

    def _set_aside(
        self, code: str, is_foreign: Callable[[Node], bool], described: Callable[[list[Node]], str]
    ) -> None:
        """What would rule out every node is not noise."""
        foreign: list[Node] = []
        kept: list[Node] = []
        for node in self.eligible:
            (foreign if is_foreign(node) else kept).append(node)
        if foreign and kept:
            self.eligible = kept
            self.noise.append(_noise(code, foreign, described(foreign)))

    def _outweighed(self) -> Iterator[Noise]:
        """What the scheduler's message would name, about nodes that a cause rules out anyway."""
        first_failures = defaultdict(list)
        for node in self.eligible:
            first_failures[self._evaluation.by_node[node.metadata.name][0].refusal.code].append(node)
        for code, nodes in first_failures.items():
            if code not in self.codes:
                yield _noise(code, nodes, f"with {code}, but ruled out anyway")


def _noise(code: str, nodes: list[Node], words: str) -> Noise:
    return Noise(code, f"{counted(len(nodes), 'node')} {words}", tuple(node.metadata.name for node in nodes))
