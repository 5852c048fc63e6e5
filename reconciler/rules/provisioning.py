"""Create a fleet's objects and repair their drift. What is not ours is never touched (C6)."""

from datetime import datetime
from typing import Any

from fleetlog.eventlog.objects.rendered import Rendered, Workload
from fleetlog.reconciler.render.drift import compare
from fleetlog.reconciler.render.objects import render_support, render_workload
from fleetlog.reconciler.render.options import RenderOptions
from fleetlog.reconciler.render.spec import FleetSpec
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.backoff import retry_time
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.settings import Settings

ROLLING_OUT = "Rolling out one member at a time; waiting for updated, ready replicas"


def support_objects(view: FleetView, spec: FleetSpec, settings: Settings) -> Step | None:
    """The NetworkPolicy, the budget and the Services, which come before any Pod."""
    missing = []
    for manifest in render_support(view.namespace, view.name, view.uid, spec, _options(settings)):
        known = view.cluster.known(writes.ref_of(manifest))
        if known is None or not isinstance(live := known.object, Rendered):
            missing.append(writes.create(manifest))
            continue
        if not view.manages(live):
            return blocked("InfrastructureBlocked", view.why_not_managed(live), "C6", (known.position,))
        drift = compare(manifest, live.whole_spec)
        if drift.fixed:
            message = (
                f"{_unrepaired(live, drift.fixed)}; healing and scaling wait until it is restored or deleted"
            )
            return blocked("InfrastructureBlocked", message, "B4", (known.position,))
        if drift.patch:
            return _repair(view, live, drift.patch, drift.repaired)
    if not missing:
        return None
    # On a stale view this could recreate what a fleet's deletion has just removed.
    return Step("create", actions=tuple(missing), reread=True, also_read=tuple(a.target for a in missing))


def create_workload(view: FleetView, spec: FleetSpec, settings: Settings) -> Step:
    if view.any_workload:
        message = view.why_not_managed(view.any_workload)
        return blocked("LifecycleBlocked", message, "C6", view.cluster.positions(view.any_workload))
    if conflict := foreign_claim(view, spec.replicas):
        return conflict
    manifest = render_workload(view.namespace, view.name, view.uid, spec, _options(settings), spec.replicas)
    return Step(
        "create",
        reason="Provisioning",
        message=ROLLING_OUT,
        actions=(writes.create(manifest),),
        facts={"replicas": str(spec.replicas)},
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


def repair_workload(
    view: FleetView, workload: Workload, spec: FleetSpec, now: datetime, settings: Settings
) -> Step:
    """C1: the repair, which rolls by itself; or else a wait that names any drift that stays (B4)."""
    manifest = render_workload(view.namespace, view.name, view.uid, spec, _options(settings), view.applied)
    drift = compare(manifest, workload.whole_spec)
    wait = Step("wait", message=_unrepaired(workload, drift.fixed) if drift.fixed else "")
    if not drift.patch:
        return wait
    repair = _repair(view, workload, drift.patch, drift.repaired)
    write = repair.actions[0]
    # Something, such as an admission webhook, keeps undoing the repair. Healing goes on between tries.
    if view.account.acknowledged(write) and (retry := retry_time(view.account, write, now)):
        undone = f"{workload.ref.kind} {view.name} does not keep our value of {', '.join(drift.repaired)}"
        return wait.noting(undone).waking(retry)
    return repair


def _repair(view: FleetView, live: Rendered, patch: dict[str, Any], fields: tuple[str, ...]) -> Step:
    return Step(
        "repair",
        "C1" if isinstance(live, Workload) else "",
        actions=(writes.patch(live, {"spec": patch}),),
        facts={"object": str(live.ref), "differs in": ", ".join(fields)},
        evidence=view.cluster.positions(live),
    )


def _unrepaired(live: Rendered, fields: tuple[str, ...]) -> str:
    return f"{live.ref.kind} {live.ref.name} differs in {', '.join(fields)}, which is not rewritten"


def _options(settings: Settings) -> RenderOptions:
    return RenderOptions(
        operator_namespace=settings.operator_namespace,
        local_test=settings.local_test,
        local_rwop=settings.local_rwop,
    )
