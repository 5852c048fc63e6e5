"""Topology spread constraints that say DoNotSchedule."""

from collections.abc import Iterator
from heapq import nsmallest
from typing import Any

from msgspec.structs import replace

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.eventlog.objects.pod import SpreadConstraint
from fleetlog.projections.counts import counted
from fleetlog.projections.diagnosis.checks.check import ANOTHER, Check, Finding, Refusal, Scope, joined
from fleetlog.projections.diagnosis.checks.node_affinity import NodeAffinity
from fleetlog.projections.diagnosis.checks.taints import untolerated
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, plain, respecify
from fleetlog.projections.diagnosis.model.selectors import (
    HOSTNAME,
    all_hold,
    equalities,
    requirements_of,
    spelled,
)
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import NAMED_AT_MOST, distinct, listed

_CLAUSE = "node(s) didn't match pod topology spread constraints"
_LESS_EVEN = "one failure can then take more of its Pods"
_PRICES = {"soften": "one failure can then take all of its Pods"}


class _Spread:
    """One constraint, with the number of matching Pods in each of its domains."""

    def __init__(self, constraint: SpreadConstraint, pod: Pod, nodes: list[Node], world: World) -> None:
        self.constraint, self.key, self._pod = constraint, constraint.topology_key, pod
        own = pod.metadata.labels
        self.labels = requirements_of(constraint.label_selector)
        if self.labels is not None:
            keyed = equalities({key: own[key] for key in constraint.match_label_keys if key in own})
            self.labels = tuple(dict.fromkeys(self.labels + keyed))
        self.adds = int(self.selects(pod))
        if constraint.node_affinity_policy != "Ignore":
            nodes = list(filter(NodeAffinity(pod, world).admits, nodes))
        if constraint.node_taints_policy == "Honor":
            nodes = [node for node in nodes if not untolerated(pod, node)]
        self.domains = {node.metadata.name: node.metadata.labels[self.key] for node in nodes}
        self.counts = dict.fromkeys(self.domains.values(), 0)
        # An empty selector counts no Pod, though it matches the Pod itself.
        for other in world.pods_matching(self.labels or None):
            counts = other.metadata.namespace == pod.metadata.namespace and not other.metadata.deleting
            if counts and other.spec.node_name in self.domains:
                self.counts[self.domains[other.spec.node_name]] += 1
        self.too_few_domains = len(self.counts) < constraint.min_domains
        self._emptiest = nsmallest(2, self.counts, key=self.counts.__getitem__)

    def selects(self, other: Pod) -> bool:
        if self.labels is None or other.metadata.namespace != self._pod.metadata.namespace:
            return False
        return all_hold(self.labels, other.metadata.labels)

    def skew(self, node: Node, nominated: list[Pod]) -> int:
        """With the Pod on this node."""
        domain = node.metadata.labels[self.key]
        here = self.counts.get(domain, 0)
        if node.metadata.name in self.domains:
            here += sum(map(self.selects, nominated))
        fewest = min((here if other == domain else self.counts[other] for other in self._emptiest), default=0)
        return here + self.adds - (0 if self.too_few_domains else fewest)


