"""A fleet's HTTPRoute or Ingress. What goes wrong shows in `RoutingReady`, and never blocks the fleet."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.objects import HTTPRoute, Ingress, Ref, Service
from fleetlog.eventlog.objects.meta import condition
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.backoff import held_back
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.subjects.celld import owned_objects
from fleetlog.reconciler.subjects.celld.render.blueprint import Blueprint
from fleetlog.reconciler.subjects.celld.render.extras_spec import Routing
from fleetlog.reconciler.subjects.celld.render.owned import GATEWAY_DEFAULTS, render_routing, routing_name
from fleetlog.reconciler.subjects.celld.render.validation import InvalidSpec, parse_routing
from fleetlog.reconciler.subjects.celld.view import FleetView, manages

CONDITION = "RoutingReady"
_ROUTES = ("Ingress", "HTTPRoute")


class RoutingState(Struct, frozen=True):
    status: str = ""  # Empty leaves the condition as it is.
    reason: str = ""
    message: str = ""
    step: Step = Step("wait")


def routing_state(view: FleetView, now: datetime) -> RoutingState:
    state = _state(view)
    if waiting := held_back(view.account, state.step.actions, now):
        later = Step("wait", wake=waiting.wake)
        return replace(_failed("RoutingError", waiting.message) if waiting.reason else state, step=later)
    return state


def _state(view: FleetView) -> RoutingState:
    if view.ending:
        kept = view.deletion in ("orphaning", "awaited") or (view.crd and view.crd.metadata.deleting)
        return RoutingState() if kept else _off(view)
    if (raw := view.fleet.spec_field("routing")) is None:
        return _off(view)
    try:
        wanted, routing = view.blueprint, parse_routing(raw)
    except InvalidSpec as error:
        return _failed("InvalidConfiguration", str(error))
    if view.unseeded:
        return _removal(view, *_ROUTES, "NetworkPolicy") or _failed(
            "SeedInitializing", "The seed is unfinished"
        )
    return _unready(view, wanted) or _on(view, routing)


def _off(view: FleetView) -> RoutingState:
    if removal := _removal(view, *_ROUTES, "NetworkPolicy"):
        return removal
    if condition(view.fleet.status.conditions, CONDITION) is None:
        return RoutingState()
    for kind in _ROUTES:  # A route that cannot be seen may still be public.
        feed = view.state.feeds[kind]
        if feed.broken_by == "forbidden":
            return _failed("RoutingError", owned_objects.unreadable(view, kind) or "")
        if not (feed.listed or feed.denied):
            return RoutingState()
    return RoutingState("True", "Disabled", "The fleet has no route")


def _unready(view: FleetView, wanted: Blueprint) -> RoutingState | None:
    if not view.settings.network_policy_enforced:
        return _failed("IsolationUnverified", "No route is made without --network-policy-enforced")
    service = view.cluster.get(Service, view.namespace, view.name)
    if service is None:
        return _failed("RoutingError", f"Service {view.name} does not exist")
    manifest = next(it for it in wanted.support if writes.ref_of(it) == service.ref)
    if not manages(view.uid, service) or wanted.drift(manifest, service.whole_spec).fixed:
        return _failed("ServiceConflict", f"Service {view.name} is not as this fleet made it")
    return None


def _on(view: FleetView, routing: Routing) -> RoutingState:
    policy, route = render_routing(view.fleet, routing)
    kind, feed = route["kind"], view.state.feeds[route["kind"]]
    # The old route stays until the new one can be made.
    if lacking := owned_objects.unreadable(view, kind):
        return _failed("GatewayAPIUnavailable" if feed.broken_by == "not-served" else "RoutingError", lacking)
    if not feed.listed:
        return RoutingState()
    for manifest in (route, policy):
        if obstacle := owned_objects.obstacle(view, writes.ref_of(manifest)):
            return _failed("RoutingError", obstacle)
    if removal := _removal(view, *(other for other in _ROUTES if other != kind)):
        return removal
    if step := owned_objects.apply(view, policy) or owned_objects.apply(view, route):
        return replace(_AWAITING[kind], step=step)
    live = owned_objects.find(view, writes.ref_of(route))
    if isinstance(live, HTTPRoute):
        return _acceptance(live, route["spec"]["parentRefs"][0])
    assert isinstance(live, Ingress), "it needed no step"
    if any(address.ip or address.hostname for address in live.status.load_balancer.ingress):
        return RoutingState("True", "AddressAssigned", "The Ingress has an address")
    return _AWAITING[kind]


_AWAITING = {
    "Ingress": RoutingState("Unknown", "AwaitingAddress", "Waiting for the Ingress to get an address"),
    "HTTPRoute": RoutingState("Unknown", "AwaitingAcceptance", "Waiting for the Gateway to accept the route"),
}


def _acceptance(route: HTTPRoute, parent: dict[str, Any]) -> RoutingState:
    defaults = GATEWAY_DEFAULTS | {"namespace": route.metadata.namespace}
    verdicts = [
        verdict
        for found in route.status.parents
        if {**defaults, **found.parent_ref} == parent
        for verdict in found.conditions
        if verdict.type in ("Accepted", "ResolvedRefs")
        and verdict.observed_generation == route.metadata.generation
    ]
    if refusal := next((verdict for verdict in verdicts if verdict.status == "False"), None):
        return _failed("RouteRejected", f"The Gateway says {refusal.type}=False: {refusal.reason}")
    if {verdict.type for verdict in verdicts if verdict.true} == {"Accepted", "ResolvedRefs"}:
        return RoutingState("True", "RouteAccepted", "The Gateway has accepted the route")
    return _AWAITING["HTTPRoute"]


def _removal(view: FleetView, *kinds: str) -> RoutingState | None:
    """One at a time, each after the last has gone."""
    for kind in kinds:
        ref = Ref(kind, view.namespace, routing_name(view.fleet))
        if step := owned_objects.withdraw(view, ref):
            return RoutingState("False", "RemovingRoute", f"Removing {kind} {ref.name}", step)
    return None


def _failed(reason: str, message: str) -> RoutingState:
    return RoutingState("False", reason, message)
