"""C1: a changed template is written to the workload, which rolls it out. No Pod is deleted for it."""

from datetime import datetime

from fleetlog.eventlog.objects.rendered import Workload
from fleetlog.reconciler.render.blueprint import Blueprint
from fleetlog.reconciler.rules.provisioning.drift import repair
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView

ROLLING_OUT = "Rolling out one member at a time; waiting for updated, ready replicas"


def repair_workload(view: FleetView, workload: Workload, wanted: Blueprint, now: datetime) -> Step:
    """The repair, or else a wait that names any drift that stays (B4)."""
    return repair(view, workload, wanted.drift(wanted.workload, workload.whole_spec), now, "C1")
