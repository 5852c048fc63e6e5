"""The handoff: the only way in which healing deletes a claim.

    1. Keep the volumes. Mark the Pod, then delete it. Its finalizer keeps the name taken, so that no
       successor can mount the old disk. A Pod that recovered has a new version, and the mark is refused.
    2. Once that delete is acknowledged, commit the mark.
    3. Delete the claims as they were when the Pod was marked, report it, and remove the marks.

Each is one decision. Anything unexpected between them abandons the handoff, and the disk survives.
"""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod, names
from fleetlog.eventlog.records.actions import Action, Announce, Patch
from fleetlog.projections.members.disk import Disk, Volume
from fleetlog.projections.members.marks import Grounds, MarkedClaim, grounds_on, mark_names_on, marked_claim
from fleetlog.projections.members.member import Member
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.healing import keeping
from fleetlog.reconciler.healing.group import Group
from fleetlog.reconciler.healing.judge import objection
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.rulebook import BY_ID, Rule
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.rules.step import Step

_EVENTS = {Rule.VOLUME_LOST: "MemberDiskLost", Rule.RESTORE: "MemberRestored"}


def begin(
    group: Group,
    member: Member,
    disks: Sequence[Disk],
    rule: Rule,
    now: datetime,
    facts: dict[str, str],
    beforehand: Sequence[Patch] = (),
) -> Step:
    pod, claims = member.pod, [disk.claim.metadata for disk in disks if disk.claim]
    assert pod and claims, "no rule acts on a member without a Pod and a claim of ours"
    others = {claim.uid: claim.resource_version for claim in claims[1:]}
    marked = MarkedClaim(group.owner.metadata.uid, claims[0].uid, claims[0].resource_version, others=others)
    grounds = _grounds(group, member, rule, now)
    kept, mark = keeping.keep(group, pod, disks, _rule_of(grounds), now), _mark(group, pod, marked, grounds)
    step = _step("replace", group, grounds, facts, *kept, *beforehand, mark, writes.delete(pod))
    return step.reading(*group.supports_of_survivors(member))


def resume(group: Group, pod: Pod, now: datetime) -> Step:
    """The next step for a Pod that carries a mark."""
    marked, grounds = marked_claim(pod), grounds_on(pod)
    member = next((member for member in group.members if member.pod is pod), None)

    def call_off(because: str) -> Step:
        return abandon(group, pod, because, now, group.settings)

    if (grounds.holder if grounds else "controller") != group.settings.holder:
        return call_off("whoever began it has not finished it")
    if marked is None or not _marks_are_whole(pod, marked, group.owner.metadata.uid):
        return call_off(f"its marks are incomplete or another {group.policy.noun}'s")
    if member is None or not group.owns(pod):
        return call_off("its Pod is no longer one of the members")
    if not pod.metadata.deleting:
        return call_off("its Pod was not deleted")
    disks = _still_there(group.disks(member), marked)
    if len(disks) < len(marked.versions):
        return call_off("its claim is gone, going or no longer ours")
    claims = [disk.claim for disk in disks if disk.claim]
    if any(claim.metadata.resource_version != marked.versions[claim.metadata.uid] for claim in claims):
        return call_off("its claim has changed")

    grounds = grounds or _grounds(group, member, Rule.DOWN, now)
    unchanged = f"{' and '.join(disk.name for disk in disks)} is unchanged"
    facts = {"member": member.name, "Pod": "marked and terminating", "claim": unchanged}
    if not marked.committed:
        if not group.account.acknowledged(writes.delete(pod)):
            return call_off("the delete of its Pod was not acknowledged to us")
        return _step("commit", group, grounds, facts, _commit(pod, marked))
    if any(map(group.is_unread, disks)):  # As after a failover: this replica has yet to read the volume.
        return Step("check-volume", Rule.VOLUME_LOST, facts=facts, reread=True)
    if because := objection(group, member, now, lost=_rule_of(grounds) is Rule.VOLUME_LOST):
        return call_off(because)
    if group.settings.keep_for and any(disk.own_volume and not keeping.is_kept(disk) for disk in disks):
        # The marks are an earlier release's, or someone has changed the policy back.
        return _step("keep", group, grounds, facts, *keeping.keep(group, pod, disks, _rule_of(grounds), now))
    facts["other members"] = "all decided by the scheduler" if group.volume_lost(member) else "all ready"
    deletes = map(writes.delete, claims)
    step = _step("delete-claim", group, grounds, facts, *deletes, *_end(group, pod, marked, grounds))
    return step.reading(*group.supports_of_survivors(member))


