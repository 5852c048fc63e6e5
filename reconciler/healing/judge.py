"""May this disk go? Every rule that says so or says no is here, in the order in which it is asked.

The three lists of rules come first: for a program that survives the loss of a disk, for any other, and
for what a person asks. A rule gives a verdict, or None to pass the member on. Nothing here acts.
"""

import json
import shlex
from datetime import datetime
from itertools import takewhile

from fleetlog.eventlog.objects import names
from fleetlog.eventlog.records.verdicts import Announced, Excused, Release, Remove, Replace, Spared, Verdict
from fleetlog.projections.cluster import has_handoff_mark
from fleetlog.projections.kept import Stage
from fleetlog.projections.members.member import Member
from fleetlog.projections.members.notices import counting_down
from fleetlog.projections.times import LONG_AGO, earliest, latest, parse_rfc3339, rfc3339, round_up
from fleetlog.reconciler.healing.group import Group
from fleetlog.reconciler.rules.rulebook import Rule
from fleetlog.reconciler.rules.settings import Request

_VOLUMES_UNSEEN = (
    "its volume cannot be kept without the rights to get, list, watch and patch persistentvolumes"
)
_MANY = 3


def judge(group: Group, now: datetime) -> tuple[Verdict, ...]:
    if (member := group.asked_about) and (request := group.settings.request):
        return _as_asked(group, member, request, now)
    verdict = _whatever_the_cause if group.policy.any_cause else _only_if_stranded
    return tuple(filter(None, (verdict(group, member, now) for member in group.members)))


def _whatever_the_cause(group: Group, member: Member, now: datetime) -> Verdict | None:
    """For a program that survives the loss of one disk. A corrupt one shows only as a member that is down."""
    whatever_its_health = (
        _claim_deleted(group, member, now) or _volume_lost(group, member, now) or _misbound(group, member)
    )
    if whatever_its_health or member.health.ready:
        return whatever_its_health
    down_since = member.health.since
    if group.live_pod(member) is None or down_since is None:
        return _no_pod(member)
    return (
        _leaving(group, member, down_since, now)
        or _configuration(group, member, now)
        or _no_old_disk(group, member)
        or _still_attached(group, member, down_since, now)
        or _only_disk(group, member)
        or _held(group, member, now)
        or _several_down(group, member)
        or _not_yet_scheduled(member)
        or _futile(group, member, now)
        or _no_real_survivor(group, member)
        or _replace_when_due(group, member, down_since, now)
    )


def _only_if_stranded(group: Group, member: Member, now: datetime) -> Verdict | None:
    """For any other program. A disk goes only if it is what keeps its member from every node, for good."""
    if member.health.ready:
        return None
    down_since = member.health.since
    if group.live_pod(member) is None or down_since is None:
        return _no_pod(member)
    return (
        _no_cause(group, member, now)
        or _only_disk(group, member)
        or _held(group, member, now)
        or _many_stranded(group, member, now)
        or _several_down(group, member)
        or _no_real_survivor(group, member)
        or _replace_when_due(group, member, down_since, now)
    )


def _as_asked(group: Group, member: Member, request: Request, now: datetime) -> tuple[Verdict, ...]:
    """A person has asked, so there is no delay. The first verdict decides, and the failing gates follow."""
    gates = _gates(group, member, now)
    if group.live_pod(member) is None:
        return _no_pod(member), *gates
    restoring = request.verb == "restore"
    never_waived = (
        (_cannot_go_back(group, member, request, now) if restoring else _no_cause(group, member, now))
        or _out_of_order(group, member)
        or _cannot_be_kept(group, member)
    )
    if never_waived:
        return never_waived, *gates
    if gates and not request.force:
        return gates
    return Replace(member.name, Rule.RESTORE if restoring else Rule.ASKED_FOR, "someone asked for it"), *gates


def objection(group: Group, member: Member, now: datetime, *, lost: bool) -> str | None:
    """Why a replacement that has begun must not delete the claim after all. `lost` is what it began for."""
    if lost and not group.volume_lost(member):
        return "its volume is no longer known to be gone"
    if request := group.settings.request:
        return _objection_to_request(group, member, request, now, lost=lost)
    if _held(group, member, now):
        return "its claim is held"
    if group.volume_lost(member) and group.policy.any_cause:
        return _undecided(group, member)
    if group.is_leaving(member):
        return "scale-in is about to remove it"
    spared = (
        _only_disk(group, member)
        or _several_down(group, member)
        or (None if lost else _futile(group, member, now))
        or _cannot_be_kept(group, member)
        or _no_real_survivor(group, member)
    )
    return spared.because if spared else None


