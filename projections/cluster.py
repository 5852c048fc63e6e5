"""The latest state of every object, with the indexes that rules need.

Objects are filed by name, because that is the order in which versions compare: a name's next UID
always has a higher version than its last. Whatever must not outlive an object is keyed by UID.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import TypeVar, cast

from msgspec import Struct

from fleetlog.eventlog.objects import (
    CelldFleet,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    Ref,
    Resource,
    StatefulSet,
    VolumeAttachment,
    names,
)
from fleetlog.eventlog.objects.kept import note_on
from fleetlog.eventlog.objects.meta import version
from fleetlog.eventlog.objects.names import workload_name
from fleetlog.eventlog.records import subject_key
from fleetlog.projections.uses import keys_used_by

R = TypeVar("R", bound=Resource)

# Far longer than any request may take, so that no reply can arrive after its tombstone has gone.
_TOMBSTONE_LIFE = timedelta(minutes=5)


class Known(Struct, frozen=True, gc=False):
    object: Object
    position: int
    at: datetime


class Tombstone(Struct, frozen=True, gc=False):
    """Keeps a late event from reviving a deleted object."""

    ref: Ref
    version: int
    position: int
    at: datetime


class Cluster:
    def __init__(self, objects: Iterable[Known] = (), tombstones: Iterable[Tombstone] = ()) -> None:
        self._objects: defaultdict[str, dict[Ref, Known]] = defaultdict(dict)
        self._tombstones: defaultdict[str, dict[Ref, Tombstone]] = defaultdict(dict)
        self._index: dict[tuple[str, str], set[Ref]] = {}
        for tombstone in tombstones:
            self._tombstones[tombstone.ref.kind][tombstone.ref] = tombstone
        for known in objects:
            self.put(known)

    def __len__(self) -> int:
        return sum(map(len, self._objects.values()))

    def copy(self) -> "Cluster":
        """Without the tombstones. The objects are frozen, so they are shared."""
        copy = Cluster()
        copy._objects.update((kind, dict(of_kind)) for kind, of_kind in self._objects.items())
        copy._index = {key: set(refs) for key, refs in self._index.items()}
        return copy

    def known(self, ref: Ref) -> Known | None:
        return self._objects[ref.kind].get(ref)

    def get(self, kind: type[R], namespace: str, name: str) -> R | None:
        known = self._objects[kind.__name__].get(Ref(kind.__name__, namespace, name))
        return cast(R, known.object) if known else None

    def refs(self, kind: str) -> list[Ref]:
        return sorted(self._objects[kind])

    def all(self, kind: type[R]) -> list[R]:
        """Every object of a kind, in no promised order."""
        return [cast(R, known.object) for known in self._objects[kind.__name__].values()]

    def labelled(self, kind: type[R], namespace: str, fleet_uid: str) -> list[R]:
        return [obj for obj in self._indexed(kind, "fleet", fleet_uid) if obj.metadata.namespace == namespace]

    def fleet_with_uid(self, uid: str) -> CelldFleet | None:
        return next(iter(self._indexed(CelldFleet, "uid", uid)), None)

    def fleets_using(self, key: str) -> list[CelldFleet]:
        return self._indexed(CelldFleet, "uses", key)

    def controlled_by(self, kind: type[R], owner_uid: str) -> list[R]:
        return self._indexed(kind, "owner", owner_uid)

    def attachments_of(self, volume: str) -> list[VolumeAttachment]:
        return self._indexed(VolumeAttachment, "volume", volume)

    def claims_of(self, volume: str) -> list[PersistentVolumeClaim]:
        return self._indexed(PersistentVolumeClaim, "volume", volume)

    def marked_pods(self, subject: str) -> list[Pod]:
        """Pods named after the subject that carry any mark of its handoffs, whoever owns them now."""
        return self._indexed(Pod, "handoff", subject)

    def marked_subjects(self) -> list[str]:
        marked = (self._objects["Pod"][ref].object for ref in self._index.get(("handoff", ""), ()))
        return sorted({handoff_subject(cast(Pod, pod)) for pod in marked})

    def unplaced_members(self) -> list[Pod]:
        """StatefulSets' Pods that have a claim and no node."""
        return self._indexed(Pod, "unplaced", "")

    def subjects(self, workload: str = "") -> Collection[Ref]:
        """Fleets, StatefulSets that are healed, and kept volumes: all, or those of one NAMESPACE/NAME."""
        return self._index.get(("subject", workload), ())

    def noted_volumes(self, workload: Ref | None = None) -> list[PersistentVolume]:
        """Those with a kept note: of one StatefulSet's members, or all."""
        return self._indexed(
            PersistentVolume, "subject", f"{workload.namespace}/{workload.name}" if workload else ""
        )

    def positions(self, *objects: Resource | None) -> tuple[int, ...]:
        """Where in the log each of these objects was last observed."""
        found = (self.known(obj.ref) for obj in objects if obj)
        return tuple(known.position for known in found if known)

    def latest(self, ref: Ref) -> tuple[int, int]:
        """The version and the position of the last word on a name; zeros if there was none."""
        if known := self._objects[ref.kind].get(ref):
            return version(known.object.metadata.resource_version), known.position
        if tombstone := self._tombstones[ref.kind].get(ref):
            return tombstone.version, tombstone.position
        return 0, 0

    def put(self, known: Known) -> None:
        ref = known.object.ref
        self.remove(ref)
        self._tombstones[ref.kind].pop(ref, None)
        self._objects[ref.kind][ref] = known
        for key in _index_keys(known.object):
            self._index.setdefault(key, set()).add(ref)

    def refresh(self, ref: Ref, known: Known) -> None:
        """`put` for a Pod whose metadata and node, and so whose place in each index, are as they were."""
        pods = self._objects["Pod"]
        del pods[ref]  # They stay in log order, as they are after a checkpoint.
        pods[ref] = known

    def remove(self, ref: Ref) -> None:
        if known := self._objects[ref.kind].pop(ref, None):
            for key in _index_keys(known.object):
                self._index[key].remove(ref)
                if not self._index[key]:
                    del self._index[key]

    def bury(self, tombstone: Tombstone) -> None:
        self.remove(tombstone.ref)
        self._tombstones[tombstone.ref.kind][tombstone.ref] = tombstone

    def forget_tombstones(self, kind: str, feed_version: int, now: datetime) -> None:
        """Drop the old tombstones that the kind's feed has passed."""
        for tombstone in list(self._tombstones[kind].values()):
            if tombstone.version <= feed_version and now - tombstone.at >= _TOMBSTONE_LIFE:
                del self._tombstones[kind][tombstone.ref]

    def contents(self) -> tuple[list[Known], list[Tombstone]]:
        """Everything, in log order."""
        objects = [known for of_kind in self._objects.values() for known in of_kind.values()]
        tombstones = [it for of_kind in self._tombstones.values() for it in of_kind.values()]
        return (
            sorted(objects, key=lambda known: known.position),
            sorted(tombstones, key=lambda tombstone: tombstone.position),
        )

    def _indexed(self, kind: type[R], index: str, value: str) -> list[R]:
        objects = self._objects[kind.__name__]
        refs = sorted(ref for ref in self._index.get((index, value), ()) if ref.kind == kind.__name__)
        return [cast(R, objects[ref].object) for ref in refs]


