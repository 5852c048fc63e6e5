"""Create a fleet's objects, and repair their drift or name it in the status."""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects.rendered import Rendered, Workload
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.backoff import retry_time
from fleetlog.reconciler.rules.rulebook import Rule
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.subjects.celld.capacity.history import start_afresh
from fleetlog.reconciler.subjects.celld.foreign_objects import foreign, foreign_claim
from fleetlog.reconciler.subjects.celld.render.blueprint import Blueprint
from fleetlog.reconciler.subjects.celld.render.drift import Drift
from fleetlog.reconciler.subjects.celld.takeover import held_fields, held_message
from fleetlog.reconciler.subjects.celld.view import FleetView, manages

ROLLING_OUT = "Rolling out one member at a time; waiting for updated, ready replicas"


def repair_workload(
    view: FleetView, workload: Workload, wanted: Blueprint, now: datetime, *, may_roll: bool
) -> Step:
    """The repair, or else a wait that names any drift that stays."""
    drift = wanted.drift(wanted.workload, workload.whole_spec)
    held = held_fields(view)
    if may_roll and not held:
        return repair(view, workload, drift, now, Rule.ROLLING_UPDATE)
    step = repair(view, workload, drift.without_template(), now)
    if step.actions or not held:
        return step
    return replace(step, rule=Rule.TEMPLATE_HELD, facts={"template held": ", ".join(held)}).noting(
        held_message(held)
    )


def create_workload(view: FleetView, wanted: Blueprint) -> Step:
    spec = wanted.spec
    if view.any_workload:
        return foreign(view, view.any_workload, "LifecycleBlocked")
    if conflict := foreign_claim(view, spec.replicas):
        return conflict
    # After the loss of a StatefulSet, later members' fresh disks must not take the kept ones' zones.
    kept = [ordinal for ordinal in range(spec.replicas) if view.keeps_disk(ordinal)]
    replicas = kept[-1] + 1 if kept else spec.replicas
    restart = start_afresh(view.reservation) if replicas < spec.replicas else ()
    return Step(
        "create",
        reason="Provisioning",
        message=ROLLING_OUT,
        actions=(*restart, writes.create(wanted.workload_of(replicas))),
        facts={"replicas": str(replicas)},
        reread=True,
        also_read=tuple(view.claim_ref(ordinal) for ordinal in range(spec.replicas) if spec.persistent),
    )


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
        return blocked("InfrastructureBlocked", message, Rule.LASTING_DRIFT, view.cluster.positions(live))
    return repair(view, live, drift, now)


def repair(view: FleetView, live: Rendered, drift: Drift, now: datetime, rule: Rule | None = None) -> Step:
    wait = Step("wait", message=unrepaired(live, drift) if drift.fixed else "")
    if not drift.patch:
        return wait
    write, fields = writes.patch(live, {"spec": drift.patch}), ", ".join(drift.repaired)
    # Something, such as an admission webhook, keeps undoing the repair. Healing goes on between tries.
    if view.account.acknowledged(write) and (retry := retry_time(view.account, write, now)):
        return wait.noting(f"{live.ref.kind} {live.ref.name} does not keep our value of {fields}").waking(
            retry
        )
    return Step(
        "repair",
        rule,
        actions=(write,),
        facts={"object": str(live.ref), "differs in": fields},
        evidence=view.cluster.positions(live),
    )


def unrepaired(live: Rendered, drift: Drift) -> str:
    return f"{live.ref.kind} {live.ref.name} differs in {', '.join(drift.fixed)}, which is not rewritten"