def _objection_to_request(
    group: Group, member: Member, request: Request, now: datetime, *, lost: bool
) -> str | None:
    reserved = all(old.stage in (Stage.RESERVED, Stage.RESTORED) for old in group.wanted_back)
    if group.beyond_recall or not reserved:
        return "its old disk is no longer reserved for it"
    gates = () if request.force else _gates(group, member, now)
    spared = (
        (None if lost else _futile(group, member, now))
        or _out_of_order(group, member)
        or _cannot_be_kept(group, member)
        or next(iter(gates), None)
    )
    return spared.because if spared else None


def _no_pod(member: Member) -> Spared:
    marked = member.pod is not None and has_handoff_mark(member.pod)
    state = member.health.state if member.health.state != "down" else "in a handoff" if marked else "not ours"
    return Spared(member.name, Rule.NO_POD, f"its Pod is {state}")


# A disk that goes in any case


def _claim_deleted(group: Group, member: Member, now: datetime) -> Verdict | None:
    """A claim that is being deleted cannot go while a Pod holds it, so the Pod is deleted too."""
    claim, pod = group.claim(member), group.live_pod(member)
    if claim is None or (deleted_at := claim.metadata.deletion_timestamp) is None:
        return None
    deleted = f"claim {claim.metadata.name} is being deleted"
    if pod is None or not pod.spec.node_name:
        return Spared(member.name, Rule.CLAIM_DELETED, deleted)
    kept = f"{deleted}, and its Pod is kept"
    if member.health.ready:  # Its disk may hold the only copy of another member's writes.
        others = group.others(member)
        if any(group.disk(other).state == "deleting" for other in others):
            return Spared(member.name, Rule.SEVERAL_CLAIMS_DELETED, f"{kept} because others' claims are too")
        if doubt := _doubt_about_survivors(group, member):
            return Spared(member.name, Rule.CLAIM_DELETED, f"{kept} while {doubt}")
        # One command that deletes all claims takes a moment to reach the last.
        due = max(deleted_at + group.settings.time_to_delete_claims, _survivors_settled(group, member))
        if now < due:
            return Spared(member.name, Rule.CLAIM_DELETED, f"{kept} until {rfc3339(due)}", due)
    if waiting_for := _room_for_a_fresh_disk(group, member):
        return Spared(member.name, Rule.SCHEDULER_FIRST, f"{kept} while {waiting_for}")
    if group.settings.keep_for and group.disk(member).volume_name and not group.sight.volumes:
        return Spared(member.name, Rule.CANNOT_BE_KEPT, f"{kept}, as {_VOLUMES_UNSEEN}")
    return Release(member.name, Rule.CLAIM_DELETED, "deleting its Pod so its old disk can be released")


def _volume_lost(group: Group, member: Member, now: datetime) -> Verdict | None:
    """With its volume gone a member has nothing to wait for, however many others are down."""
    if not group.volume_lost(member):
        return None
    if member.health.ready:
        left = f"it is ready and left running, but the volume of claim {group.disk(member).name} is gone"
        return Spared(member.name, Rule.VOLUME_LOST, left)
    if held := _held(group, member, now):
        return held
    if group.live_pod(member) is None:
        return Spared(member.name, Rule.VOLUME_LOST, "its volume is gone, and it has no Pod to replace yet")
    if waiting_for := _room_for_a_fresh_disk(group, member):
        return Announced(member.name, Rule.SCHEDULER_FIRST, waiting_for, held_by="scheduler")
    return Replace(member.name, Rule.VOLUME_LOST, "its volume no longer exists")


# A disk that may be sound


