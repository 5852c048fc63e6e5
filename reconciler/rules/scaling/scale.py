"""Choose the way to a target: down by one (C2), or up by kept disks first (C3)."""

from fleetlog.eventlog.objects.rendered import Workload
from fleetlog.reconciler.rules.scaling.grow_kept_disks_first import grow_on_disks
from fleetlog.reconciler.rules.scaling.resize import resize
from fleetlog.reconciler.rules.scaling.shrink_by_one import shrink
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView


def scale(view: FleetView, workload: Workload, target: int) -> Step | None:
    """The next step or what it waits for. None if the workload is at the target."""
    if target < view.applied:
        return shrink(view, workload, target)
    if target > view.applied:
        return (
            grow_on_disks(view, workload, target) if view.persistent else resize(view, workload, target, "")
        )
    return None
