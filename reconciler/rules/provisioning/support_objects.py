"""Keep the NetworkPolicy, the budget and the Services as they are rendered."""

from datetime import datetime

from fleetlog.eventlog.objects.rendered import Rendered
from fleetlog.reconciler.render.blueprint import Blueprint
from fleetlog.reconciler.render.drift import Drift
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.foreign_objects import foreign
from fleetlog.reconciler.rules.ownership import manages
from fleetlog.reconciler.rules.provisioning.drift import repair, unrepaired
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView


def support_objects(view: FleetView, wanted: Blueprint, now: datetime) -> Step:
    """A step with no action and no reason is only a note."""
    missing, step = [], Step("wait")
    for manifest in wanted.support:
        known = view.cluster.known(writes.ref_of(manifest))
        if known is None or not isinstance(known.object, Rendered):
            missing.append(writes.create(manifest))
            continue
        found = _keep_in_order(view, known.object, wanted.drift(manifest, known.object.whole_spec), now)
        if found.actions or found.reason:
            step = found
            break
        step = step.noting(found.message).waking(found.wake)
    # First, so that a blocked Service cannot leave the Pods without their NetworkPolicy.
    if missing:
        # On a stale view this could recreate what a fleet's deletion has just removed.
        return Step("create", actions=tuple(missing), reread=True, also_read=tuple(a.target for a in missing))
    return step


def _keep_in_order(view: FleetView, live: Rendered, drift: Drift, now: datetime) -> Step:
    if not manages(view.uid, live):
        return foreign(view, live, "InfrastructureBlocked")
    if drift.fixed:
        message = f"{unrepaired(live, drift)}; healing and scaling wait until it is restored or deleted"
        return blocked("InfrastructureBlocked", message, "B4", view.cluster.positions(live))
    return repair(view, live, drift, now)