def _misbound(group: Group, member: Member) -> Excused | None:
    """A claim that was restored from saved YAML has a new UID, which its volume does not know."""
    claim, disk = group.claim(member), group.disk(member)
    if claim is None or disk.state != "lost":
        return None
    lost, volume = f"claim {disk.name} is Lost", disk.volume_object
    # The claim's watch may be ahead of the volume's, which then still shows it well bound.
    if volume is None or (volume.spec.claim_ref and volume.spec.claim_ref.uid == claim.metadata.uid):
        return Excused(
            member.name, Rule.VOLUME_LOST, f"{lost}, but no read has shown that its volume is gone"
        )
    exists, bound = f"{lost}, but volume {disk.volume_name} exists", volume.spec.claim_ref
    if bound and (bound.namespace, bound.name) != (claim.metadata.namespace, disk.name):
        whose = f"{exists} and is bound to claim {bound.namespace}/{bound.name}; find out whose data it holds"
        return Excused(member.name, Rule.MISBOUND, whose)
    patch = json.dumps({"spec": {"claimRef": {"uid": claim.metadata.uid}}}, separators=(",", ":"))
    repair = shlex.join(["kubectl", "patch", "pv", disk.volume_name, "--type=merge", "-p", patch])
    return Excused(member.name, Rule.MISBOUND, f"{exists} and is misbound; to bind it again: {repair}")


def _leaving(group: Group, member: Member, down_since: datetime, now: datetime) -> Verdict | None:
    """A member that scale-in is about to remove needs no disk. At the deadline it is simply removed."""
    if not group.is_leaving(member):
        return None
    if spared := _several_down(group, member) or _no_real_survivor(group, member):
        return spared
    due = round_up(max(down_since + group.settings.replacement_delay, _survivors_settled(group, member)))
    if now < due:
        return Spared(
            member.name, Rule.LEAVING, f"scale-in removes it at {rfc3339(due)} unless it returns", due
        )
    if group.surplus or not group.workload.observed:
        return Spared(member.name, Rule.LEAVING, "scale-in removes it once the previous step has ended")
    return Remove(member.name, Rule.LEAVING, "it is down, and scale-in is about to remove it")


def _configuration(group: Group, member: Member, now: datetime) -> Excused | None:
    """Keep the disk of a member whose image, command, memory limit or configuration is at fault."""
    if (fault := member.health.fault) is None:
        return None
    # A run that follows such a failure will most likely end the same way, unless it lasts.
    until = fault.running_again_since and fault.running_again_since + group.settings.replacement_delay
    if until and now >= until:
        return None
    trouble = (
        "is killed for want of memory"
        if fault.reason == "OOMKilled"
        else "waits on its image or configuration"
    )
    return Excused(member.name, Rule.CONFIGURATION, f"it {trouble} ({fault.reason})", until)


def _no_old_disk(group: Group, member: Member) -> Spared | None:
    """Keep a disk that is as new as its Pod: the next one would be no better."""
    claim, pod = group.claim(member), member.pod
    if claim is None or pod is None or group.disk(member).state != "bound":
        return Spared(member.name, Rule.NO_OLD_DISK, "it has no bound claim of ours")
    claim_made, pod_made = claim.metadata.creation_timestamp, pod.metadata.creation_timestamp
    if claim_made is None or pod_made is None or claim_made >= pod_made - group.settings.new_disk_age:
        return Spared(member.name, Rule.NO_OLD_DISK, "its disk was made for its current Pod")
    return None


def _still_attached(group: Group, member: Member, down_since: datetime, now: datetime) -> Excused | None:
    """Keep a disk that is on its way. Kubernetes may never force a detach, so this has an end."""
    node, attachments = member.schedule.node, group.disk(member).attachments
    until = down_since + max(group.settings.replacement_delay, group.settings.time_to_detach)
    here = [attachment for attachment in attachments if attachment.spec.node_name == node]
    if not member.awaits_its_containers or now >= until or any(it.status.attached for it in here):
        return None
    if elsewhere := sorted(it.spec.node_name for it in attachments if it.status.attached):
        waiting = f"its volume is still attached to node {elsewhere[0]}"
    elif here:
        waiting = f"its volume is being attached to node {node}"
    elif "VolumeAttachment" not in group.sight.readable:
        waiting = "its volume may be attached elsewhere, and VolumeAttachments cannot be read"
    else:
        return None
    return Excused(member.name, Rule.STILL_ATTACHED, waiting, until)


def _only_disk(group: Group, member: Member) -> Spared | None:
    return None if group.others(member) else Spared(member.name, Rule.ONLY_DISK, "it has the only disk")


