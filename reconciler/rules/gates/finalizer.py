"""A fleet gets our finalizer before anything is made for it, so that its deletion can be ordered (C5)."""

from fleetlog.eventlog.objects import names
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView


def finalizer(view: FleetView) -> Step | None:
    finalizers = view.fleet.metadata.finalizers
    if names.FLEET_FINALIZER in finalizers:
        return None
    add = writes.patch(view.fleet, {"metadata": {"finalizers": [*finalizers, names.FLEET_FINALIZER]}})
    return Step("protect", "C5", actions=(add,))
