"""A kept volume: it is released after its time, and put right if whoever marked it never finished."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects import PersistentVolume, PersistentVolumeClaim, Pod, Ref, Resource
from fleetlog.eventlog.objects.meta import condition
from fleetlog.eventlog.records.actions import Action, Confirm
from fleetlog.projections.kept import KeptDisk, Stage, kept_disk
from fleetlog.projections.ledger import Account
from fleetlog.projections.state import State
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.healing import keeping
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.rulebook import Rule
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.rules.step import Step, done, refused


class KeptDiskSubject:
    group = None

    def __init__(self, state: State, volume: PersistentVolume, account: Account, settings: Settings) -> None:
        self._state, self._cluster = state, state.cluster
        self._volume = volume
        self._settings = settings

    def steps(self, now: datetime) -> Iterator[Step]:
        disk, request = kept_disk(self._volume, self._cluster), self._settings.request
        if request and request.verb == "release":
            yield self._release_now(disk, now)
        elif request:
            yield self._offer(disk, request.claim, now)
        elif disk is None or not self._state.feeds["Pod"].covers(disk.pod.namespace):
            yield Step("forget")
        else:
            yield keeping.put_right(disk, self._cluster, now, patient=True) or self._expire(disk, now)

    def reread(self, step: Step) -> Confirm:
        return Confirm(self._volume.ref, self._volume.metadata.uid, tuple(sorted(set(step.also_read))))

    def concluded(self, step: Step) -> Step:
        return step

    def publish(self, step: Step, now: datetime) -> tuple[Action, ...]:
        return ()

    def _expire(self, disk: KeptDisk, now: datetime) -> Step:
        note = disk.note
        if note.released_at:
            overdue = note.released_at + self._settings.time_to_delete_a_volume
            if note.reported or now < overdue:
                return replace(self._awaiting_its_driver(disk), wake=None if note.reported else overdue)
            return keeping.complain(disk, self._about(disk), self._awaiting_its_driver(disk).message)
        if now < note.keep_until:
            return replace(_wait(disk, f"is kept until {rfc3339(note.keep_until)}"), wake=note.keep_until)
        if because := _not_free(disk) or self._still_needed(disk):
            return _wait(disk, f"is past its time, but {because}")
        fleet = (_fleet_of(disk),) if self._settings.fleets else ()
        return keeping.release(disk, self._about(disk), now, (disk.workload, *fleet))

    def _still_needed(self, disk: KeptDisk) -> str | None:
        """Someone may yet want to go back, unless the member is Ready, was scaled away, or has no owner."""
        if not self._cluster.known(disk.workload) and (fleet := self._cluster.known(_fleet_of(disk))):
            to_do = "go" if fleet.object.metadata.deleting else "make its StatefulSet again"
            return f"its owner has yet to {to_do}"
        if not disk.member_is_wanted(self._cluster):
            return None
        pod = self._cluster.get(Pod, disk.pod.namespace, disk.pod.name)
        ready = condition(pod.status.conditions, "Ready") if pod and not pod.metadata.deleting else None
        return None if ready and ready.true else f"member {disk.note.member} is not Ready"

    def _awaiting_its_driver(self, disk: KeptDisk) -> Step:
        if attachments := self._cluster.attachments_of(disk.name):
            node, name = attachments[0].spec.node_name, attachments[0].metadata.name
            obstacle = f"VolumeAttachment {name} still ties it to node {node}"
        elif disk.volume.status.phase == "Failed":
            obstacle = "deleting it has failed, as its Events say"
        else:
            obstacle = "a volume on a node that has gone stays until someone removes it"
        return _wait(disk, f"was released, but its driver has not deleted it: {obstacle}")

    def _release_now(self, disk: KeptDisk | None, now: datetime) -> Step:
        if disk is None:
            return done(f"Volume {self._volume.metadata.name} is no longer kept, and stays as it is")
        if disk.stage is Stage.RELEASING:
            return self._awaiting_its_driver(disk)
        if disk.stage is Stage.RESERVED and (
            undo := keeping.put_right(disk, self._cluster, now, patient=True)
        ):
            return undo
        if because := _not_free(disk):
            return refused(f"Volume {disk.name} cannot be released: {because}")
        return keeping.release(disk, self._about(disk), now)

    def _offer(self, disk: KeptDisk | None, name: str, now: datetime) -> Step:
        """The volume stays kept, and its time runs on. It is not released while that claim has it."""
        if disk is None:
            return refused(f"Volume {self._volume.metadata.name} is not kept")
        claim = self._cluster.get(PersistentVolumeClaim, disk.pod.namespace, name)
        if claim and claim.spec.volume_name != disk.name:
            return refused(f"Claim {name} exists already")
        if claim and claim.status.phase == "Bound":
            return done(f"Claim {name} has volume {disk.name}")
        if disk.note.offered_as == name and disk.stage in (Stage.RESERVED, Stage.OFFERED):
            reserving: tuple[Action, ...] = ()
        elif because := _not_free(disk):
            return refused(f"Volume {disk.name} cannot be offered: {because}")
        else:
            reserving = (keeping.reserve(disk, now, self._settings, offered_as=name),)
        actions = (*reserving, *([] if claim else [writes.create(_claim_for(disk, name))]))
        if not actions:
            return _wait(disk, f"is about to be bound to claim {name}")
        return Step(
            "offer-disk", Rule.RESTORE, actions=actions, facts={"kept volume": disk.name, "claim": name}
        )

    def _about(self, disk: KeptDisk) -> Resource:
        owner = self._cluster.known(disk.note.owner)
        return owner.object if owner else disk.volume


def _fleet_of(disk: KeptDisk) -> Ref:
    """It may not exist. The note cannot say, as a command names the StatefulSet even for a fleet's member."""
    return Ref("CelldFleet", disk.workload.namespace, disk.workload.name)


def _not_free(disk: KeptDisk) -> str | None:
    bound = disk.volume.spec.claim_ref
    if disk.stage is Stage.KEPT:
        return None if disk.volume.status.phase == "Released" else "its claim has yet to go"
    if disk.stage is Stage.RELEASING:
        return "it has been released"
    held = "reserved for" if disk.stage is Stage.RESERVED else "in use by"
    return f"it is {held} claim {bound.name}" if bound else "someone has removed its claimRef"


def _claim_for(disk: KeptDisk, name: str) -> dict[str, object]:
    volume = disk.volume.spec
    spec = {
        "volumeName": disk.name,
        "storageClassName": volume.storage_class_name,
        "volumeMode": volume.volume_mode,
        "accessModes": list(volume.access_modes),
        "resources": {"requests": {"storage": disk.size}},
    }
    if volume.volume_attributes_class_name:
        spec["volumeAttributesClassName"] = volume.volume_attributes_class_name
    metadata = {"namespace": disk.pod.namespace, "name": name}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def _wait(disk: KeptDisk, how: str) -> Step:
    return Step("wait", Rule.KEPT, message=f"Volume {disk.name} {how}", facts={"member": disk.note.member})
