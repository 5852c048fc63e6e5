"""Joining and leaving Istio's mesh. While only some members have a proxy, the peer port takes plain text."""

from datetime import datetime
from typing import Any

from fleetlog.eventlog.objects import Ref, names
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.backoff import held_back
from fleetlog.reconciler.rules.rulebook import Rule
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.subjects.celld import owned_objects
from fleetlog.reconciler.subjects.celld.render.owned import (
    mesh_name,
    render_authorization,
    render_peer_authentication,
)
from fleetlog.reconciler.subjects.celld.render.spec import FleetSpec
from fleetlog.reconciler.subjects.celld.view import FleetView

_KINDS = ("PeerAuthentication", "AuthorizationPolicy")


def note_control_plane(view: FleetView, spec: FleetSpec) -> Step | None:
    """It outlasts `spec.mesh`, so that members can reach istiod while the fleet leaves."""
    if spec.mesh is None or spec.mesh.istio.control_plane_namespace == view.istio_control_plane:
        return None
    annotations = {names.ISTIO_CONTROL_PLANE: spec.mesh.istio.control_plane_namespace}
    note = writes.patch(view.fleet, {"metadata": {"annotations": annotations}})
    facts = {"object": str(view.fleet.ref), "differs in": f"annotation {names.ISTIO_CONTROL_PLANE}"}
    return Step("repair", Rule.EXTRAS, actions=(note,), facts=facts)


def mesh_objects(view: FleetView, spec: FleetSpec, now: datetime) -> Step:
    """What must be done, or put right, before the workload is touched. The intent `none` stops no healing."""
    wanted = _wanted(view, spec)
    for kind in _KINDS if view.istio_control_plane else ():
        feed, lacking = view.state.feeds[kind], owned_objects.unreadable(view, kind)
        if lacking and feed.broken_by == "forbidden":
            return blocked("NamespaceAccessDenied", lacking, Rule.EXTRAS)
        if lacking and wanted:
            return blocked("InfrastructureBlocked", lacking, Rule.EXTRAS)
        if wanted and not feed.listed:
            return Step("wait", facts={"waiting for": f"the first list of {kind} objects"})
    for manifest in wanted:
        if obstacle := owned_objects.obstacle(view, writes.ref_of(manifest)):
            return blocked("InfrastructureBlocked", obstacle, Rule.NOT_OURS)
    unwanted = [kind for kind in _KINDS if all(manifest["kind"] != kind for manifest in wanted)]
    steps = [
        *(owned_objects.apply(view, manifest) for manifest in wanted),
        *(
            owned_objects.withdraw(view, Ref(kind, view.namespace, mesh_name(view.fleet)))
            for kind in unwanted
        ),
    ]
    step = next(filter(None, steps), None)
    if step is None or not step.actions:
        return Step("none")
    # Something keeps undoing the write. Healing goes on between tries.
    if view.account.acknowledged(step.actions[0]) and (waiting := held_back(view.account, step.actions, now)):
        target = step.actions[0].target
        return Step("none", message=f"{target.kind} {target.name} is written again soon", wake=waiting.wake)
    return step


def _wanted(view: FleetView, spec: FleetSpec) -> list[dict[str, Any]]:
    application_open = spec.mesh is None or spec.mesh.istio.application_access == "AllowAll"
    if view.mesh_is_mixed:
        policy = render_authorization(view.fleet, [], application_open=application_open)
        return [render_peer_authentication(view.fleet), policy]
    if spec.mesh is None:
        return []
    peers = [
        f"*/ns/{view.namespace}/sa/{spec.service_account_name}",
        f"*/ns/{view.settings.operator_namespace}/sa/{view.settings.operator_service_account}",
    ]
    return [render_authorization(view.fleet, peers, application_open=application_open)]


def roll_must_wait(view: FleetView, mesh: Step) -> bool:
    """Until the peer port takes plain text, a member that rolled could not reach the others."""
    return view.mesh_is_mixed and mesh.wake is not None


def still_mixed(view: FleetView) -> Step | None:
    if not (view.mesh_is_mixed and view.workload and view.workload.rolled_out):
        return None
    change = "get" if view.fleet.spec_field("mesh") else "lose"
    return Step("wait", Rule.EXTRAS, "Provisioning", f"Waiting for every member to {change} its Istio proxy")
