"""Create a fleet's objects and repair their drift. What is not ours is never touched (C6)."""

from datetime import datetime

from fleetlog.eventlog.objects.rendered import Rendered, Workload
from fleetlog.reconciler.render.blueprint import Blueprint, blueprint
from fleetlog.reconciler.render.drift import Drift
from fleetlog.reconciler.render.options import RenderOptions
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.backoff import retry_time
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.settings import Settings

ROLLING_OUT = "Rolling out one member at a time; waiting for updated, ready replicas"


def blueprint_of(view: FleetView, settings: Settings) -> Blueprint:
    options = RenderOptions(
        operator_namespace=settings.operator_namespace,
        local_test=settings.local_test,
        local_rwop=settings.local_rwop,
    )
    return blueprint(view.namespace, view.name, view.uid, view.fleet.spec, options)


def support_objects(view: FleetView, wanted: Blueprint, now: datetime) -> Step:
    """The NetworkPolicy, the budget and the Services. A step with no action and no reason is only a note."""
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
    evidence = view.cluster.positions(live)
    if not view.manages(live):
        return blocked("InfrastructureBlocked", view.why_not_managed(live), "C6", evidence)
    if drift.fixed:
        message = f"{_unrepaired(live, drift)}; healing and scaling wait until it is restored or deleted"
        return blocked("InfrastructureBlocked", message, "B4", evidence)
    return _repair(view, live, drift, now)


def create_workload(view: FleetView, wanted: Blueprint) -> Step:
    spec = wanted.spec
    if view.any_workload:
        message = view.why_not_managed(view.any_workload)
        return blocked("LifecycleBlocked", message, "C6", view.cluster.positions(view.any_workload))
    if conflict := foreign_claim(view, spec.replicas):
        return conflict
    # C3: after the loss of a StatefulSet, later members' fresh disks must not take the kept ones' zones.
    kept = [ordinal for ordinal in range(spec.replicas) if view.keeps_disk(ordinal)]
    replicas = kept[-1] + 1 if kept else spec.replicas
    return Step(
        "create",
        reason="Provisioning",
        message=ROLLING_OUT,
        actions=(writes.create(wanted.workload_of(replicas)),),
        facts={"replicas": str(replicas)},
        reread=True,
        also_read=tuple(view.claim_ref(ordinal) for ordinal in range(spec.replicas) if spec.persistent),
    )


def foreign_claim(view: FleetView, replicas: int) -> Step | None:
    """A StatefulSet mounts whatever claim has a member's name, whoever's data is on it."""
    for ordinal in range(replicas if view.persistent else 0):
        claim = view.claim_at(ordinal)
        if claim and claim.metadata.fleet_uid != view.uid:
            message = f"{view.why_not_managed(claim)}, and member {view.name}-{ordinal} would mount it"
            return blocked("StorageIdentityConflict", message, "C6", view.cluster.positions(claim))
    return None


def repair_workload(view: FleetView, workload: Workload, wanted: Blueprint, now: datetime) -> Step:
    """C1: the repair, which rolls by itself; or else a wait that names any drift that stays (B4)."""
    return _repair(view, workload, wanted.drift(wanted.workload, workload.whole_spec), now)


def _repair(view: FleetView, live: Rendered, drift: Drift, now: datetime) -> Step:
    wait = Step("wait", message=_unrepaired(live, drift) if drift.fixed else "")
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
        "C1" if isinstance(live, Workload) else "",
        actions=(write,),
        facts={"object": str(live.ref), "differs in": fields},
        evidence=view.cluster.positions(live),
    )


def _unrepaired(live: Rendered, drift: Drift) -> str:
    return f"{live.ref.kind} {live.ref.name} differs in {', '.join(drift.fixed)}, which is not rewritten"
