"""How a fleet or a plain StatefulSet stands. These Structs are the JSON output too."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.cli.moment import Moment, Where
from fleetlog.cli.status.healing import (
    Announcement,
    RuleNote,
    announcement,
    next_step_for,
    obstacles,
    published_by,
    rule_notes,
)
from fleetlog.cli.wording.kept import KeptReport, kept_reports
from fleetlog.eventlog.objects import CelldFleet, Pod, Ref, StatefulSet
from fleetlog.eventlog.objects.healing import Healing, HealingStatus
from fleetlog.eventlog.objects.meta import condition
from fleetlog.projections.diagnosis.diagnose import Diagnoser
from fleetlog.projections.diagnosis.groups import SharedCause, grouped
from fleetlog.projections.forecast.result import PodForecast
from fleetlog.projections.kept import kept_disks
from fleetlog.projections.members.disk import Disk
from fleetlog.projections.members.member import Member, lone_member, member_set
from fleetlog.projections.members.owned import OwnedSet
from fleetlog.reconciler.subjects.celld.reasons import CAPACITY_STEPS, REASONS

_NEXT_STEPS = {
    **{name: reason.next_step for name, reason in REASONS.items()},
    **CAPACITY_STEPS,
    # These are given where the cluster has no reason.
    "NotReconciled": "Check that the controller is running and holds the Lease.",
    "MembersReady": "Nothing to do.",
    "MembersDown": "Look at the Pod of each member that is not ready.",
    "RollingOut": "Wait. With the OnDelete strategy or a partition, old Pods stay until you act.",
}
_UNKNOWN_REASON = "Follow the message: this release does not know the reason."

Subject = CelldFleet | StatefulSet | OwnedSet


class DiskReport(Struct, frozen=True):
    claim: str
    state: str
    volume: str
    zone: str


class MemberReport(Struct, frozen=True):
    name: str
    health: str
    since: datetime | None
    schedule: str
    node: str
    zone: str
    disks: list[DiskReport]
    detail: str


class CapacityReport(Struct, frozen=True):
    reason: str
    message: str
    next_step: str


class NoRoom(Struct, frozen=True):
    """A member's claim gets no disk, while kept disks of its class exist."""

    member: str
    volumes: tuple[str, ...]
    command: str


class CauseReport(Struct, frozen=True):
    """What `why` says of members that are down for one reason."""

    members: list[str]
    codes: list[str]
    summary: str


class WorkloadReport(Struct, frozen=True):
    kind: str
    namespace: str
    name: str
    ready: int
    desired: int
    reason: str
    message: str
    next_step: str
    members: list[MemberReport]
    inspect: str  # A command that shows the first member that is not ready.
    replacement: Announcement | None = None
    rules: list[RuleNote] = []
    capacity: CapacityReport | None = None
    stale: bool = False  # The status was written for an earlier spec.
    kept_disks: list[KeptReport] = []
    no_room: NoRoom | None = None
    causes: list[CauseReport] = []
    stuck_if_restarted: list[PodForecast] = []


def report_on(subject: Subject, moment: Moment, where: Where, diagnoser: Diagnoser) -> WorkloadReport:
    if isinstance(subject, OwnedSet):
        return _report_on_owned(subject, moment, where, diagnoser)
    namespace, name = subject.metadata.namespace, subject.metadata.name
    members = _members(subject, moment)
    ready = sum(member.health.ready for member in members)
    down = [member for member in members if not member.health.ready]
    groups = _by_cause(namespace, down, diagnoser)
    lasting = any(not cause.passes for group in groups for cause in group.diagnoses[0].causes)
    troubled = (
        groups[0].diagnoses[0].pod.partition("/")[2]
        if groups
        else next((it.name for it in down if it.pod), "")
    )
    if isinstance(subject, StatefulSet):
        desired = subject.spec.replicas
        reason, message = _plain_reason(subject, members, moment)
    else:
        desired = subject.status.applied_replicas or subject.spec_field("replicas") or 0
        stated = condition(subject.status.conditions, "Ready")
        reason, message = (stated.reason, stated.message) if stated else ("NotReconciled", "It has no status")
    published = published_by(subject)
    announced = announcement(published, namespace, moment, where)
    report = WorkloadReport(
        subject.ref.kind,
        namespace,
        name,
        subject.status.ready_replicas if "Pod" in moment.missing else ready,
        desired,
        reason,
        message,
        where.in_prose(_next_step(reason, announced, published, lasting=lasting)),
        [_member_report(member, moment) for member in members],
        _inspect(namespace, troubled, where) if troubled else "",
        announced,
        rule_notes(published) + (obstacles(subject) if isinstance(subject, StatefulSet) else []),
        kept_disks=kept_reports(kept_disks(moment.state.cluster, Ref("StatefulSet", namespace, name))),
        no_room=_no_room(members, diagnoser, where),
        causes=list(map(_cause_report, groups)),
    )
    return report if isinstance(subject, StatefulSet) else _with_fleet_facts(report, subject, where)


