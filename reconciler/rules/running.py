"""A fleet whose objects are in order: heal it, scale it, and say how it stands."""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.rendered import Workload
from fleetlog.reconciler.render.spec import FleetSpec
from fleetlog.reconciler.rules.capacity.plan import Plan, plan
from fleetlog.reconciler.rules.healing.heal import heal
from fleetlog.reconciler.rules.provisioning import ROLLING_OUT
from fleetlog.reconciler.rules.scaling import scale
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.rules.zone_gate import release_gates
from fleetlog.reconciler.settings import Settings

# When several rules wait, the first of these is the fleet's reason.
_PRIORITY = (
    "MemberUnschedulable",
    "SchedulingBlocked",
    "StorageIdentityConflict",
    "CapacityUncertain",
    "Provisioning",
    "",
)


def run(view: FleetView, workload: Workload, spec: FleetSpec, now: datetime, settings: Settings) -> Step:
    gates = release_gates(view, workload, spec, now) if spec.ordered else None
    if spec.capacity:
        scaling = plan(view, workload, spec.replicas, spec.capacity, now)
    else:
        scaling = Plan(requested=scale(view, workload, spec.replicas))
    healing = heal(view.scope, now, settings) if view.scope and spec.persistent else None
    # H5: a requested scale step that is due goes before any fresh disk. One that waits holds nothing up.
    for step in (gates, scaling.requested, healing, scaling.automatic):
        if step and step.intent != "wait":
            return step
    waits = (healing, gates, scaling.requested, scaling.automatic, scaling.upkeep, _name_taken(view))
    return _standing(view, workload, [wait for wait in waits if wait])


def _name_taken(view: FleetView) -> Step | None:
    """C6: a Pod that is not our workload's is never deleted, not even if it keeps a member from starting."""
    for member in view.scope.set.down if view.scope else ():
        if member.pod is None and (other := view.cluster.get(Pod, view.namespace, member.name)):
            message = f"member {member.name} cannot start until another owner's Pod of that name has gone"
            return Step("wait", "C6", message=message, evidence=view.cluster.positions(other))
    return None


def _standing(view: FleetView, workload: Workload, waits: list[Step]) -> Step:
    """One status for all the waits. B5: none of them hides another, least of all a replacement."""
    waits = sorted(waits, key=lambda wait: _PRIORITY.index(wait.reason))
    lead = waits[0] if waits else Step("wait")
    if lead.reason:
        step = replace(lead, message="")
    elif not workload.rolled_out or (view.scope and view.scope.set.down):
        step = replace(lead, reason="Provisioning", message=ROLLING_OUT)
    else:
        step = replace(lead, intent="none", reason="Provisioned", message="All members are updated and ready")
    step = replace(
        step,
        replacement=next((wait.replacement for wait in waits if wait.replacement), None),
        facts={name: value for wait in waits for name, value in wait.facts.items()},
        evidence=tuple(position for wait in waits for position in wait.evidence),
        capacity=next((wait.capacity for wait in waits if wait.capacity), None),
        samples=tuple(sample for wait in waits for sample in wait.samples),
        bookkeeping=tuple(write for wait in waits for write in wait.bookkeeping),
    )
    return step.noting(*(wait.message for wait in waits)).waking(*(wait.wake for wait in waits))
