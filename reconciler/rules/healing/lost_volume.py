"""H4: a member whose volume no longer exists has nothing to wait for."""

from fleetlog.eventlog.objects.fleet import Replacement
from fleetlog.reconciler.rules.healing import handoff
from fleetlog.reconciler.rules.healing.scope import Patient, Scope
from fleetlog.reconciler.rules.step import Step


def lost_volume(scope: Scope, patient: Patient) -> Step | None:
    member, disk = patient.member, patient.disk
    if not scope.volume_lost(disk):
        return None
    facts = {
        "member": member.name,
        "health": member.health.state,
        "claim": f"{disk.name} is {'Lost' if disk.state == 'lost' else 'Bound to a missing volume'}",
    }
    if member.health.ready:
        message = (
            f"member {member.name} is ready and left running, but the volume of claim {disk.name} is gone"
        )
        return Step("wait", "H4", message=message, facts=facts)
    pod = scope.live_pod(member)
    if pod is None:
        message = f"member {member.name} has lost its volume and is replaced once it has a Pod again"
        return Step("wait", "H4", message=message, facts=facts)
    if waiting_for := scope.fresh_disk_wait(member):
        held = Replacement(member.name, disk.name, member.health.since, held_by="scheduler")
        return Step("wait", "H5", replacement=held, facts=facts | {"waiting for": waiting_for})
    return handoff.begin(scope, patient, pod, handoff.cause_of(scope, patient), facts)


def volume_in_doubt(scope: Scope) -> Step | None:
    """Ask for a re-read if a bound claim's volume is not in view, and no read has said why."""
    asked = (*scope.account.missing_volumes, *scope.account.unreadable_volumes)
    for patient in scope.patients:
        disk, volume = patient.disk, patient.claim.spec.volume_name
        unseen = disk.state == "bound" and disk.volume_object is None and volume and volume not in asked
        if unseen and (scope.volumes_listed or not patient.member.health.ready):
            facts = {"member": patient.member.name, "volume": f"{volume} is not in view"}
            return Step("check-volume", "H4", facts=facts, evidence=patient.member.evidence, reread=True)
    return None
