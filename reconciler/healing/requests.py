"""What a person asked for, step by step: a fresh disk for one member, or its old one back.

Each step follows from the cluster alone, so a command that was interrupted can simply be run again.
"""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects import PersistentVolume, Pod
from fleetlog.eventlog.records import subject_ref
from fleetlog.eventlog.records.verdicts import Replace
from fleetlog.projections.cluster import Cluster, has_handoff_mark, has_own_mark
from fleetlog.projections.kept import Stage, kept_disk
from fleetlog.projections.members.member import Member
from fleetlog.reconciler.healing import handoff, keeping
from fleetlog.reconciler.healing.group import Group
from fleetlog.reconciler.healing.heal import volume_in_doubt
from fleetlog.reconciler.healing.judge import judge
from fleetlog.reconciler.rules.rulebook import BY_NAME, Rule
from fleetlog.reconciler.rules.settings import Request
from fleetlog.reconciler.rules.step import Step, done, refused

_PASSING = (Rule.NO_POD, Rule.NOT_YET_SCHEDULED)


def as_asked(group: Group, request: Request, cluster: Cluster, now: datetime) -> Step:
    pod = cluster.get(Pod, group.owner.metadata.namespace, request.member)
    if pod and has_own_mark(pod):
        return handoff.resume(group, pod, now).reading(*(disk.volume.ref for disk in group.wanted_back))
    if pod and has_handoff_mark(pod):
        return refused(f"The controller is replacing the disk of {request.member} already")
    if (member := group.asked_about) is None:
        unwanted = f"{request.member} is not one of the members that {group.workload.ref} wants"
        step = _without_its_member(request, cluster, unwanted)
    elif request.verb == "restore":
        step = _restore(group, member, request, cluster, now)
    else:
        step = _heal(group, member, request, now)
    if step.intent not in ("done", "refuse"):
        return step
    # Leave nothing half done. What another holder has left is its own until the deadline.
    for disk in group.kept:
        tidying = keeping.put_right(disk, cluster, now, patient=disk.note.holder != request.verb)
        if disk.note.member == request.member and tidying and tidying.actions:
            return tidying
    return step


def without_its_subject(request: Request, cluster: Cluster) -> Step:
    ref = subject_ref(request.subject)
    if request.verb == "release":
        return done(f"Volume {ref.name} has been deleted")
    return _without_its_member(request, cluster, f"{ref} does not exist")


def _without_its_member(request: Request, cluster: Cluster, because: str) -> Step:
    """The member, or its whole StatefulSet, may go when a restore has already changed its claims."""
    volumes = [cluster.get(PersistentVolume, "", name) for name in request.volumes]
    away = [it for it in volumes if not (it and _is_in_use_by(request.member, it, cluster))]
    if volumes and not away:
        return done(f"The old disk is back in place, but {because}")
    # The watches may have yet to tell of a claim that was made at the last moment.
    if away and all(it and _awaits_its_claim(it, cluster) for it in away):
        return Step("wait", Rule.RESTORE, message=f"The old disk waits for its claim, but {because}")
    return refused(because)


def _is_in_use_by(member: str, volume: PersistentVolume, cluster: Cluster) -> bool:
    return any(
        claim.metadata.name.endswith(f"-{member}")
        and claim.status.phase == "Bound"
        and not claim.metadata.deleting
        for claim in cluster.claims_of(volume.metadata.name)
    )


def _awaits_its_claim(volume: PersistentVolume, cluster: Cluster) -> bool:
    """It is reserved for its member, and no claim with another volume is in its way."""
    disk = kept_disk(volume, cluster)
    if disk is None or not disk.note.reserved or disk.note.offered_as:
        return False
    claim = disk.claim
    return claim is None or claim.metadata.deleting or claim.spec.volume_name in ("", disk.name)