def _held(group: Group, member: Member, now: datetime) -> Excused | None:
    """The person on call can stop a replacement with an annotation on the claim."""
    for disk in group.disks(member):
        if disk.claim is None or (text := disk.claim.metadata.annotations.hold_until) is None:
            continue
        hold = f"{names.HOLD_UNTIL} on claim {disk.name}"
        if (until := parse_rfc3339(text)) is None:
            return Excused(member.name, Rule.HOLD, f"{hold} cannot be read as an RFC 3339 time")
        if now < until:
            return Excused(member.name, Rule.HOLD, f"{hold} holds it until {rfc3339(until)}", round_up(until))
    return None


def _several_down(group: Group, member: Member) -> Spared | None:
    if any(not other.health.ready for other in group.others(member)):
        return Spared(member.name, Rule.SEVERAL_DOWN, "more than one member is down")
    return None


def _not_yet_scheduled(member: Member) -> Excused | None:
    if member.decided:
        return None
    return Excused(member.name, Rule.NOT_YET_SCHEDULED, "the scheduler has yet to look at its Pod")


def _futile(group: Group, member: Member, now: datetime) -> Excused | None:
    """Keep the disk unless a fresh one is known to give the member a node, and its own one is not."""
    if not group.settings.hold_futile_replacements and group.policy.any_cause:
        return None
    sample, disk = group.fresh_disk(member, now), "its old disk" if group.wanted_back else "a fresh disk"
    if sample is None or sample.reading.fits is None:
        lacks = (sample and sample.reading.lacks) or "it has not been sampled"
        return Excused(
            member.name, Rule.NOT_KNOWN_TO_HELP, f"it is not known whether {disk} would help, as {lacks}"
        )
    if not sample.reading.fits:
        if group.wanted_back:
            return Excused(
                member.name, Rule.RESTORE, "its Pod would fit on no node that can use the old disk"
            )
        return Excused(member.name, Rule.FUTILE, "it would fit on no node with a fresh disk either")
    if sample.reading.fits_as_it_is and not member.schedule.node:
        return Excused(member.name, Rule.FUTILE, "by what is in view, a node would take it on its own disk")
    if sample.reading.passing and not group.settings.request:
        return Excused(member.name, Rule.PASSING, sample.reading.passing)
    return None


def _cannot_be_kept(group: Group, member: Member) -> Spared | None:
    for disk in group.disks(member) if group.settings.keep_for else ():
        if disk.volume_out_of_view and not group.account.found_missing(disk.volume_name):
            return Spared(member.name, Rule.CANNOT_BE_KEPT, _VOLUMES_UNSEEN)
        if disk.own_volume and disk.own_volume.metadata.deleting:
            return Spared(
                member.name,
                Rule.CANNOT_BE_KEPT,
                f"volume {disk.volume_name} is being deleted, so it cannot be kept",
            )
    return None


def _no_real_survivor(group: Group, member: Member) -> Spared | None:
    doubt = _doubt_about_survivors(group, member)
    return Spared(member.name, Rule.NO_REAL_SURVIVOR, doubt) if doubt else None


def _replace_when_due(group: Group, member: Member, down_since: datetime, now: datetime) -> Verdict:
    """The one member that stays down gets a fresh disk, whatever the cause, but never by surprise."""
    begins = _delay_begins(group, member, down_since, now)
    delay_ends = begins + group.settings.replacement_delay
    survivors_settled = _survivors_settled(group, member)
    # With no VolumeAttachment to go by, a Pod that has not started may still be waiting for its disk.
    detached = down_since + group.settings.time_to_detach if member.awaits_its_containers else delay_ends
    due = round_up(max(delay_ends, survivors_settled, detached, _notice_served(group, member, now)))
    is_outage_at = begins + group.settings.time_to_restart
    rule = Rule.DOWN if now >= is_outage_at else Rule.JUST_DOWN
    if now < due:
        held_by = "survivor-window" if survivors_settled > round_up(delay_ends) else ""
        because = f"it is replaced on a fresh disk at {rfc3339(due)} unless it returns"
        until = earliest(due, is_outage_at if now < is_outage_at else None)
        return Announced(member.name, rule, because, until, due, held_by)
    if not group.sight.current:
        return Announced(member.name, rule, "the view of the cluster is not current", None, due, "stale-view")
    if not (group.has_announced(member) or group.settings.dry_run):
        return Announced(
            member.name, Rule.NO_SURPRISE, "its replacement could not be announced", None, due, "notice"
        )
    if waiting_for := _room_for_a_fresh_disk(group, member):
        return Announced(member.name, rule, waiting_for, None, due, "scheduler")
    if unkept := _cannot_be_kept(group, member):
        return Announced(member.name, rule, unkept.because, None, due, "keeping")
    if other := group.elsewhere.handoff:
        return Announced(member.name, rule, f"{other} is being healed first", None, due, "another-handoff")
    return Replace(member.name, rule, f"down since {rfc3339(down_since)}")


