"""The cluster as the scheduler sees it, and cheap copies of it with something changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import TypeVar, cast

from fleetlog.eventlog.objects import (
    Namespace,
    Node,
    PersistentVolume,
    Pod,
    Ref,
    Resource,
    VolumeAttachment,
)
from fleetlog.projections.cluster import Cluster
from fleetlog.projections.diagnosis.model.amounts import request
from fleetlog.projections.diagnosis.model.placed import Placed, Term
from fleetlog.projections.diagnosis.model.selectors import Requirements, all_hold

R = TypeVar("R", bound=Resource)

NAMESPACE_NAME = "kubernetes.io/metadata.name"


class _Indexes:
    """Of the unchanged cluster, and so shared by all copies."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._sorted: dict[type[Resource], list[Resource]] = {}

    def all(self, kind: type[R]) -> list[R]:
        if kind not in self._sorted:
            self._sorted[kind] = sorted(self.cluster.all(kind), key=lambda found: found.metadata.name)
        return cast(list[R], self._sorted[kind])

    @cached_property
    def placed(self) -> Placed:
        return Placed(self.cluster.all(Pod))

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.metadata.name: node for node in self.all(Node)}

    @cached_property
    def attachments(self) -> dict[str, list[VolumeAttachment]]:
        on_node = defaultdict(list)
        for attachment in self.all(VolumeAttachment):
            on_node[attachment.spec.node_name].append(attachment)
        return on_node

    @cached_property
    def unbound_volumes(self) -> list[PersistentVolume]:
        return [volume for volume in self.all(PersistentVolume) if volume.status.phase != "Bound"]


class World:
    def __init__(self, cluster: Cluster) -> None:
        self._base = _Indexes(cluster)
        self._unseen: Collection[str] = ()
        self._edits: dict[Ref, Resource | None] = {}
        self._removed_pods: set[int] = set()  # By identity, which is far cheaper than by Ref.
        self._added_pods = Placed(())
        self._touched_nodes: set[str] = set()
        self.nodes = self._base.nodes

    def blind_to(self, kinds: Collection[str]) -> "World":
        """A copy in which the absence of an object of these kinds proves nothing."""
        other = copy(self)
        other._unseen = kinds
        return other

    def edited(self, edits: Mapping[Ref, Resource | None]) -> "World":
        """A copy with these objects in place of the present ones. None removes one."""
        other = copy(self)
        other._edits = {**self._edits, **edits}
        known = (self._base.cluster.known(ref) for ref in other._edits if ref.kind == "Pod")
        removed = [cast(Pod, found.object) for found in known if found]
        other._removed_pods = set(map(id, removed))
        other._added_pods = Placed(other._edited(Pod))
        other._touched_nodes = {pod.spec.node_name for pod in removed + other._added_pods.pods} - {""}
        if nodes := {new.metadata.name: new for new in edits.values() if isinstance(new, Node)}:
            other.nodes = self.nodes | nodes
        return other

    def sees(self, kind: type[Resource]) -> bool:
        return kind.__name__ not in self._unseen

    def get(self, kind: type[R], namespace: str, name: str) -> R | None:
        return cast(R | None, self.find(Ref(kind.__name__, namespace, name)))

    def find(self, ref: Ref) -> Resource | None:
        if ref in self._edits:
            return self._edits[ref]
        known = self._base.cluster.known(ref)
        return known.object if known else None

    def all(self, kind: type[R]) -> list[R]:
        return self._current(kind, self._base.all(kind))

    def unbound_volumes(self) -> list[PersistentVolume]:
        return self._current(PersistentVolume, self._base.unbound_volumes)

    def attachments_on(self, node: Node) -> list[VolumeAttachment]:
        return self._base.attachments.get(node.metadata.name, [])

    def pods_on(self, node: Node) -> list[Pod]:
        return self._pods(lambda placed: placed.on_node.get(node.metadata.name, []))

    def nominated_before(self, pod: Pod, node: Node) -> list[Pod]:
        """Other Pods for which the scheduler keeps room on the node, even against this one."""
        nominated = self._base.placed.nominated.get(node.metadata.name)
        if not nominated:
            return []
        return [
            other for other in nominated if other.spec.priority >= pod.spec.priority and other.ref != pod.ref
        ]

    def nominated_pods(self) -> list[Pod]:
        return [pod for pods in self._base.placed.nominated.values() for pod in pods]

    def rivals(self, pod: Pod, node: Node) -> list[Pod]:
        return self.pods_on(node) + self.nominated_before(pod, node)

    def requested_by_rivals(self, pod: Pod, node: Node, resource: str) -> int:
        if node.metadata.name in self._touched_nodes:
            return sum(request(other, resource) for other in self.rivals(pod, node))
        reserved = sum(request(other, resource) for other in self.nominated_before(pod, node))
        return self._base.placed.requested(node.metadata.name, resource) + reserved

    def placed_pods(self) -> list[Pod]:
        return self._pods(lambda placed: placed.pods)

    def pods_matching(self, labels: Requirements | None) -> list[Pod]:
        return [] if labels is None else self._pods(lambda placed: placed.matching(labels))

    def pods_using(self, namespace: str, claim: str) -> list[Pod]:
        return self._pods(lambda placed: placed.using_claim.get((namespace, claim), []))

    def repelling_terms(self) -> list[Term]:
        terms = self._base.placed.repelling
        return [*terms, *(term for term in self._added_pods.repelling if term not in terms)]

    def pods_carrying(self, term: Term) -> list[Pod]:
        return self._pods(lambda placed: placed.repelling.get(term, []))

    def has_placed_pods(self, scheduler: str) -> bool:
        return scheduler in self._base.placed.schedulers

    def domain_of(self, pod: Pod, topology_key: str) -> str | None:
        node = self.nodes.get(pod.spec.node_name)
        return node.metadata.labels.get(topology_key) if node else None

    def selects(self, term: Term, pod: Pod) -> bool:
        if term.labels is None or not all_hold(term.labels, pod.metadata.labels):
            return False
        return self.covers(term, pod.metadata.namespace)

    def covers(self, term: Term, namespace: str) -> bool:
        if namespace in term.namespaces or term.namespace_labels is None:
            return namespace in term.namespaces
        found = self.get(Namespace, "", namespace)
        labels = found.metadata.labels if found else {}
        return all_hold(term.namespace_labels, {NAMESPACE_NAME: namespace, **labels})

    def can_judge(self, term: Term) -> bool:
        """Without Namespaces, the only label of theirs that is known is the name."""
        return self.sees(Namespace) or all(r.key == NAMESPACE_NAME for r in term.namespace_labels or ())

    def _pods(self, query: Callable[[Placed], list[Pod]]) -> list[Pod]:
        pods = query(self._base.placed)
        if not self._touched_nodes:
            return pods
        return [pod for pod in pods if id(pod) not in self._removed_pods] + query(self._added_pods)

    def _edited(self, kind: type[R]) -> list[R]:
        return [new for new in self._edits.values() if isinstance(new, kind)]

    def _current(self, kind: type[R], originals: Iterable[R]) -> list[R]:
        return [old for old in originals if old.ref not in self._edits] + self._edited(kind)
