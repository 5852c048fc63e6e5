"""C8: a paused fleet is not repaired, scaled or healed."""

from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView


def paused(view: FleetView) -> Step | None:
    if not view.fleet.paused:
        return None
    message = "spec.maintenance.paused is set; drift repair, scaling and healing wait until it is cleared"
    return blocked("MaintenancePaused", message, "C8")