# Any StatefulSet's member, and what a person asks for


def _no_cause(group: Group, member: Member, now: datetime) -> Verdict | None:
    """Keep the disk unless it has gone, or a fresh one is known to be the cure."""
    if member.health.ready:
        return Spared(member.name, Rule.NOT_STRANDED, "it is Ready")
    if not any(disk.state in ("bound", "lost") for disk in group.disks(member)):
        return Excused(
            member.name, Rule.NOT_STRANDED, "it has no bound claim from the StatefulSet's templates"
        )
    if any(disk.state == "deleting" for disk in member.disks):
        return Excused(member.name, Rule.NOT_STRANDED, "a claim of its is being deleted")
    if group.volume_lost(member):
        return None
    if spared := _misbound(group, member) or _not_yet_scheduled(member):
        return spared
    if group.policy.any_cause:
        return (
            _configuration(group, member, now) or _starting(group, member, now) or _futile(group, member, now)
        )
    if member.schedule.node:
        return Excused(member.name, Rule.NOT_STRANDED, "it has a node, so its disk is not what holds it up")
    return _futile(group, member, now)


def _starting(group: Group, member: Member, now: datetime) -> Spared | None:
    """Or running the command twice would replace the fresh disk too."""
    since = member.health.since
    return _no_old_disk(group, member) if since and now < since + group.settings.replacement_delay else None


def _many_stranded(group: Group, member: Member, now: datetime) -> Excused | None:
    """That looks like an outage of the cluster, which will end with every disk still where it was."""
    times = group.elsewhere.stranded
    if len(times) < _MANY or now >= (until := times[_MANY - 1] + group.settings.replacement_delay):
        return None
    many = f"members of {_MANY} or more StatefulSets became stranded within the last delay"
    return Excused(member.name, Rule.MANY_STRANDED, many, until)


def _gates(group: Group, member: Member, now: datetime) -> tuple[Verdict, ...]:
    """Those that fail, of what `--force` waives."""
    settled, unplanned = _survivors_settled(group, member), _room_for_a_fresh_disk(group, member)
    doubt = _doubt_about_survivors(group, member)
    too_soon = f"the other members will have been Ready for long enough at {rfc3339(settled)}"
    failing = (
        _mixed_disks(group, member),
        _only_disk(group, member),
        _several_down(group, member)
        and Spared(member.name, Rule.SEVERAL_DOWN, f"another member is down: {doubt}"),
        _no_real_survivor(group, member),
        Spared(member.name, Rule.SURVIVOR_WINDOW, too_soon, settled) if now < settled else None,
        Spared(member.name, Rule.SCHEDULER_FIRST, unplanned) if unplanned else None,
        _held(group, member, now),
    )
    return tuple(filter(None, failing))


def _mixed_disks(group: Group, member: Member) -> Spared | None:
    """If a volume was lost, the others would come back beside one that knows nothing of what they hold."""
    olds = group.wanted_back
    if all(old.note.volumes >= len(member.disks) for old in olds):
        return None
    returning = {old.note.claim for old in olds}
    staying = " and ".join(disk.name for disk in member.disks if disk.name not in returning)
    mixed = f"no old volume was kept for claim {staying}, so it would run on old and new data together"
    return Spared(member.name, Rule.MIXED_DISKS, mixed)


