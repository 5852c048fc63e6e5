"""Every write to a kept volume: keep it, reserve it, put it right after a handoff, and release it.

Its claimRef keeps the old claim's UID, which is what stops any new claim from binding to it. The volume
object is never deleted: the driver's finalizer is only on bound volumes, so the real disk would leak.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from fleetlog.eventlog.objects import PersistentVolume, Pod, Ref, Resource, names
from fleetlog.eventlog.objects.kept import Kept, note_on
from fleetlog.eventlog.records.actions import Action, Announce, Patch
from fleetlog.projections.cluster import Cluster, has_handoff_mark
from fleetlog.projections.kept import KeptDisk, Stage
from fleetlog.projections.members.disk import Disk
from fleetlog.projections.times import rfc3339, round_up
from fleetlog.reconciler.healing.group import Group
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.rulebook import Rule
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.rules.step import Step

_AFTER_A_REREAD = ("release-disk", "unkeep-disk", "unreserve-disk")


def keep(group: Group, pod: Pod, disks: Sequence[Disk], rule: Rule, now: datetime) -> tuple[Patch, ...]:
    """One guarded patch for each volume, to be sent before its claim is deleted."""
    member, replacement = pod.metadata.name, pod.metadata.uid
    return _keep(group.owner, member, replacement, disks, rule, now, group.settings)


def keep_of_deleted_owner(
    owner: Resource, member: str, disk: Disk, now: datetime, settings: Settings
) -> tuple[Action, ...]:
    """The patch and its Event, for a disk whose Pod has gone for good."""
    # With `Retain`, a volume that is being deleted would go all the same, and leak its disk.
    if (volume := disk.own_volume) is None or volume.metadata.deleting:
        return ()
    replacement = f"{owner.metadata.uid}/{member}"
    patches = _keep(owner, member, replacement, [disk], Rule.DELETION_MISSED, now, settings)
    message = (
        f"The disk of member {member} {_is_kept_as(volume, round_up(now + settings.keep_for))}, since its "
        f"owner may have been orphaned; to use it: fleetlog disks restore {disk.volume_name} --as NEW-CLAIM"
    )
    return (*patches, writes.announce(owner, "DiskKept", message, disk.volume_name, "Normal"))


def _keep(
    owner: Resource,
    member: str,
    replacement: str,
    disks: Sequence[Disk],
    rule: Rule,
    now: datetime,
    settings: Settings,
) -> tuple[Patch, ...]:
    patches = []
    volumes = sum(disk.own_volume is not None for disk in disks)
    for disk in disks if settings.keep_for else ():
        if (volume := disk.own_volume) is None or disk.claim is None:
            continue
        earlier = note_on(volume)
        note = Kept(
            owner.ref,
            member,
            disk.name,
            disk.claim.metadata.uid,
            disk.claim.metadata.resource_version,
            replacement,
            earlier.volumes if earlier and earlier.replacement == replacement else volumes,
            earlier.policy if earlier else volume.spec.persistent_volume_reclaim_policy,
            rule,
            round_up(now),
            round_up(now + settings.keep_for),
            settings.holder,
            settings.deadline(now),
        )
        patches.append(_patch(volume, note, persistentVolumeReclaimPolicy="Retain"))
    return tuple(patches)


def is_kept(disk: Disk) -> bool:
    """Whether its volume would outlive the claim, as that is now."""
    volume, claim = disk.own_volume, disk.claim
    note = note_on(volume) if volume else None
    if volume is None or claim is None or note is None:
        return False
    noted = (note.claim_uid, note.claim_version) == (claim.metadata.uid, claim.metadata.resource_version)
    return noted and volume.spec.persistent_volume_reclaim_policy == "Retain"


def report(group: Group, pod: Pod) -> tuple[Announce, ...]:
    """An Event for each volume that was kept as this Pod went."""
    kept = (disk for disk in group.kept if disk.note.replacement == pod.metadata.uid)
    return tuple(_kept_event(group.owner, disk.volume, disk.note) for disk in kept)


def _kept_event(owner: Resource, volume: PersistentVolume, note: Kept) -> Announce:
    message = (
        f"The old disk of member {note.member} {_is_kept_as(volume, note.keep_until)}; "
        f"to go back to it: fleetlog disks restore {volume.metadata.name}"
    )
    return writes.announce(owner, "DiskKept", message, f"{note.claim_uid} {note.replacement}", "Normal")


def _is_kept_as(volume: PersistentVolume, until: datetime) -> str:
    size = volume.spec.capacity.get("storage", "unknown size")
    return f"is kept as volume {volume.metadata.name} ({size}) until {rfc3339(until)}"


def reserve(disk: KeptDisk, now: datetime, settings: Settings, offered_as: str = "") -> Patch:
    """Let the next claim of its own name, or the offered one, take it. An unbound claim does so at once."""
    claim = offered_as or disk.note.claim
    note = replace(
        disk.note,
        reserved=True,
        offered_as=offered_as,
        holder=settings.holder,
        deadline=settings.deadline(now),
    )
    return _patch(disk.volume, note, claimRef={"name": claim, "uid": None, "resourceVersion": None})


def release(disk: KeptDisk, about: Resource, now: datetime, also_read: tuple[Ref, ...] = ()) -> Step:
    """Give the volume its policy back, so that its driver deletes it. One that was `Retain` stays so."""
    note = disk.note
    message = f"Released volume {disk.name} ({disk.size}), an old disk of member {note.member}"
    if note.policy == "Delete":
        write = _patch(
            disk.volume, replace(note, released_at=round_up(now)), persistentVolumeReclaimPolicy="Delete"
        )
    else:
        write, message = _patch(disk.volume, None), f"{message}; its policy was {note.policy}, so it stays"
    event = writes.announce(about, "KeptDiskReleased", message, note.claim_uid, "Normal")
    step = _step("release-disk", disk, write, event)
    return replace(step, message=message).reading(*also_read)


def complain(disk: KeptDisk, about: Resource, message: str) -> Step:
    event = writes.announce(about, "KeptDiskNotDeleted", message, disk.note.claim_uid)
    return _step("report-disk", disk, _patch(disk.volume, replace(disk.note, reported=True)), event)


def put_right(disk: KeptDisk, cluster: Cluster, now: datetime, *, patient: bool) -> Step | None:
    """Finish or undo what a handoff left on a volume. None if nothing is left, or if binding has yet to end.

    With `patient`, unfinished work is its holder's until the deadline.
    """
    note, claim = disk.note, disk.claim
    pod = cluster.get(Pod, disk.pod.namespace, disk.pod.name)
    if disk.stage in (Stage.KEPT, Stage.OFFERED, Stage.RELEASING):
        return None
    if pod and has_handoff_mark(pod):
        return Step("wait", Rule.KEPT, facts={"waiting for": f"the handoff of {note.member}"})
    if disk.stage is Stage.TAKEN:  # Whoever took it has not asked for it to be deleted, so it stays Retain.
        return _step("forget-disk", disk, _patch(disk.volume, None))
    if patient and now < note.deadline:
        return Step(
            "wait", Rule.KEPT, wake=note.deadline, facts={"waiting for": f"the {note.holder} to finish"}
        )
    if disk.stage is Stage.RESTORED:
        return _put_back(disk) if claim and claim.status.phase == "Bound" else None
    if disk.stage is Stage.RESERVED:
        passed_over = claim and not claim.metadata.deleting and claim.spec.volume_name not in ("", disk.name)
        unwanted = note.offered_as or (now >= note.keep_until and not disk.member_is_wanted(cluster))
        if not (passed_over or (unwanted and claim is None)):
            return None
        stale = {"name": note.claim, "uid": note.claim_uid}
        unreserve = _patch(disk.volume, replace(note, reserved=False, offered_as=""), claimRef=stale)
        return _step("unreserve-disk", disk, unreserve)
    if claim and claim.metadata.resource_version == note.claim_version:
        # The Lease is no fence. After this, no delete that is still on its way can match the claim.
        fence = {names.FENCE: disk.volume.metadata.resource_version}
        return _step("fence-claim", disk, writes.patch(claim, {"metadata": {"annotations": fence}}))
    return _put_back(disk)


def _put_back(disk: KeptDisk) -> Step:
    """Only straight after a re-read, which shows the claim that has the volume not being deleted."""
    write = _patch(disk.volume, None, persistentVolumeReclaimPolicy=disk.note.policy)
    return _step("unkeep-disk", disk, write)


def _step(intent: str, disk: KeptDisk, *actions: Action) -> Step:
    bound = disk.volume.spec.claim_ref
    claim = Ref("PersistentVolumeClaim", disk.pod.namespace, bound.name if bound else disk.note.claim)
    facts = {"member": disk.note.member, "kept volume": disk.name, "stage": str(disk.stage)}
    read = disk.volume.ref, claim, disk.pod
    return Step(
        intent, Rule.KEPT, actions=actions, facts=facts, reread=intent in _AFTER_A_REREAD, also_read=read
    )


def _patch(volume: PersistentVolume, note: Kept | None, **spec: Any) -> Patch:
    metadata = {
        "labels": {names.KEPT: "true" if note else None},
        "annotations": {names.KEPT: writes.as_annotation(note) if note else None},
    }
    return writes.patch(volume, {"metadata": metadata, **({"spec": spec} if spec else {})})
