"""B11: `status.replacement` gets one Event for each outage of a member, however often its deadline moves."""

from fleetlog.eventlog.actions import Announce
from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.fleet import FleetStatus
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.view import FleetView


def scheduled_event(view: FleetView, old: FleetStatus, new: FleetStatus) -> Announce | None:
    announced = new.replacement
    if announced is None or announced.due_at is None or announced == old.replacement or view.scope is None:
        return None
    patient = next(patient for patient in view.scope.patients if patient.member.name == announced.member)
    message = (
        f"Member {announced.member} is replaced on a fresh disk at {rfc3339(announced.due_at)} unless it "
        f"returns (old {patient.disk.volume}); to hold it, annotate claim {announced.claim} with "
        f"{names.HOLD_UNTIL}=TIME"
    )
    outage = f"{patient.claim.metadata.uid} {patient.member.health.since}"
    return writes.announce(view.fleet, "MemberReplacementScheduled", message, outage)