class TopologySpread(Check):
    plugin = "PodTopologySpread"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        hard = [c for c in pod.spec.topology_spread_constraints if c.when_unsatisfiable == "DoNotSchedule"]
        keys = {constraint.topology_key for constraint in hard}
        nodes = [node for node in world.nodes.values() if keys <= node.metadata.labels.keys()] if hard else []
        self._spreads = [_Spread(constraint, pod, nodes, world) for constraint in hard]

    def _broken(self, node: Node) -> Iterator[tuple[_Spread, int | None]]:
        """With the skew, or None if the node lacks the label."""
        for spread in self._spreads:
            if spread.key not in node.metadata.labels:
                yield spread, None
            elif (
                skew := spread.skew(node, self.world.nominated_before(self.pod, node))
            ) > spread.constraint.max_skew:
                yield spread, skew

    def refusals(self, node: Node) -> list[Refusal]:
        refusals = []
        for spread, skew in self._broken(node):
            if skew is None:
                clause, detail = f"{_CLAUSE} (missing required label)", f"lacks the label {spread.key}"
            else:
                limit = spread.constraint.max_skew
                clause, detail = _CLAUSE, f"skew over {spread.key} would be {skew}, above maxSkew {limit}"
            refusals.append(Refusal("topology-spread", clause, detail, skew or 0))
        return refusals

    def explain(self, code: str, scope: Scope) -> Finding:
        broken = dict.fromkeys(
            (spread, skew is None) for n in scope.nodes for spread, skew in self._broken(n)
        )
        findings = [
            Finding(
                f"its spread label {spread.key} is missing on {self._lacking(spread, scope)}",
                (spread.key,),
            )
            if unlabelled
            else self._skewed(spread, scope)
            for spread, unlabelled in broken
        ]
        return joined(findings)

    def _lacking(self, spread: _Spread, scope: Scope) -> Scope:
        return replace(scope, nodes=[node for node in scope.nodes if spread.key not in node.metadata.labels])

    def _skewed(self, spread: _Spread, scope: Scope) -> Finding:
        constraint, counts = spread.constraint, spread.counts
        ranked = sorted(counts, key=lambda domain: (counts[domain], domain))
        tally = listed(f"{domain} has {counts[domain]}" for domain in ranked)
        details = [f"of the Pods that match {spelled(spread.labels or ())}, {tally}"]
        rule = f"its spread over {spread.key} (maxSkew {constraint.max_skew})"
        if spread.too_few_domains:
            headline = (
                f"{rule} asks for minDomains {constraint.min_domains}, and with only"
                f" {counted(len(counts), 'domain')} none may hold more than"
                f" {counted(constraint.max_skew, 'Pod')}"
            )
            return Finding(headline, (spread.key, "minDomains", *ranked[:NAMED_AT_MOST]), tuple(details))
        open_domains = [
            d for d in ranked if counts[d] + spread.adds - counts[ranked[0]] <= constraint.max_skew
        ]
        there = [
            self.world.nodes[name]
            for name, domain in spread.domains.items()
            if domain in set(open_domains[:NAMED_AT_MOST])
        ]
        headline = f"{rule} allows only {listed(open_domains, 2)}"
        if there and all(untolerated(self.pod, node) for node in there):
            headline += ", where every node is tainted or cordoned"
            details.append("tainted nodes count as domains unless nodeTaintsPolicy is Honor")
        else:
            headline += f", which rules out {scope}"
        refused = distinct(node.metadata.labels.get(spread.key, "") for node in scope.nodes)
        culprits = (spread.key, *open_domains[:NAMED_AT_MOST], *filter(None, refused[:NAMED_AT_MOST]))
        return Finding(headline, culprits, tuple(details))

    def remedies(self, node: Node) -> Iterator[Remedy]:
        spread, skew = next(self._broken(node))
        old = spread.constraint
        options = [
            (
                "soften",
                Cost.EVICT,
                "whenUnsatisfiable: ScheduleAnyway",
                replace(old, when_unsatisfiable="ScheduleAnyway", min_domains=1),
            )
        ]
        if skew is not None:
            options.append(("max-skew", Cost.RELAX, f"maxSkew: {skew}", replace(old, max_skew=skew)))
            if spread.too_few_domains and spread.counts:
                domains = len(spread.counts)
                options.insert(
                    0,
                    ("min-domains", Cost.RELAX, f"minDomains: {domains}", replace(old, min_domains=domains)),
                )
            elif old.node_taints_policy != "Honor":
                options.append(
                    (
                        "honor-taints",
                        Cost.ADJUST,
                        "nodeTaintsPolicy: Honor",
                        replace(old, node_taints_policy="Honor"),
                    )
                )
        for kind, cost, setting, new in options:
            constraints = [new if c is old else c for c in self.pod.spec.topology_spread_constraints]
            spec = {"topologySpreadConstraints": list(map(_as_written, constraints))}
            text = f"set {setting} on the {spread.key} spread"
            yield respecify(self.pod, kind, cost, text, spec, _PRICES.get(kind, _LESS_EVEN))

    def labels_for_new_node(self, like: Node) -> dict[str, str | None]:
        return {
            spread.key: ANOTHER
            if spread.too_few_domains
            else min(spread.counts, key=spread.counts.__getitem__, default=ANOTHER)
            for spread, _ in self._broken(like)
            if spread.key != HOSTNAME
        }


def _as_written(constraint: SpreadConstraint) -> dict[str, Any]:
    """The API server copies matchLabelKeys into the selector, and refuses a new Pod that has both."""
    if selector := constraint.label_selector:
        own = tuple(r for r in selector.match_expressions if r.key not in constraint.match_label_keys)
        constraint = replace(constraint, label_selector=replace(selector, match_expressions=own))
    return {"maxSkew": constraint.max_skew, **plain(constraint)}
