"""B6: the Services, the budget and the NetworkPolicy go after the disks. The reservation stays."""

from fleetlog.eventlog.objects import NetworkPolicy, PodDisruptionBudget, Ref, Service
from fleetlog.reconciler.render.network import peers_name
from fleetlog.reconciler.rules.deletion.remove import remove
from fleetlog.reconciler.rules.ownership import manages
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView


def services_last(view: FleetView) -> Step | None:
    found = (view.cluster.known(ref) for ref in support_refs(view))
    if support := [known.object for known in found if known and manages(view.uid, known.object)]:
        return remove(view, support, "B6", "Deleting Services, budget and NetworkPolicy")
    return None


def support_refs(view: FleetView) -> list[Ref]:
    """By name, not by rendering: a fleet whose spec is invalid can still be deleted."""
    named = [(Service, view.name), (Service, peers_name(view.name))]
    rest = [(PodDisruptionBudget, view.name), (NetworkPolicy, view.name)]
    return [Ref(kind.__name__, view.namespace, name) for kind, name in (*named, *rest)]