def abandon(group: Group | None, pod: Pod, because: str, now: datetime, settings: Settings) -> Step:
    """Remove the marks. If a claim has been deleted already, finish instead, as claims go together."""
    marked, grounds = marked_claim(pod), grounds_on(pod)
    facts = {"member": pod.metadata.name}
    if grounds and grounds.holder != settings.holder and grounds.deadline and now < grounds.deadline:
        facts["waiting for"] = f"the {grounds.holder} that marked its Pod"
        return Step("wait", Rule.STILL_JUSTIFIED, wake=grounds.deadline, facts=facts)
    member = next((it for it in (*group.members, *group.surplus) if it.pod is pod), None) if group else None
    if (
        group
        and member
        and marked
        and grounds
        and marked.committed
        and marked.owner_uid == group.owner.metadata.uid
    ):
        left = _still_there(member.disks, marked)
        if len(left) < len(marked.versions) and all(disk.own_volume or not disk.volume_name for disk in left):
            facts["claim"] = "already deleted"
            kept = keeping.keep(group, pod, left, _rule_of(grounds), now)
            deletes = [writes.delete(disk.claim) for disk in left if disk.claim]
            return _step("finish", group, grounds, facts, *kept, *deletes, *_end(group, pod, marked, grounds))
    facts["abandoned because"] = because
    return Step("abandon", Rule.STILL_JUSTIFIED, actions=(_unmark(pod),), facts=facts)


def _grounds(group: Group, member: Member, rule: Rule, now: datetime) -> Grounds:
    since = rfc3339(member.health.since) if member.health.since else "an unknown time"
    if rule is Rule.RESTORE:
        why = "it returns on its old disk"
    elif group.volume_lost(member):
        rule, why = Rule.VOLUME_LOST, f"its volume no longer exists; {group.policy.loss}"
    elif group.settings.request:
        rule, why = Rule.ASKED_FOR, f"down since {since}, and someone asked; it returns on a fresh disk"
    else:
        rule = Rule.DOWN if group.policy.any_cause else Rule.STRANDED
        rest = f"the rest of the {group.policy.noun} is ready"
        why = f"down since {since} while {rest}; it returns on a fresh disk"
    volume, settings = group.disk(member).volume or Volume("unknown"), group.settings
    return Grounds(
        rule.id, f"Replacing member {member.name}: {why}", volume, settings.holder, settings.deadline(now)
    )


def _rule_of(grounds: Grounds) -> Rule:
    return BY_ID.get(grounds.rule, Rule.DOWN)


def _end(group: Group, pod: Pod, marked: MarkedClaim, grounds: Grounds) -> tuple[Announce | Patch, ...]:
    reason, message = (
        _EVENTS.get(_rule_of(grounds), "MemberReplaced"),
        f"{grounds.message} (old {grounds.volume})",
    )
    return (
        writes.announce(group.owner, reason, message, marked.claim_uid),
        *keeping.report(group, pod),
        _unmark(pod),
    )


def _marks_are_whole(pod: Pod, marked: MarkedClaim, owner_uid: str) -> bool:
    marks = mark_names_on(pod)
    label = pod.metadata.labels.get(marks.label)
    return marks.finalizer in pod.metadata.finalizers and label == marked.owner_uid == owner_uid


def _still_there(disks: Sequence[Disk], marked: MarkedClaim) -> list[Disk]:
    live = (disk for disk in disks if disk.state != "deleting")
    return [disk for disk in live if disk.claim and disk.claim.metadata.uid in marked.versions]


def _step(intent: str, group: Group, grounds: Grounds, facts: dict[str, str], *actions: Action) -> Step:
    return Step(
        intent,
        _rule_of(grounds),
        "LifecycleProgress",
        grounds.message,
        actions=actions,
        facts=facts | {"volume": grounds.volume.id, "zone": grounds.volume.zone or "unknown"},
        evidence=group.full_evidence,
    )


def _mark(group: Group, pod: Pod, marked: MarkedClaim, grounds: Grounds) -> Patch:
    marks = group.policy.marks
    metadata = {
        "finalizers": [*pod.metadata.finalizers, marks.finalizer],
        "labels": {marks.label: marked.owner_uid},
        "annotations": {
            marks.claim: writes.as_annotation(marked),
            names.HANDOFF_REASON: writes.as_annotation(grounds),
        },
    }
    return writes.patch(pod, {"metadata": metadata})


def _commit(pod: Pod, marked: MarkedClaim) -> Patch:
    committed = writes.as_annotation(replace(marked, committed=True))
    return writes.patch(pod, {"metadata": {"annotations": {mark_names_on(pod).claim: committed}}})


def _unmark(pod: Pod) -> Patch:
    marks = mark_names_on(pod)
    metadata = {
        "finalizers": writes.finalizers_without(pod, marks.finalizer),
        "labels": {marks.label: None},
        "annotations": {marks.claim: None, names.HANDOFF_REASON: None},
    }
    return writes.patch(pod, {"metadata": metadata})
