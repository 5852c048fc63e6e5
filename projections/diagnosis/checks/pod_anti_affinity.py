"""Required Pod anti-affinity, which works both ways: the Pod's own terms, and those of Pods in place."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.checks.pod_affinity import spelled_term
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, removals, respecify
from fleetlog.projections.diagnosis.model.placed import Term
from fleetlog.projections.diagnosis.model.selectors import REQUIRED, spelled
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import NAMED_AT_MOST, distinct, listed, pod_name

_Clash = tuple[Term, Pod]


def _terms(pod: Pod) -> list[Term]:
    return [Term.of(term, pod) for term in pod.spec.affinity.pod_anti_affinity.required]


class _Repulsion(Check):
    plugin = "InterPodAffinity"
    clause: str

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        self._by_domain: dict[str, dict[str, list[_Clash]]] = defaultdict(lambda: defaultdict(list))
        for term, other in self._placed():
            if (domain := world.domain_of(other, term.topology_key)) is not None:
                self._by_domain[term.topology_key][domain].append((term, other))

    @abstractmethod
    def _placed(self) -> Iterable[_Clash]:
        """The Pods on any node that this one must stay away from."""

    @abstractmethod
    def _between(self, other: Pod) -> list[Term]:
        """The terms that keep this Pod and the other apart."""

    def _clashes(self, node: Node, limit: int = NAMED_AT_MOST + 1) -> list[_Clash]:
        labels = node.metadata.labels
        clashes = [
            clash
            for key, by_domain in self._by_domain.items()
            if key in labels
            for clash in by_domain.get(labels[key], [])[:limit]
        ]
        for other in self.world.nominated_before(self.pod, node):
            clashes += [(term, other) for term in self._between(other) if term.topology_key in labels]
        return clashes

    def refusals(self, node: Node) -> list[Refusal]:
        return [
            Refusal(
                "pod-anti-affinity",
                self.clause,
                f"shares its {term.topology_key} with {pod_name(other, self.pod)}",
            )
            for term, other in self._clashes(node, limit=1)
        ]

    def _involved(self, scope: Scope) -> tuple[list[Term], tuple[str, ...], tuple[str, ...]]:
        """The terms, the other Pods' names, and the culprits."""
        clashes = [clash for node in scope.nodes for clash in self._clashes(node)]
        terms = list(dict.fromkeys(term for term, _ in clashes))
        names = distinct(pod_name(other, self.pod) for _, other in clashes)
        parts = distinct(part for term in terms for part in (term.topology_key, spelled(term.labels or ())))
        return terms, names, parts + names[:NAMED_AT_MOST]

    def remedies(self, node: Node) -> Iterator[Remedy]:
        others = {other.ref: other for _, other in self._clashes(node)}
        if len(others) <= NAMED_AT_MOST:
            yield from removals(self.pod, list(others.values()))


class OwnAntiAffinity(_Repulsion):
    clause = "node(s) didn't match pod anti-affinity rules"

    def _placed(self) -> Iterator[_Clash]:
        for term in filter(self.world.can_judge, _terms(self.pod)):
            for other in self.world.pods_matching(term.labels):
                if self.world.covers(term, other.metadata.namespace):
                    yield term, other

    def _between(self, other: Pod) -> list[Term]:
        return [term for term in _terms(self.pod) if self.world.selects(term, other)]

    def explain(self, code: str, scope: Scope) -> Finding:
        terms, names, culprits = self._involved(scope)
        rules = listed(f"a {term.topology_key} with Pods of {spelled_term(term)}" for term in terms)
        headline = f"its anti-affinity forbids sharing {rules}, which rules out {scope}"
        return Finding(headline, culprits, (f"in the way: {listed(names)}",))

    def remedies(self, node: Node) -> Iterator[Remedy]:
        yield from super().remedies(node)
        spec = {"affinity": {"podAntiAffinity": {REQUIRED: None}}}
        text = "make the anti-affinity preferred, not required,"
        price = "Pods that were kept apart can then fail together"
        yield respecify(self.pod, "no-anti-affinity", Cost.RELAX, text, spec, price)


class OthersAntiAffinity(_Repulsion):
    clause = "node(s) didn't satisfy existing pods anti-affinity rules"

    def _placed(self) -> Iterator[_Clash]:
        for term in self.world.repelling_terms():
            if self.world.can_judge(term) and self.world.selects(term, self.pod):
                yield from ((term, other) for other in self.world.pods_carrying(term))

    def _between(self, other: Pod) -> list[Term]:
        return [term for term in _terms(other) if self.world.selects(term, self.pod)]

    def explain(self, code: str, scope: Scope) -> Finding:
        terms, names, culprits = self._involved(scope)
        clashes = (clash for node in scope.nodes for clash in self._clashes(node))
        own = _terms(self.pod)
        if all(term in own and self.world.selects(term, other) for term, other in clashes):
            return Finding("", ())  # Replicas repel each other, and the Pod's own term has said so.
        rules = listed(f"Pods of {spelled_term(term)} out of their {term.topology_key}" for term in terms)
        headline = f"the anti-affinity of {listed(names, 2)} repels it from {scope}"
        return Finding(headline, culprits, (f"they keep {rules}",))