def _out_of_order(group: Group, member: Member) -> Spared | None:
    earlier = takewhile(lambda other: other is not member, group.members)
    down = next((other for other in earlier if not other.health.ready), None)
    if down is None or group.workload.spec.pod_management_policy != "OrderedReady":
        return None
    return Spared(member.name, Rule.IN_ORDER, f"its Pod would not be made again while {down.name} is down")


def _cannot_go_back(group: Group, member: Member, request: Request, now: datetime) -> Verdict | None:
    olds = group.wanted_back
    if group.beyond_recall or any(
        old.note.volumes != len(request.volumes) for old in olds if old.stage is Stage.KEPT
    ):
        return Spared(
            member.name, Rule.RESTORE, "not all the volumes that were replaced together are still kept"
        )
    for old in olds:
        if old.stage is Stage.RESTORED:
            continue
        free = old.stage is Stage.KEPT and old.volume.status.phase == "Released"
        if not (free or (old.stage is Stage.RESERVED and not old.note.offered_as)):
            state = "its claim has yet to go" if old.stage is Stage.KEPT else f"it is {old.stage}"
            return Spared(member.name, Rule.RESTORE, f"volume {old.name} is not free: {state}")
        if (template := group.template_for(old.note.claim)) is None:
            return Spared(
                member.name, Rule.RESTORE, f"the StatefulSet has no template for claim {old.note.claim}"
            )
        # A claim that is still unbound takes the volume itself. Any other is made again from the template.
        wanted = old.claim.spec if old.claim and not old.claim.spec.volume_name else template
        if mismatch := old.mismatch(wanted):
            return Spared(member.name, Rule.RESTORE, f"volume {old.name} would be passed over: {mismatch}")
    return _futile(group, member, now)


# Terms that several rules share


def _delay_begins(group: Group, member: Member, down_since: datetime, now: datetime) -> datetime:
    """One whole delay follows whatever excused the outage, so that no disk goes just as its member starts."""
    excuse = group.excuses.get(member.name)
    # A hold that ran out says so itself, even to a controller that never saw it.
    holds = (disk.claim.metadata.annotations.hold_until for disk in group.disks(member) if disk.claim)
    hold_ended = latest(*(parse_rfc3339(text or "") for text in holds))
    excused_until = (excuse.ended or now) if excuse else None
    return round_up(latest(excused_until, hold_ended, down_since) or down_since)


def _notice_served(group: Group, member: Member, now: datetime) -> datetime:
    """People have had time to object, and kubelets to report, while we could see the cluster."""
    noticed = group.notice.since if group.notice and group.notice.member == member.name else now
    served = noticed + min(group.settings.survivor_window, group.settings.replacement_delay)
    if group.sight.regained_at:
        served = max(served, group.sight.regained_at + group.settings.time_to_report)
    if group.published and group.published.due_at and counting_down(group.published) == member.name:
        # Whoever promised that deadline may have known more than we do, or have had a wrong clock.
        return max(served, min(group.published.due_at, noticed + group.settings.replacement_delay))
    return served


def _doubt_about_survivors(group: Group, member: Member) -> str | None:
    """The others must be Ready, and not in name only."""
    for other in group.others(member):
        if not other.health.ready or other.health.since is None:
            return f"member {other.name} is not ready"
        ready = f"member {other.name} is Ready in name only"
        if other.node_down:
            return f"{ready}, as its node {other.schedule.node} is down; bring that back, or delete the Pod"
        if group.volume_lost(other):
            return f"{ready}, as its volume is gone; delete its Pod, so that it gets a fresh disk first"
        if group.disk(other).state == "lost":
            return f"{ready}, as its claim is Lost"
    return None


def _survivors_settled(group: Group, member: Member) -> datetime:
    """When the others will have been Ready for long enough to have handed their writes on."""
    ready_since = latest(*(other.health.since for other in group.others(member)))
    return round_up(ready_since + group.settings.survivor_window) if ready_since else LONG_AGO


def _room_for_a_fresh_disk(group: Group, member: Member) -> str | None:
    """What a fresh disk must wait for, lest it take the zone that another member's disk is in."""
    if not group.workload.observed:
        return "the StatefulSet has not observed its latest spec"
    return _undecided(group, member)


def _undecided(group: Group, member: Member) -> str | None:
    undecided = next((other for other in group.others(member) if not other.decided), None)
    return f"the scheduler has not decided member {undecided.name}" if undecided else None
