"""From the verdicts to one step. At most one member is acted on at a time."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from fleetlog.eventlog.records.actions import Action, Confirm, Patch
from fleetlog.eventlog.records.verdicts import Announced, Release, Remove, Replace, Verdict
from fleetlog.projections.members.member import Member
from fleetlog.projections.times import earliest, latest, rfc3339
from fleetlog.reconciler.healing import handoff, keeping
from fleetlog.reconciler.healing.group import Group
from fleetlog.reconciler.healing.judge import judge
from fleetlog.reconciler.healing.waiting_message import report
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.backoff import held_back
from fleetlog.reconciler.rules.rulebook import Rule
from fleetlog.reconciler.rules.step import Step

_ASK_AGAIN_AFTER = timedelta(minutes=1)


def heal(group: Group, now: datetime) -> Step:
    verdicts = judge(group, now)
    acting = next((verdict for verdict in verdicts if isinstance(verdict, Replace | Release)), None)
    doubt = volume_in_doubt(group, now)
    # A volume that turns out to be gone can be a survivor's, so a sound disk waits for that answer.
    if doubt.reread and (acting is None or acting.rule != Rule.VOLUME_LOST):
        step = doubt
    elif acting:
        step = _act(group, acting, now, _weighed(group, acting, now))
    elif (early := _keep_what_was_deleted(group, now)).actions:
        step = early
    else:
        step = report(group, verdicts, now)
        announced = next((verdict for verdict in verdicts if isinstance(verdict, Announced)), None)
        step = replace(step, facts=(_weighed(group, announced, now) if announced else {}) | step.facts)
        step = step.waking(early.wake)
    samples = [sample for member in group.down if (sample := group.fresh_disk(member, now))]
    said = (group.notice, *group.excuses.values(), *samples)
    evidence = (*group.full_evidence, *(it.position for it in said if it)) if verdicts else group.evidence
    return replace(step, verdicts=verdicts, judged=True, evidence=(*step.evidence, *evidence)).waking(
        doubt.wake,
        earliest(*(verdict.until for verdict in verdicts)),
        *(sample.expires for sample in samples),
    )


def removal_is_due(healing: Step) -> bool:
    return any(isinstance(verdict, Remove) for verdict in healing.verdicts)


def _act(group: Group, verdict: Verdict, now: datetime, facts: dict[str, str]) -> Step:
    member = group.member(verdict.member)
    if isinstance(verdict, Replace):
        return handoff.begin(group, member, group.disks(member), Rule.DOWN, now, facts)
    assert member.pod, "no rule acts on a member without a Pod"
    if kept := _to_keep(group, member, now):
        # A dry run never gets past a step, so it says what this one is for.
        if group.settings.dry_run:
            return Step(
                "release-claim", Rule.CLAIM_DELETED, actions=(*kept, writes.delete(member.pod)), facts=facts
            )
        return Step("keep", Rule.KEPT, actions=kept, facts=facts, reread=True)
    message = f"Replacing member {member.name}: {verdict.because}"
    actions: tuple[Action, ...] = (writes.delete(member.pod), *keeping.report(group, member.pod))
    return Step(
        "release-claim", Rule.CLAIM_DELETED, "LifecycleProgress", message, actions=actions, facts=facts
    ).reading(*group.supports_of_survivors(member))


def _keep_what_was_deleted(group: Group, now: datetime) -> Step:
    """A claim that someone has deleted goes with its Pod, whoever deletes that and whenever."""
    if not group.policy.any_cause or group.settings.dry_run:
        return Step("wait")
    held = (member for member in group.members if group.disk(member).state == "deleting")
    kept = tuple(patch for member in held for patch in _to_keep(group, member, now))
    # A patch that is refused must not hide what the status has to say.
    if waiting := held_back(group.account, kept, now):
        return waiting
    return Step("keep", Rule.KEPT, actions=kept, reread=True) if kept else Step("wait")


def _to_keep(group: Group, member: Member, now: datetime) -> tuple[Patch, ...]:
    # A volume that was deleted along with its claim is not wanted.
    disks = [it for it in group.disks(member) if it.own_volume and not it.own_volume.metadata.deleting]
    pod = group.live_pod(member)
    if pod is None or not pod.spec.node_name or all(map(keeping.is_kept, disks)):
        return ()
    return keeping.keep(group, pod, disks, Rule.CLAIM_DELETED, now)


def _weighed(group: Group, verdict: Verdict, now: datetime) -> dict[str, str]:
    """What the rules looked at, for whoever reads the decision."""
    member = group.member(verdict.member)
    disk = group.disk(member)
    state = "without its volume" if group.volume_lost(member) else disk.state
    facts = {"member": member.name, "health": member.health.state, "claim": f"{disk.name} is {state}"}
    if verdict.rule not in (Rule.DOWN, Rule.JUST_DOWN):
        return facts
    excuse, sample = group.excuses.get(member.name), group.fresh_disk(member, now)
    times = {
        "down since": member.health.since,
        "excused until": excuse and (excuse.ended or now),
        "announced since": group.notice and group.notice.since,
        "others ready since": latest(*(other.health.since for other in group.others(member))),
    }
    return facts | {
        **{name: rfc3339(time) for name, time in times.items() if time},
        "replacement delay": f"{group.settings.replacement_delay.total_seconds():g}s",
        "survivor window": f"{group.settings.survivor_window.total_seconds():g}s",
        "fresh disk": "would fit" if sample else "not asked",
    }


def volume_in_doubt(group: Group, now: datetime) -> Step:
    """Ask for a re-read if a claim's volume is not in view, and no read has said why."""
    account, wait = group.account, Step("wait")
    last_read = account.attempt(Confirm(group.owner.ref, group.owner.metadata.uid))
    for member, disk in ((it, disk) for it in group.members for disk in group.disks(it)):
        if not disk.volume_out_of_view or account.found_missing(disk.volume_name):
            continue
        unreadable = group.is_unreadable(disk)
        if member.health.ready and disk.state == "bound" and (unreadable or not group.sight.volumes):
            continue
        if unreadable and last_read and now < last_read.at + _ASK_AGAIN_AFTER:
            wait = wait.waking(last_read.at + _ASK_AGAIN_AFTER)
            continue
        facts = {"member": member.name, "volume": f"{disk.volume_name} is not in view"}
        return Step("check-volume", Rule.VOLUME_LOST, facts=facts, evidence=member.evidence, reread=True)
    return wait