def _report_on_owned(subject: OwnedSet, moment: Moment, where: Where, diagnoser: Diagnoser) -> WorkloadReport:
    owner, members = subject.owner, subject.members
    down = [member for member in members if not member.health.ready]
    reason, message = "MembersReady", "All members are ready"
    if down:
        reason, message = "MembersDown", f"Not ready: {', '.join(member.name for member in down)}"
    next_step = _NEXT_STEPS[reason]
    if absent := [member.name for member in down if member.pod is None]:
        next_step += f" Ask the operator of this {owner.kind} why it has made no Pod for {', '.join(absent)}."
    troubled = next((member.name for member in down if member.pod), "")
    return WorkloadReport(
        owner.kind,
        owner.namespace,
        owner.name,
        len(members) - len(down),
        len(members),
        reason,
        message,
        next_step,
        [_member_report(member, moment) for member in members],
        _inspect(owner.namespace, troubled, where) if troubled else "",
        causes=list(map(_cause_report, _by_cause(owner.namespace, down, diagnoser))),
    )


def _by_cause(namespace: str, down: list[Member], diagnoser: Diagnoser) -> list[SharedCause]:
    diagnoses = (diagnoser.diagnose_name(namespace, member.name) for member in down)
    return grouped([it for it in diagnoses if it and it.causes])


def _cause_report(group: SharedCause) -> CauseReport:
    members = [pod.partition("/")[2] for pod in group.pods]
    return CauseReport(members, [cause.code for cause in group.diagnoses[0].causes], group.summary)


def _no_room(members: list[Member], diagnoser: Diagnoser, where: Where) -> NoRoom | None:
    waiting = (it.pod for it in members if it.pod and any(disk.state == "pending" for disk in it.disks))
    for pod in waiting:
        if volumes := diagnoser.kept_in_the_way(pod):
            return NoRoom(pod.metadata.name, volumes, where.release(volumes[0]))
    return None


def _inspect(namespace: str, name: str, where: Where) -> str:
    return where.fleetlog("why", "-n", namespace, name) or where.kubectl(namespace, "describe", f"pod/{name}")


def _with_fleet_facts(report: WorkloadReport, fleet: CelldFleet, where: Where) -> WorkloadReport:
    capacity = fleet.status.capacity
    return replace(
        report,
        capacity=CapacityReport(
            capacity.reason,
            capacity.message,
            where.in_prose(_NEXT_STEPS.get(capacity.reason, _UNKNOWN_REASON)),
        )
        if capacity and capacity.reason
        else None,
        stale=0 < fleet.status.observed_generation < fleet.metadata.generation,
    )


def _next_step(
    reason: str, announced: Announcement | None, published: HealingStatus, *, lasting: bool
) -> str:
    if isinstance(published, Healing) and published.refused:
        return "Give the controller the right that it was refused, or heal the member with your own."
    if announced and not announced.held_by:
        return "Bring the member back to keep its disk, or hold the replacement to gain time."
    general = reason in ("Provisioned", "Provisioning", "MemberUnschedulable", "MembersDown")
    if general and (step := next_step_for(published)):
        return step
    if lasting and reason in ("Provisioning", "MembersDown"):
        return "Put the cause right. This says how:"
    return _NEXT_STEPS.get(reason, _UNKNOWN_REASON)


def _plain_reason(workload: StatefulSet, members: list[Member], moment: Moment) -> tuple[str, str]:
    if "Pod" in moment.missing:
        if workload.status.ready_replicas < workload.spec.replicas:
            return "MembersDown", "Not every member is ready"
    elif down := [member.name for member in members if not member.health.ready]:
        return "MembersDown", f"Not ready: {', '.join(down)}"
    if workload.rolled_out:
        return "MembersReady", "All members are updated and ready"
    return "RollingOut", "Every member is ready, but the latest change has not reached them all"


def _members(subject: CelldFleet | StatefulSet, moment: Moment) -> list[Member]:
    state, metadata = moment.state, subject.metadata
    workload = state.cluster.get(StatefulSet, metadata.namespace, metadata.name)
    if workload and (workload is subject or workload.metadata.fleet_uid == metadata.uid):
        found = member_set(state, workload)
        return [*found.members, *found.leaving]
    pods = state.cluster.labelled(Pod, metadata.namespace, metadata.uid)
    return [lone_member(state, pod, moment.now) for pod in pods if not pod.finished]


def _member_report(member: Member, moment: Moment) -> MemberReport:
    health, schedule = member.health, member.schedule
    return MemberReport(
        member.name,
        "unknown" if "Pod" in moment.missing else health.state,
        health.since,
        schedule.state,
        schedule.node,
        schedule.zone,
        [_disk_report(disk, moment) for disk in member.disks],
        schedule.refusal or ", ".join(dict.fromkeys(health.waiting)),
    )


def _disk_report(disk: Disk, moment: Moment) -> DiskReport:
    state = "unknown" if "PersistentVolumeClaim" in moment.missing else disk.state
    return DiskReport(disk.name, state, *((disk.volume.id, disk.volume.zone) if disk.volume else ("", "")))
