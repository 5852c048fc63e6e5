"""Required Pod affinity: the node's domain must hold a Pod that matches every term at once."""

from collections.abc import Iterator

from fleetlog.eventlog.objects import Node, Pod, Ref
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, respecify
from fleetlog.projections.diagnosis.model.placed import Term
from fleetlog.projections.diagnosis.model.selectors import HOSTNAME, REQUIRED, labels_to_meet, spelled
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.verdict import Change
from fleetlog.projections.diagnosis.words import NAMED_AT_MOST, distinct, listed, pod_name


def spelled_term(term: Term) -> str:
    if term.labels is None:
        return "nothing (the term has no labelSelector)"
    places = [f"namespace {listed(term.namespaces)}"] if term.namespaces else []
    if term.namespace_labels is not None:
        places.append(f"namespaces with {spelled(term.namespace_labels)}")
    return f"{spelled(term.labels)} in {' or '.join(places)}"


class PodAffinity(Check):
    plugin = "InterPodAffinity"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        terms = [Term.of(term, pod) for term in pod.spec.affinity.pod_affinity.required]
        self._terms = terms if all(map(world.can_judge, terms)) else []
        self._keys = distinct(term.topology_key for term in self._terms)
        labelled = world.pods_matching(self._terms[0].labels) if self._terms else []
        self._partners = list(filter(self._is_partner, labelled))
        self._occupied = {
            (key, domain)
            for partner in self._partners
            for key in self._keys
            if (domain := world.domain_of(partner, key)) is not None
        }
        # Otherwise the first of a group of Pods that attract each other could never start.
        self._is_first = not self._occupied and self._is_partner(pod)

    def _is_partner(self, other: Pod) -> bool:
        return all(self.world.selects(term, other) for term in self._terms)

    def refusals(self, node: Node) -> list[Refusal]:
        for key in self._keys:
            domain = node.metadata.labels.get(key)
            if domain is None or not (self._is_first or (key, domain) in self._occupied):
                detail = f"lacks the label {key}" if domain is None else f"no matching Pod shares its {key}"
                return [Refusal("pod-affinity", "node(s) didn't match pod affinity rules", detail)]
        return []

    def explain(self, code: str, scope: Scope) -> Finding:
        selectors = [r for term in self._terms for r in term.labels or ()]
        culprits = distinct(
            (spelled(tuple(selectors)), *(v for r in selectors for v in r.values), *self._keys)
        )
        wanted = f"it must run beside a Pod with {listed(map(spelled_term, self._terms))}"
        if absent := [key for key in self._keys if all(key not in n.metadata.labels for n in scope.nodes)]:
            return Finding(
                f"its Pod affinity uses the label {listed(absent)}, which is missing on {scope}", culprits
            )
        if self._partners:
            names = [pod_name(partner, self.pod) for partner in self._partners]
            places = listed(sorted(domain for _, domain in self._occupied))
            return Finding(
                f"{wanted}, and none shares a {listed(self._keys)} with {scope}",
                (*culprits, *names[:NAMED_AT_MOST]),
                (f"the Pods that match are {listed(names)}, in {places or 'no such domain'}",),
            )
        return Finding(f"{wanted}, and no such Pod is on any node", culprits, tuple(self._near_misses()))

    def _near_misses(self) -> Iterator[str]:
        for term in self._terms:
            namespaces = distinct(other.metadata.namespace for other in self.world.pods_matching(term.labels))
            if any(self.world.covers(term, namespace) for namespace in namespaces):
                yield f"some Pods match {spelled_term(term)}, but one Pod has to match every term"
            elif namespaces:
                yield f"such Pods run in namespace {listed(sorted(namespaces))}, outside the term"

    def remedies(self, node: Node) -> Iterator[Remedy]:
        if not self._partners:
            labels = labels_to_meet(tuple(r for term in self._terms for r in term.labels or ()))
            namespace = next(iter(self._terms[0].namespaces), self.pod.metadata.namespace)
            body = {"metadata": {"labels": labels}, "spec": {"nodeName": node.metadata.name}}
            text = f"start a Pod with {listed(map(spelled_term, self._terms))}"
            change = Change("create", Ref("Pod", namespace, "affinity-partner"), body)
            yield Remedy("partner", Cost.ADJUST, text, (change,))
        spec = {"affinity": {"podAffinity": {REQUIRED: None}}}
        yield respecify(
            self.pod, "no-affinity", Cost.RELAX, "make the Pod affinity preferred, not required,", spec
        )

    def labels_for_new_node(self, like: Node) -> dict[str, str | None]:
        return {key: domain for key, domain in sorted(self._occupied) if key != HOSTNAME}
