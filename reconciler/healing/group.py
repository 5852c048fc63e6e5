"""All that healing knows, and the terms that its rules share."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from fleetlog.eventlog.objects import PersistentVolumeClaim, Pod, Ref, Resource, StatefulSet
from fleetlog.eventlog.objects.healing import Replacement
from fleetlog.eventlog.objects.names import MarkNames, workload_name
from fleetlog.eventlog.objects.storage import ClaimSpec
from fleetlog.eventlog.records import subject_key
from fleetlog.eventlog.records.actions import WriteStatus
from fleetlog.projections.cluster import has_handoff_mark
from fleetlog.projections.kept import KeptDisk, kept_disks
from fleetlog.projections.ledger import Account
from fleetlog.projections.members.disk import Disk
from fleetlog.projections.members.fresh_disks import FreshDisks, FreshDiskSample
from fleetlog.projections.members.member import Member, member_set
from fleetlog.projections.members.notices import Excuse, Notice, counting_down
from fleetlog.projections.state import State
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.rules.step import Step

# Each takes a request, and a whole re-read must fit into ten seconds, even from a laptop.
_MOST_SUPPORTS_READ = 32


class Sight(Struct, frozen=True):
    """How well the cluster can be seen."""

    current: bool
    regained_at: datetime | None  # The end of the last blind spell.
    volumes: bool
    readable: tuple[str, ...]  # Those kinds that can be listed, of the ones that the rules can do without.


class Policy(Struct, frozen=True):
    """What differs between the kinds of owner."""

    noun: str  # For the owner, in messages.
    label: str  # If set, only what carries the owner's UID under this label may be deleted.
    loss: str  # What a lost volume costs.
    marks: MarkNames
    any_cause: bool  # Whether a member that is simply down is replaced, or only one that is stranded.


class Elsewhere(Struct, frozen=True):
    """What the rest of the cluster is going through."""

    stranded: tuple[datetime, ...] = ()  # When each StatefulSet last had a member stranded, latest first.
    handoff: str = ""  # Another subject that is in one.


class Group(Struct, frozen=True):
    owner: Resource  # Events are about it.
    workload: StatefulSet
    policy: Policy
    settings: Settings
    members: tuple[Member, ...]  # Those that the workload wants, by ordinal.
    surplus: tuple[Member, ...]  # Pods that it still owns and no longer wants.
    staying: int  # How many members a scale-in that has been asked for will leave.
    published: Replacement | None  # What people can see.
    notice: Notice | None
    excuses: Mapping[str, Excuse]
    sight: Sight
    account: Account
    fresh_disks: FreshDisks
    evidence: tuple[int, ...]
    kept: tuple[KeptDisk, ...]
    elsewhere: Elsewhere = Elsewhere()

    @property
    def down(self) -> list[Member]:
        return [member for member in self.members if not member.health.ready]

    @property
    def asked_about(self) -> Member | None:
        request = self.settings.request
        return next((member for member in self.members if request and member.name == request.member), None)

    @property
    def wanted_back(self) -> list[KeptDisk]:
        request = self.settings.request
        return [disk for disk in self.kept if request and disk.name in request.volumes]

    @property
    def beyond_recall(self) -> bool:
        """Whether a volume that was asked for is neither kept any more nor its member's already."""
        request, member = self.settings.request, self.asked_about
        at_hand = {it.name for it in self.wanted_back} | {
            it.volume_name for it in (member.disks if member else ())
        }
        return request is not None and not at_hand.issuperset(request.volumes)

    def template_for(self, claim: str) -> ClaimSpec | None:
        templates, name = self.workload.spec.volume_claim_templates, self.workload.metadata.name
        return next(
            (it.spec for it in templates if workload_name(claim) == f"{it.metadata.name}-{name}"), None
        )

    def others(self, member: Member) -> list[Member]:
        return [other for other in self.members if other is not member]

    def member(self, name: str) -> Member:
        return next(member for member in self.members if member.name == name)

    def is_leaving(self, member: Member) -> bool:
        return any(member is other for other in self.members[self.staying :])

    def has_announced(self, member: Member) -> bool:
        """A CRD that lacks `status.replacement` drops it, and then the message alone announces it."""
        written = self.account.attempt(WriteStatus(self.owner.ref, "", "", {}))
        return counting_down(self.published) == member.name or bool(written and written.outcome == "done")

    def owns(self, obj: Resource) -> bool:
        return not self.policy.label or obj.metadata.labels.get(self.policy.label) == self.owner.metadata.uid

    def disks(self, member: Member) -> tuple[Disk, ...]:
        """They go together, so there are none unless all have a claim that is ours to delete."""
        return member.disks if all(disk.claim and self.owns(disk.claim) for disk in member.disks) else ()

    def disk(self, member: Member) -> Disk:
        """The one that stands for them: the first that has something wrong with it, or else the first."""
        troubled = (
            it for it in self.disks(member) if it.state in ("lost", "deleting") or it.volume_out_of_view
        )
        return next(troubled, None) or next(iter(self.disks(member)), Disk("", "none"))

    def claim(self, member: Member) -> PersistentVolumeClaim | None:
        return self.disk(member).claim

    def live_pod(self, member: Member) -> Pod | None:
        """The member's Pod, if it is ours and not already on its way out or in someone's handoff."""
        pod = member.pod
        return (
            pod
            if pod and self.owns(pod) and not pod.metadata.deleting and not has_handoff_mark(pod)
            else None
        )

    def volume_lost(self, member: Member) -> bool:
        """Only a read can say so. A watch may lag, and a claim is also `Lost` when it is merely misbound."""
        return any(
            it.volume_out_of_view and self.account.found_missing(it.volume_name) for it in self.disks(member)
        )

    def is_unreadable(self, disk: Disk) -> bool:
        return bool(disk.volume_name) and self.account.found_unreadable(disk.volume_name)

    def is_unread(self, disk: Disk) -> bool:
        """Its volume is not in view, and no read has said why."""
        answered = self.account.found_missing(disk.volume_name) or self.is_unreadable(disk)
        return disk.volume_out_of_view and not answered

    def fresh_disk(self, member: Member, now: datetime) -> FreshDiskSample | None:
        claim, pod = self.claim(member), member.pod
        return self.fresh_disks.current(claim.metadata.uid, pod.metadata.uid, now) if claim and pod else None

    @property
    def full_evidence(self) -> tuple[int, ...]:
        return (*self.evidence, *(position for member in self.members for position in member.evidence))

    def supports_of_survivors(self, member: Member) -> tuple[Ref, ...]:
        """The others' volumes and nodes. A Pod stays Ready without them, and their watches may lag."""
        others = self.others(member)
        volumes = (disk.volume_object.ref for it in others for disk in self.disks(it) if disk.volume_object)
        nodes = dict.fromkeys(Ref("Node", "", it.schedule.node) for it in others if it.schedule.node)
        readable = tuple(ref for ref in (*volumes, *nodes) if ref.kind in self.sight.readable)
        return readable[:_MOST_SUPPORTS_READ]

    def volumes_to_read(self, step: Step) -> tuple[str, ...]:
        """Those that a re-read asks for: the step may rest on whether they exist, and on their policy."""
        written = {action.target.name for action in step.actions if action.target.kind == "PersistentVolume"}
        return tuple(
            disk.volume_name
            for member in self.members
            for disk in self.disks(member)
            if disk.volume_out_of_view
            or (
                disk.volume_object
                and (disk.state == "lost" or not member.health.ready or disk.volume_name in written)
            )
        )


def group_of(
    state: State,
    account: Account,
    settings: Settings,
    policy: Policy,
    *,
    owner: Resource,
    workload: StatefulSet,
    staying: int,
    published: Replacement | None,
) -> Group:
    found, notices, key = member_set(state, workload), state.notices, subject_key(owner.ref)
    sight = Sight(
        notices.current,
        notices.sighted_at,
        volumes=state.feeds["PersistentVolume"].listed,
        readable=tuple(
            kind for kind in ("Node", "PersistentVolume", "VolumeAttachment") if state.feeds[kind].readable
        ),
    )
    return Group(
        owner,
        workload,
        policy,
        settings,
        found.members,
        found.leaving,
        staying,
        published,
        notices.announced.get(key),
        notices.excuses.get(key, {}),
        sight,
        account,
        state.fresh_disks,
        state.cluster.positions(owner, workload),
        tuple(kept_disks(state.cluster, workload.ref)),
    )
