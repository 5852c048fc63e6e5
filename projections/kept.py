"""Volumes that carry a kept note, and how far each has got."""

from enum import StrEnum

from msgspec import Struct

from fleetlog.eventlog.objects import PersistentVolume, PersistentVolumeClaim, Pod, Ref, StatefulSet
from fleetlog.eventlog.objects.kept import Kept, note_on
from fleetlog.eventlog.objects.names import workload_name
from fleetlog.eventlog.objects.storage import ClaimSpec
from fleetlog.projections.cluster import Cluster
from fleetlog.projections.members.disk import identify
from fleetlog.projections.scheduling.amounts import amount


class Stage(StrEnum):
    IN_USE = "in use"  # Its claim has not been deleted, and perhaps never will be.
    KEPT = "kept"
    RESERVED = "reserved"  # For its member's next claim, or for one that a person asked for.
    RESTORED = "restored"  # Its member is back on it.
    OFFERED = "offered"  # A claim that a person asked for has it.
    RELEASING = "releasing"
    TAKEN = "taken"  # Someone else has changed its claimRef.


class KeptDisk(Struct, frozen=True):
    volume: PersistentVolume
    note: Kept
    stage: Stage
    claim: PersistentVolumeClaim | None  # Whatever has the name that its claimRef gives.

    @property
    def name(self) -> str:
        return self.volume.metadata.name

    @property
    def size(self) -> str:
        return self.volume.spec.capacity.get("storage", "")

    @property
    def zone(self) -> str:
        return identify(self.volume).zone

    @property
    def set_aside(self) -> bool:
        """Whether it is a kept disk as people mean it: there, and not its member's."""
        return self.stage in (Stage.KEPT, Stage.RESERVED, Stage.OFFERED, Stage.RELEASING)

    @property
    def is_being_bound(self) -> bool:
        """A claim has taken up our reservation, and only one of their two watches has told of it yet."""
        bound, claim = self.volume.spec.claim_ref, self.claim
        if self.stage is Stage.RESERVED:
            return claim is not None and claim.spec.volume_name == self.name and not claim.metadata.deleting
        in_view = bound and claim and claim.metadata.uid == bound.uid
        return self.note.reserved and not in_view and self.volume.status.phase != "Released"

    @property
    def workload(self) -> Ref:
        return Ref(StatefulSet.__name__, self.note.owner.namespace, workload_name(self.note.member))

    @property
    def pod(self) -> Ref:
        return Ref(Pod.__name__, self.note.owner.namespace, self.note.member)

    def member_is_wanted(self, cluster: Cluster) -> bool:
        """False once it has been scaled away, or its StatefulSet has gone."""
        workload = cluster.get(StatefulSet, self.workload.namespace, self.workload.name)
        return workload is not None and self.note.member in workload.member_names

    def mismatch(self, wanted: ClaimSpec) -> str | None:
        """Why Kubernetes would silently pass it over for such a claim, and make an empty disk instead."""
        spec, request = self.volume.spec, wanted.resources.requests.get("storage")
        if amount(self.size) < amount(request):
            return f"it has {self.size}, and the claim asks for {request}"
        if spec.volume_mode != wanted.volume_mode:
            return f"its volume mode is {spec.volume_mode}, and the claim asks for {wanted.volume_mode}"
        if lacking := sorted(set(wanted.access_modes) - set(spec.access_modes)):
            return f"it lacks the access mode {lacking[0]}"
        if spec.volume_attributes_class_name != wanted.volume_attributes_class_name:
            return "its attributes class is not the claim's"
        return None


def kept_disk(volume: PersistentVolume, cluster: Cluster) -> KeptDisk | None:
    if (note := note_on(volume)) is None:
        return None
    bound = volume.spec.claim_ref
    claim = cluster.get(PersistentVolumeClaim, bound.namespace, bound.name) if bound else None
    return KeptDisk(volume, note, _stage(volume, note, claim), claim)


def kept_disks(cluster: Cluster, workload: Ref | None = None) -> list[KeptDisk]:
    """Those of one StatefulSet, or all of them, by name and at any stage."""
    return list(filter(None, (kept_disk(volume, cluster) for volume in cluster.noted_volumes(workload))))


def _stage(volume: PersistentVolume, note: Kept, claim: PersistentVolumeClaim | None) -> Stage:
    bound = volume.spec.claim_ref
    if (
        bound is None
        or bound.namespace != note.owner.namespace
        or bound.name not in (note.claim, note.offered_as)
    ):
        return Stage.TAKEN
    if not bound.uid:
        return Stage.RESERVED if note.reserved else Stage.TAKEN
    if claim is None or claim.metadata.uid != bound.uid or claim.metadata.deleting:
        return Stage.RELEASING if note.released_at else Stage.KEPT
    if bound.uid == note.claim_uid:
        return Stage.IN_USE
    if not note.reserved:
        return Stage.TAKEN
    return Stage.OFFERED if bound.name == note.offered_as else Stage.RESTORED
