"""The Pods that hold a place on a node. Each index is built when it is first asked for."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct, json

from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.pod import PodAffinityTerm
from fleetlog.projections.diagnosis.model.amounts import request
from fleetlog.projections.diagnosis.model.selectors import Requirements, all_hold, requirements_of


class Term(Struct, frozen=True):
    """A Pod affinity term with its default namespace filled in. Replicas have equal terms."""

    topology_key: str
    labels: Requirements | None
    namespaces: tuple[str, ...]
    namespace_labels: Requirements | None

    @classmethod
    def of(cls, term: PodAffinityTerm, owner: Pod) -> "Term":
        implicit = (owner.metadata.namespace,) if term.namespace_selector is None else ()
        return cls(
            term.topology_key,
            requirements_of(term.label_selector),
            term.namespaces or implicit,
            requirements_of(term.namespace_selector),
        )


class Placed:
    def __init__(self, pods: Iterable[Pod]) -> None:
        self.on_node: dict[str, list[Pod]] = defaultdict(list)
        self.nominated: dict[str, list[Pod]] = defaultdict(list)
        self.pods: list[Pod] = []
        for pod in pods:
            if pod.finished:
                continue
            if node := pod.spec.node_name:
                self.on_node[node].append(pod)
                self.pods.append(pod)
            elif node := pod.status.nominated_node_name:
                self.nominated[node].append(pod)
        self._requested: dict[tuple[str, str], int] = {}
        self._by_label: dict[str, dict[str, list[Pod]]] = {}
        self._matching: dict[Requirements, list[Pod]] = {}

    def requested(self, node: str, resource: str) -> int:
        if (node, resource) not in self._requested:
            pods = self.on_node.get(node, ())
            self._requested[node, resource] = sum([request(pod, resource) for pod in pods])
        return self._requested[node, resource]

    def matching(self, labels: Requirements) -> list[Pod]:
        """In every namespace."""
        if labels not in self._matching:
            pods = self.pods
            if narrowing := next((r for r in labels if r.operator == "In"), None):
                by_value = self._with_label(narrowing.key)
                pods = [pod for value in sorted(set(narrowing.values)) for pod in by_value.get(value, ())]
            rest = tuple(r for r in labels if r is not narrowing)
            self._matching[labels] = [p for p in pods if all_hold(rest, p.metadata.labels)] if rest else pods
        return self._matching[labels]

    def _with_label(self, key: str) -> dict[str, list[Pod]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = defaultdict(list)
            for pod in self.pods:
                if (value := pod.metadata.labels.get(key)) is not None:
                    by_value[value].append(pod)
        return self._by_label[key]

    @cached_property
    def repelling(self) -> dict[Term, list[Pod]]:
        """Each required anti-affinity term, with the Pods that carry it."""
        carriers: dict[tuple[str, bytes], tuple[Term, list[Pod]]] = {}
        for pod in self.pods:
            for term in pod.spec.affinity.pod_anti_affinity.required:
                key = pod.metadata.namespace, json.encode(term)
                if key not in carriers:
                    carriers[key] = Term.of(term, pod), []
                carriers[key][1].append(pod)
        merged: dict[Term, list[Pod]] = defaultdict(list)
        for resolved, pods in carriers.values():
            merged[resolved] += pods
        return merged

    @cached_property
    def using_claim(self) -> dict[tuple[str, str], list[Pod]]:
        users = defaultdict(list)
        for pod in self.pods:
            for claim in pod.claim_names:
                users[pod.metadata.namespace, claim].append(pod)
        return users

    @cached_property
    def schedulers(self) -> set[str]:
        return {pod.spec.scheduler_name for pod in self.pods}
