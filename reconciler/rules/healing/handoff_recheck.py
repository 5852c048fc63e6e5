"""B12: a handoff must still be justified when its claim is about to go.

This is asked of every handoff: time has passed since it began, even if no restart has.
"""

from fleetlog.reconciler.rules.healing.marks import Cause
from fleetlog.reconciler.rules.healing.only_disk import only_disk
from fleetlog.reconciler.rules.healing.scope import Patient, Scope


def objection(scope: Scope, patient: Patient, cause: Cause) -> str | None:
    others = scope.set.others(patient.member)
    if scope.volume_lost(patient.disk):
        return next((f"the scheduler has not decided member {m.name}" for m in others if not m.decided), None)
    if cause.rule == "H4":  # No delay was served, and a Bound claim keeps its version if its volume returns.
        return "its volume is no longer known to be gone"
    if because := only_disk(scope, patient.member):
        return because
    return next((f"member {other.name} is not ready" for other in others if not other.health.ready), None)
