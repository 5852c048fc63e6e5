"""The Pod's nodeSelector and its required node affinity. Both must hold."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.eventlog.objects.selectors import Requirement
from fleetlog.projections.counts import counted
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, plain, respecify
from fleetlog.projections.diagnosis.model.selectors import (
    NODE_NAME,
    REQUIRED,
    Requirements,
    equalities,
    labels_to_meet,
    spelled,
    terms_of,
    unmet,
)
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.verdict import Change
from fleetlog.projections.diagnosis.words import NAMED_AT_MOST, distinct, listed

# Labels in these domains state facts about a machine, so setting one by hand would be a lie.
_FACTS = (
    "kubernetes.io",
    "k8s.io",
    "karpenter.sh",
    "k8s.aws",
    "amazonaws.com",
    "google.com",
    "gke.io",
    "azure.com",
)


class NodeAffinity(Check):
    plugin = "NodeAffinity"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        self._required = pod.spec.affinity.node_affinity.required
        self._selector = equalities(pod.spec.node_selector)
        self._terms = terms_of(self._required) if self._required else [()]
        self.requirements = self._selector + tuple(r for term in self._terms for r in term)

    def admits(self, node: Node) -> bool:
        return bool(self._terms) and not (self.requirements and self._unmet(node))

    def named_nodes(self) -> set[str] | None:
        """The only nodes that the scheduler looks at, if every term names its nodes."""
        names: set[str] = set()
        terms = self._required.node_selector_terms if self._required else ()
        for term in terms:
            named = [set(r.values) for r in term.match_fields if r.key == NODE_NAME and r.operator == "In"]
            if not named:
                return None
            names |= set.intersection(*named)
        return names if terms else None

    def _unmet(self, node: Node) -> Requirements:
        """Of the selector, and of the term that comes nearest."""
        return unmet(self._selector, node) + min((unmet(t, node) for t in self._terms), key=len, default=())

    def refusals(self, node: Node) -> list[Refusal]:
        if self.admits(node):
            return []
        missed = self._unmet(node)
        detail = f"does not match {spelled(missed)}" if missed else "the node affinity has only empty terms"
        clause = "node(s) didn't match Pod's node affinity/selector"
        return [Refusal("node-selector", clause, detail, len(missed))]

    def explain(self, code: str, scope: Scope) -> Finding:
        if not self._terms:
            return Finding(
                "its node affinity has only empty terms, which match no node", ("nodeSelectorTerms",)
            )
        nearest = min(map(self._unmet, scope.nodes), key=len)
        nowhere = tuple(r for r in nearest if all(unmet((r,), node) for node in scope.eligible))
        blamed = nowhere or self._selector + min(self._terms, key=lambda t: not set(nearest) & set(t))
        culprits = distinct(part for r in blamed for part in (r.key, *r.values[:NAMED_AT_MOST]))
        details = [self._found(r) for r in blamed]
        if len(self._terms) > 1:
            details.append(f"any one affinity term would do: {' or '.join(map(spelled, self._terms))}")
        if elsewhere := [name for name, node in self.world.nodes.items() if self.admits(node)]:
            details.append(f"only {listed(elsewhere)} would match, where the Pod is not meant to run")
        gone = [v for r in blamed if r.key == NODE_NAME and r.operator == "In" for v in r.values]
        if gone and not any(name in self.world.nodes for name in gone):
            return Finding(f"its node affinity names node {listed(gone)}, which does not exist", culprits)
        source = listed("nodeSelector" if r in self._selector else "node affinity" for r in blamed)
        together = "" if nowhere else " all at once"
        headline = f"no {scope.noun} matches its {source} {spelled(blamed)}{together}"
        return Finding(headline, culprits, tuple(filter(None, details)))

    def _found(self, requirement: Requirement) -> str:
        key = requirement.key
        if key == NODE_NAME:
            return ""
        # Of every node, since a mistyped selector may have been meant for a tainted pool.
        labels = [node.metadata.labels for node in self.world.nodes.values()]
        if values := Counter(found[key] for found in labels if key in found).most_common():
            return f"label {key} is {listed(f'{value!r} on ' + counted(n, 'node') for value, n in values)}"
        keys = sorted({other for found in labels for other in found})
        hint = "".join(f"; did you mean {near}?" for near in get_close_matches(key, keys, 1, 0.85))
        return f"no node has the label {key}{hint}"

    def remedies(self, node: Node) -> Iterator[Remedy]:
        missed, name = self._unmet(node), node.metadata.name
        yield from self._corrections(missed, node)
        if missed and not any(_is_fact(r.key) for r in missed):
            labels = labels_to_meet(missed)
            words = " ".join(
                f"{key}-" if value is None else f"{key}={value}" for key, value in labels.items()
            )
            change = Change("patch", node.ref, {"metadata": {"labels": labels}})
            yield Remedy(
                "label", Cost.ADJUST, f"run `kubectl label --overwrite node {name} {words}`", (change,)
            )
        owner = self.pod.metadata.controller
        if owner and owner.kind == "DaemonSet" and any(r.key == NODE_NAME for r in missed):
            return  # The controller adds that term, and the Pod is of no use on another node.
        text = f"drop the requirement {spelled(missed)}" if missed else "drop the node affinity"
        yield respecify(self.pod, "unselect", Cost.RELAX, text, self._without(missed))

    def _corrections(self, missed: Requirements, node: Node) -> Iterator[Remedy]:
        """A value that no node has, and that differs from this node's by a slip of the finger."""
        for requirement in (r for r in missed if r in self._selector):
            key, wanted = requirement.key, requirement.values[0]
            actual = node.metadata.labels.get(key, "")
            slip = not _is_fact(key) and get_close_matches(wanted.lower(), [actual.lower()], 1, 0.85)
            if slip and all(unmet((requirement,), other) for other in self.world.nodes.values()):
                text = f"correct the nodeSelector to {key}={actual}"
                yield respecify(self.pod, "correct", Cost.RESTORE, text, {"nodeSelector": {key: actual}})

    def _without(self, missed: Requirements) -> dict[str, Any]:
        spec: dict[str, Any] = {}
        if keys := [r.key for r in missed if r in self._selector]:
            spec["nodeSelector"] = dict.fromkeys(keys)
        if self._required:
            terms = [
                {
                    "matchExpressions": plain([r for r in term.match_expressions if r not in missed]),
                    "matchFields": plain([r for r in term.match_fields if r not in missed]),
                }
                for term in self._required.node_selector_terms
            ]
            kept = {"nodeSelectorTerms": terms} if terms and all(any(t.values()) for t in terms) else None
            spec["affinity"] = {"nodeAffinity": {REQUIRED: kept}}
        return spec

    def labels_for_new_node(self, like: Node) -> dict[str, str | None]:
        return labels_to_meet(tuple(r for r in self._unmet(like) if r.key != NODE_NAME))


def _is_fact(key: str) -> bool:
    domain = key.rpartition("/")[0]
    return key == NODE_NAME or (domain.endswith(_FACTS) and domain != "node-role.kubernetes.io")
