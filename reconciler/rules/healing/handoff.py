"""The handoff: the only way in which healing deletes a claim.

    1. Mark the Pod, then delete it. Its finalizer keeps the name taken, so that no successor can
       mount the doomed disk. A Pod that recovered has a new version, and the mark is refused.
    2. Once that delete is acknowledged, commit the mark.
    3. Delete the claim as it was when the Pod was marked, report it, and remove the marks.

Each is one decision. Anything unexpected between them abandons the handoff, and the disk survives (B12).
"""

from datetime import datetime

from fleetlog.eventlog.actions import Action
from fleetlog.eventlog.objects import Pod, names
from fleetlog.projections.disk import Volume
from fleetlog.projections.members import Member
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.healing import marks
from fleetlog.reconciler.rules.healing.handoff_recheck import objection
from fleetlog.reconciler.rules.healing.hold_annotation import hold_on
from fleetlog.reconciler.rules.healing.marks import Cause, Doomed
from fleetlog.reconciler.rules.healing.scope import Patient, Scope
from fleetlog.reconciler.rules.healing.warning_events import disk_replaced
from fleetlog.reconciler.rules.step import Step


def cause_of(scope: Scope, patient: Patient) -> Cause:
    member, volume = patient.member, patient.disk.volume or Volume("unknown")
    if scope.volume_lost(patient.disk):
        why = "its volume no longer exists; celld records a bounded loss for any session with no other copy"
        return Cause("H4", f"Replacing member {member.name}: {why}", volume)
    since = rfc3339(member.health.since) if member.health.since else "an unknown time"
    why = f"down since {since} while the rest of the fleet is ready; it returns on a fresh disk"
    return Cause("H1", f"Replacing member {member.name}: {why}", volume)


def begin(scope: Scope, patient: Patient, pod: Pod, cause: Cause, facts: dict[str, str]) -> Step:
    claim = patient.claim.metadata
    doomed = Doomed(scope.owner.metadata.uid, claim.uid, claim.resource_version)
    return _step("replace", scope, cause, facts, marks.mark(pod, doomed, cause), writes.delete(pod))


def resume(scope: Scope, pod: Pod, now: datetime) -> Step:
    """The next step for a Pod that carries a mark."""
    doomed = marks.doomed_by(pod)
    member = next((member for member in scope.set.members if member.pod is pod), None)
    if doomed is None or not _marks_are_whole(pod, doomed, scope.owner.metadata.uid):
        return abandon(scope, pod, "its marks are incomplete or another fleet's")
    if member is None or not scope.owns(pod):
        return abandon(scope, pod, "its Pod is no longer one of the members")
    if not pod.metadata.deleting:
        return abandon(scope, pod, "its Pod was not deleted")
    patient = scope.patient(member)
    if patient is None or patient.claim.metadata.uid != doomed.claim_uid or patient.disk.state == "deleting":
        return abandon(scope, pod, "its claim is gone, going or no longer ours")
    if patient.claim.metadata.resource_version != doomed.claim_resource_version:
        return abandon(scope, pod, "its claim has changed")

    cause = marks.cause_on(pod) or cause_of(scope, patient)
    facts = {
        "member": member.name,
        "Pod": "marked and terminating",
        "claim": f"{patient.disk.name} is unchanged",
    }
    if not doomed.committed:
        if not scope.account.acknowledged(writes.delete(pod)):
            return abandon(scope, pod, "the delete of its Pod was not acknowledged to us")
        return _step("commit", scope, cause, facts, marks.commit(pod, doomed))
    # Whoever began it may not have seen the hold as one: another controller, or one on another clock.
    if not scope.volume_lost(patient.disk) and hold_on(scope, patient, now).by:
        return abandon(scope, pod, "its claim is held")
    if because := objection(scope, patient, cause):
        return abandon(scope, pod, because)
    facts["other members"] = (
        "all decided by the scheduler" if scope.volume_lost(patient.disk) else "all ready"
    )
    report = disk_replaced(scope, doomed, cause)
    return _step("delete-claim", scope, cause, facts, writes.delete(patient.claim), report, marks.unmark(pod))


def abandon(scope: Scope | None, pod: Pod, because: str) -> Step:
    """Remove the marks. If the claim was deleted first, and only the report was lost, send that too."""
    doomed, cause = marks.doomed_by(pod), marks.cause_on(pod)
    facts = {"member": pod.metadata.name}
    if scope and doomed and cause and doomed.committed and _claim_went(scope, pod, doomed):
        facts["claim"] = "already deleted"
        return _step("finish", scope, cause, facts, disk_replaced(scope, doomed, cause), marks.unmark(pod))
    return Step("abandon", "B12", actions=(marks.unmark(pod),), facts=facts | {"abandoned because": because})


def _marks_are_whole(pod: Pod, doomed: Doomed, owner_uid: str) -> bool:
    label = pod.metadata.labels.get(names.HANDOFF_LABEL)
    return names.HANDOFF_FINALIZER in pod.metadata.finalizers and label == doomed.fleet_uid == owner_uid


def _claim_went(scope: Scope, pod: Pod, doomed: Doomed) -> bool:
    def still_there(member: Member) -> bool:
        claims = (disk.claim.metadata for disk in member.disks if disk.claim)
        return any(claim.uid == doomed.claim_uid and not claim.deleting for claim in claims)

    members = [member for member in (*scope.set.members, *scope.set.leaving) if member.pod is pod]
    return doomed.fleet_uid == scope.owner.metadata.uid and bool(members) and not still_there(members[0])


def _step(intent: str, scope: Scope, cause: Cause, facts: dict[str, str], *actions: Action) -> Step:
    facts = facts | {"volume": cause.volume.id, "zone": cause.volume.zone or "unknown"}
    return Step(
        intent,
        cause.rule,
        "LifecycleProgress",
        cause.message,
        actions=actions,
        facts=facts,
        evidence=scope.full_evidence,
    )