def _heal(group: Group, member: Member, request: Request, now: datetime) -> Step:
    live = {disk.claim.metadata.uid for disk in member.disks if disk.claim and disk.state != "deleting"}
    if (request.claims or live) and live.isdisjoint(request.claims):
        return _until_ready(member, "a fresh disk")
    return _judged(
        group,
        now,
        lambda: handoff.begin(
            group, member, group.disks(member), Rule.ASKED_FOR, now, {"member": member.name}
        ),
    )


def _restore(group: Group, member: Member, request: Request, cluster: Cluster, now: datetime) -> Step:
    olds = [disk for disk in group.wanted_back if disk.stage is not Stage.RESTORED]
    waiting = Step("wait", Rule.RESTORE, message=f"{member.name} waits for its claim to take the old disk")
    volumes = filter(None, (cluster.get(PersistentVolume, "", name) for name in request.volumes))
    if any(old.is_being_bound for old in olds) or any(_is_back_unseen(it, member) for it in volumes):
        return waiting
    if {disk.volume_name for disk in member.disks if disk.state == "bound"} >= set(request.volumes):
        restored = any(disk.stage is Stage.RESTORED for disk in group.wanted_back)
        return done("") if restored else _until_ready(member, "its old disk")
    disks = [disk for disk in member.disks if disk.name in (old.note.claim for old in olds)]
    reserving = [keeping.reserve(old, now, group.settings) for old in olds if old.stage is Stage.KEPT]
    # A claim that is still unbound takes its old volume at once, and must not be deleted then.
    binding = any(disk.state in ("none", "pending", "deleting") for disk in disks)
    if not (group.beyond_recall or reserving):
        if all(old.stage is Stage.RESERVED for old in olds) and (binding or not olds):
            return waiting
        if any(disk.claim and disk.claim.metadata.uid not in request.claims for disk in disks):
            return refused(f"The new claim of {member.name} passed its old disk over, and got an empty one")

    def go_back() -> Step:
        facts = {"member": member.name, "old volumes": ", ".join(request.volumes)}
        if binding:
            step = Step("reserve-disk", Rule.RESTORE, actions=tuple(reserving), facts=facts, reread=True)
        else:
            step = handoff.begin(group, member, disks, Rule.RESTORE, now, facts, reserving)
        return step.reading(*(old.volume.ref for old in olds))

    return _judged(group, now, go_back)


def _is_back_unseen(volume: PersistentVolume, member: Member) -> bool:
    """Someone else has finished with it, and the watch of claims has yet to show the one that has it."""
    bound = volume.spec.claim_ref
    if (
        bound is None
        or not bound.uid
        or volume.metadata.annotations.kept
        or volume.status.phase == "Released"
    ):
        return False
    return any(disk.name == bound.name and disk.volume_name != volume.metadata.name for disk in member.disks)


def _judged(group: Group, now: datetime, act: Callable[[], Step]) -> Step:
    verdicts, doubt = judge(group, now), volume_in_doubt(group, now)
    first = verdicts[0]
    if doubt.reread:
        step = doubt
    elif isinstance(first, Replace):
        step = act()
    elif first.rule in _PASSING:
        step = Step("wait", BY_NAME[first.rule], message=f"{first.member}: {first.because}")
    else:
        step = refused(f"{first.member} keeps its disk: {first.because}", BY_NAME[first.rule])
    return replace(step, verdicts=verdicts, judged=True, evidence=group.full_evidence)


def _until_ready(member: Member, disk: str) -> Step:
    if member.health.ready:
        return done(f"{member.name} is Ready on {disk}")
    schedule = member.schedule
    if member.pod is None or member.health.state == "terminating":
        how = "waits for its new Pod"
    elif schedule.state == "unschedulable":
        how = f"cannot be scheduled yet: {schedule.refusal}"
    else:
        how = f"is starting on node {schedule.node}" if schedule.node else "waits for a node"
    return Step("await-member", message=f"{member.name} {how}", facts={"member": member.name})