def has_handoff_mark(pod: Pod) -> bool:
    return has_own_mark(pod) or _has_any(pod, names.FLEET_MARKS, pod.metadata.annotations.handoff_claim)


def has_own_mark(pod: Pod) -> bool:
    """Of a handoff that is not a fleet's."""
    return _has_any(pod, names.OWN_MARKS, pod.metadata.annotations.own_handoff_claim)


def _has_any(pod: Pod, marks: names.MarkNames, claim: str | None) -> bool:
    return (
        claim is not None or marks.finalizer in pod.metadata.finalizers or marks.label in pod.metadata.labels
    )


def handoff_subject(pod: Pod) -> str:
    kind = "StatefulSet" if has_own_mark(pod) else "CelldFleet"
    return subject_key(Ref(kind, pod.metadata.namespace, workload_name(pod.metadata.name)))


def _index_keys(obj: Object) -> Iterator[tuple[str, str]]:
    metadata = obj.metadata
    if uid := metadata.fleet_uid:
        yield "fleet", uid
    if owner := metadata.controller:
        yield "owner", owner.uid
    if isinstance(obj, Pod):  # Most objects are.
        if not obj.spec.node_name and owner and owner.kind == "StatefulSet" and obj.claim_names:
            yield "unplaced", ""
        if has_handoff_mark(obj):
            yield from (("handoff", ""), ("handoff", handoff_subject(obj)))
        return
    if isinstance(obj, CelldFleet):
        yield "uid", metadata.uid
        yield from (("uses", key) for key in keys_used_by(obj))
    if isinstance(obj, VolumeAttachment):
        yield "volume", obj.spec.source.persistent_volume_name
    if isinstance(obj, PersistentVolumeClaim) and obj.spec.volume_name:
        yield "volume", obj.spec.volume_name
    if isinstance(obj, PersistentVolume) and (note := note_on(obj)):
        yield from (("subject", ""), ("subject", f"{note.owner.namespace}/{workload_name(note.member)}"))
    if isinstance(obj, CelldFleet) or (isinstance(obj, StatefulSet) and obj.is_heeded):
        yield from (("subject", ""), ("subject", f"{metadata.namespace}/{metadata.name}"))
