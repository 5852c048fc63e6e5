"""What the healing rules are given, and the terms that they share."""

from collections.abc import Mapping

from msgspec import Struct

from fleetlog.eventlog.objects import PersistentVolumeClaim, Pod, Resource
from fleetlog.projections.clocks import Release
from fleetlog.projections.disk import Disk
from fleetlog.projections.futility import Verdicts
from fleetlog.projections.ledger import Account
from fleetlog.projections.members import Member, MemberSet


class Patient(Struct, frozen=True):
    """A member whose one claim is ours, and so may be deleted."""

    member: Member
    disk: Disk
    claim: PersistentVolumeClaim


class Scope(Struct, frozen=True):
    owner: Resource  # Its UID labels what may be deleted, and Events are about it.
    set: MemberSet
    account: Account
    released: Mapping[str, Release]
    verdicts: Verdicts
    volumes_listed: bool
    evidence: tuple[int, ...]

    def owns(self, obj: Resource) -> bool:
        return obj.metadata.fleet_uid == self.owner.metadata.uid

    def patient(self, member: Member) -> Patient | None:
        if len(member.disks) != 1:
            return None
        disk = member.disks[0]
        return Patient(member, disk, disk.claim) if disk.claim and self.owns(disk.claim) else None

    @property
    def patients(self) -> list[Patient]:
        return [patient for member in self.set.members if (patient := self.patient(member))]

    def live_pod(self, member: Member) -> Pod | None:
        """The member's Pod, if it is ours and not already on its way out."""
        pod = member.pod
        return pod if pod and self.owns(pod) and not pod.metadata.deleting else None

    def volume_lost(self, disk: Disk) -> bool:
        """H4's condition. A volume is never taken to be gone just because no watch showed it."""
        if disk.state == "bound" and disk.claim and disk.volume_object is None:
            return disk.claim.spec.volume_name in self.account.missing_volumes
        return disk.state == "lost"

    @property
    def full_evidence(self) -> tuple[int, ...]:
        return (*self.evidence, *(position for member in self.set.members for position in member.evidence))
