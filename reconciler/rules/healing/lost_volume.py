"""H4: a member whose volume no longer exists has nothing to wait for."""

from datetime import datetime, timedelta

from fleetlog.eventlog.actions import Confirm
from fleetlog.eventlog.objects.fleet import Replacement
from fleetlog.reconciler.rules.healing import handoff
from fleetlog.reconciler.rules.healing.scope import Patient, Scope
from fleetlog.reconciler.rules.healing.wait_for_scheduler import fresh_disk_wait
from fleetlog.reconciler.rules.step import Step

_ASK_AGAIN_AFTER = timedelta(minutes=1)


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
    if waiting_for := fresh_disk_wait(scope, member):
        # No deadline, and so no Event: its advice to hold the claim would not work here.
        held = Replacement(member.name, disk.name, held_by="scheduler")
        return Step("wait", "H5", replacement=held, facts=facts | {"waiting for": waiting_for})
    return handoff.begin(scope, patient, pod, handoff.cause_of(scope, patient), facts)


def volume_in_doubt(scope: Scope, now: datetime) -> Step | None:
    """Ask for a re-read if a bound claim's volume is not in view, and no read has said why."""
    account, wait = scope.account, None
    last_read = account.attempt(Confirm(scope.owner.ref, scope.owner.metadata.uid))
    for patient in scope.patients:
        disk, volume, ready = patient.disk, patient.claim.spec.volume_name, patient.member.health.ready
        if disk.state != "bound" or disk.volume_object or not volume or volume in account.missing_volumes:
            continue
        unreadable = volume in account.unreadable_volumes
        if ready and (unreadable or not scope.volumes_listed):
            continue
        facts = {"member": patient.member.name, "volume": f"{volume} is not in view"}
        if unreadable and last_read and now < last_read.at + _ASK_AGAIN_AFTER:
            wait = Step("wait", "H4", wake=last_read.at + _ASK_AGAIN_AFTER, facts=facts)
            continue
        return Step("check-volume", "H4", facts=facts, evidence=patient.member.evidence, reread=True)
    return wait
