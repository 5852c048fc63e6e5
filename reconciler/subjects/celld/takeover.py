"""A takeover rolls no fleet: a Pod template that another controller left stays until the spec is edited.

All of this is read from the fleet's status, so it needs no log and no write to the workload.
"""

from fleetlog.eventlog.objects.meta import condition
from fleetlog.reconciler.subjects.celld.render.pod_template import RESTART_TOKEN
from fleetlog.reconciler.subjects.celld.render.validation import InvalidSpec
from fleetlog.reconciler.subjects.celld.view import FleetView

CONDITION = "TemplateHeld"
# Either controller writes this condition on every fleet, each in its own words. So it shows who was last.
SIZE_CONDITION = "OperationSizeWarning"
SIZE_WORDS = "The stored capacity history is"


def held_fields(view: FleetView) -> tuple[str, ...] | None:
    """Where the running template differs from ours, if it is not to be changed.

    None while the two cannot be compared. The status must then go on showing that this is still to do.
    """
    conditions = view.fleet.status.conditions
    size = condition(conditions, SIZE_CONDITION)
    taken_over = size and size.message.startswith(SIZE_WORDS) and not condition(conditions, CONDITION)
    if taken_over or view.any_workload is None:
        return ()
    try:
        wanted = view.blueprint
    except InvalidSpec:
        return None
    if view.workload is None or not wanted.spec.runtime_image:
        return None
    fields = wanted.drift(wanted.workload, view.workload.whole_spec).in_template
    return () if _edited(view, fields) else fields


def _edited(view: FleetView, fields: tuple[str, ...]) -> bool:
    """Since the status was written. An autoscaler's edit, or a pause, asks for no restart."""
    fleet, status = view.fleet, view.fleet.status
    edits = fleet.metadata.generation - max(status.observed_generation, 1)
    if edits <= 0:
        return False
    was_paused = condition(status.conditions, "MaintenancePaused")
    routine = (
        edits > 1  # They may have undone each other.
        or view.desired_replicas(status.capacity) != status.desired_replicas
        or bool(was_paused and was_paused.true) != fleet.paused
    )
    return (
        not routine or _has_new_token(view) or any(path.endswith(".containers[0].image") for path in fields)
    )


def _has_new_token(view: FleetView) -> bool:
    template = view.workload.whole_spec.get("template", {}) if view.workload else {}
    running = template.get("metadata", {}).get("annotations", {}).get(RESTART_TOKEN, "")
    return bool(view.blueprint.spec.maintenance.restart_token != running)


def held_message(fields: tuple[str, ...]) -> str:
    return (
        f"the running Pod template differs in {', '.join(fields)}, and is kept until the spec is edited or "
        "maintenance.restartToken is changed"
    )
