"""The rules in order of priority. The first that has something to do or to report ends the pass."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.rendered import Workload
from fleetlog.projections.interest import fleet_key
from fleetlog.reconciler.healing import handoff
from fleetlog.reconciler.healing.force_delete import force_delete
from fleetlog.reconciler.healing.heal import heal, removal_is_due
from fleetlog.reconciler.rules.backoff import held_back
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.subjects.celld.capacity.plan import Plan, plan
from fleetlog.reconciler.subjects.celld.deletion import delete_fleet
from fleetlog.reconciler.subjects.celld.foreign_objects import foreign_pod
from fleetlog.reconciler.subjects.celld.gates import (
    finalizer,
    isolation,
    paused,
    pinned_runtime,
    preview_pool,
    reservation,
    seed,
    service_account,
    storage_class,
)
from fleetlog.reconciler.subjects.celld.mesh import (
    mesh_objects,
    note_control_plane,
    roll_must_wait,
    still_mixed,
)
from fleetlog.reconciler.subjects.celld.provisioning import create_workload, repair_workload, support_objects
from fleetlog.reconciler.subjects.celld.render.blueprint import Blueprint
from fleetlog.reconciler.subjects.celld.render.spec import FleetSpec, Placement
from fleetlog.reconciler.subjects.celld.render.validation import InvalidSpec, typed
from fleetlog.reconciler.subjects.celld.routing import routing_state
from fleetlog.reconciler.subjects.celld.scaling import scale, shrink
from fleetlog.reconciler.subjects.celld.status import combined, still_showing_progress
from fleetlog.reconciler.subjects.celld.view import FleetView
from fleetlog.reconciler.subjects.celld.zone_gate import release_gates


def steps(view: FleetView, now: datetime) -> Iterator[Step]:
    """Routing takes its turn whenever the fleet has nothing else to send, whatever the reason."""
    routing = routing_state(view, now).step
    for step in _own_steps(view, now):
        if routing.actions and not _can_be_taken(view, step, now):
            yield routing
            routing = Step("wait")
        yield step.waking(routing.wake)


def _can_be_taken(view: FleetView, step: Step, now: datetime) -> bool:
    return bool(step.actions or step.reread) and not held_back(view.account, step.actions, now)


def _own_steps(view: FleetView, now: datetime) -> Iterator[Step]:
    if marked := view.cluster.marked_pods(fleet_key(view.fleet)):
        yield _resume_handoff(view, marked[0], now)
    elif view.ending:
        yield replace(delete_fleet(view, now), judged=True)
    else:
        try:
            wanted = view.blueprint
        except InvalidSpec as error:
            yield _harmless(view, blocked("InvalidConfiguration", str(error)), now)
        else:
            yield from _upkeep(view, wanted, now)


def _harmless(view: FleetView, stop: Step, now: datetime) -> Step:
    """Whatever stops a fleet, bar a pause, a member that restarts must be able to come back."""
    if view.fleet.paused or not (view.workload and view.group) or _can_be_taken(view, stop, now):
        return stop
    stuck = force_delete(view.group, now)
    for needed in filter(None, (stuck, _gates(view, view.workload, now))):
        if _can_be_taken(view, needed, now):
            # The status keeps naming what stops the fleet, and an Event tells of a force-delete.
            return replace(needed, reason=stop.reason, message=stop.message)
        waiting = held_back(view.account, needed.actions, now) or needed
        stop = stop.waking(waiting.wake)
    return stop if stuck.actions else stop.beside(stuck)


def _gates(view: FleetView, workload: Workload, now: datetime) -> Step | None:
    """From the placement alone, as the rest of the spec may be invalid."""
    if view.persistent or view.group is None:
        return None
    try:
        placement = typed(view.fleet.spec_field("placement"), Placement, "spec.placement")
    except InvalidSpec:
        return None
    return release_gates(view, workload, placement, now)


def _upkeep(view: FleetView, wanted: Blueprint, now: datetime) -> Iterator[Step]:
    spec = wanted.spec
    gates = (
        finalizer(view),
        paused(view),
        isolation(view),
        service_account(view, spec),
        storage_class(view, spec),
        preview_pool(view, spec),
        seed(view),
        reservation(view, spec),
        note_control_plane(view, spec),
    )
    yield from (_harmless(view, stop, now) for stop in gates if stop)
    support = support_objects(view, wanted, now)
    if support.actions or support.reason:
        yield _harmless(view, support, now)
    mesh = mesh_objects(view, spec, now)
    if mesh.intent != "none":
        yield _harmless(view, mesh, now)
    if unpinned := pinned_runtime(spec):
        yield _harmless(view, unpinned, now)
    if view.workload is None:
        yield create_workload(view, wanted)
        return
    drift = repair_workload(view, view.workload, wanted, now, may_roll=not roll_must_wait(view, mesh))
    if drift.actions:
        yield _harmless(view, drift, now)
    stuck = force_delete(view.group, now) if view.group else Step("wait")
    if stuck.actions:
        yield stuck
    step = run(view, view.workload, spec, now)
    if step.reason not in ("LifecycleProgress", ""):
        step = step.noting(support.message, mesh.message, drift.message).beside(stuck).beside(drift)
        step = replace(step, rule=step.rule or drift.rule)
        step = still_showing_progress(view, step, now)
    yield step.waking(support.wake, mesh.wake, drift.wake, stuck.wake)


def _resume_handoff(view: FleetView, pod: Pod, now: datetime) -> Step:
    """Ahead of every gate, so that nothing can leave our finalizer on a Pod."""
    if view.ending or view.fleet.paused:
        return handoff.abandon(view.group, pod, "the fleet is paused or being deleted", now, view.settings)
    if view.group is None or view.workload is None:
        return handoff.abandon(view.group, pod, "the fleet has no StatefulSet of its own", now, view.settings)
    return handoff.resume(view.group, pod, now)


def run(view: FleetView, workload: Workload, spec: FleetSpec, now: datetime) -> Step:
    gates = _gates(view, workload, now)
    if spec.capacity:
        scaling = plan(view, workload, spec.replicas, spec.capacity, now)
    else:
        scaling = Plan(requested=scale(view, workload, spec.replicas))
    healing = heal(view.group, now) if view.group and spec.persistent else None
    if view.group and healing and healing.intent == "wait" and removal_is_due(healing):
        removal = shrink(view, workload, view.group.staying, past_a_down_member=True)
        scaling = replace(scaling, requested=removal.instead_of(healing), automatic=None)
    # A requested scale step that is due goes before any fresh disk. One that waits holds nothing up.
    for step in (gates, scaling.requested, healing, scaling.automatic):
        if step and step.intent != "wait":
            return step
    waits = (
        healing,
        gates,
        scaling.requested,
        scaling.automatic,
        scaling.upkeep,
        foreign_pod(view),
        still_mixed(view),
    )
    return combined(view, workload, [wait for wait in waits if wait])
