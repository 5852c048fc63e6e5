"""B8: a fleet with an extra that we do not render is left untouched, or its Pods would lose that extra."""

from fleetlog.eventlog.objects import names
from fleetlog.reconciler.render.validation import unsupported_feature
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView


def unsupported(view: FleetView) -> Step | None:
    mesh = view.fleet.metadata.annotations.istio_control_plane
    if field := unsupported_feature(view.fleet.spec, {names.ISTIO_CONTROL_PLANE: mesh} if mesh else {}):
        return blocked("UnsupportedFeature", f"{field} is not supported; the fleet is left untouched", "B8")
    return None
