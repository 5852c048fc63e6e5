"""C8 and C9: which reasons block a fleet, and what each means for its other conditions."""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects.meta import Condition, condition
from fleetlog.reconciler.rules.capacity import history
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView

# InfrastructureReady, Progressing, Blocked. C9: the first says only that the generated objects match.
_BROKEN = (False, False, True)
_MEANING = {
    "Provisioned": (True, False, False),
    "Provisioning": (True, True, False),
    "LifecycleProgress": (True, True, False),
    "MemberUnschedulable": (True, False, True),
    "SchedulingBlocked": (True, False, True),
    "CapacityUncertain": (True, False, True),
}
_OBSOLETE = ("LifecycleBlocked", "ProductionQualified", "DiskCleanupPending")


def blocks(reason: str) -> bool:
    return _MEANING.get(reason, _BROKEN)[2]


def conditions_of(
    view: FleetView, step: Step, ready: int, has_policy: bool, now: datetime
) -> tuple[Condition, ...]:
    infrastructure, progressing, is_blocked = _MEANING.get(step.reason, _BROKEN)
    truths = {
        "Ready": 0 < ready == view.applied,
        "InfrastructureReady": infrastructure,
        "Progressing": progressing,
        "Blocked": is_blocked,
        "MaintenancePaused": view.fleet.paused,
        "Deleting": view.fleet.metadata.deleting,
    }
    conditions = [_condition(view, type, value, step, now) for type, value in truths.items()]
    if has_policy:
        conditions.append(_size_warning(view, step, now))
    replaced = (*(ours.type for ours in conditions), *_OBSOLETE)
    conditions += [other for other in view.fleet.status.conditions if other.type not in replaced]
    return tuple(conditions)


def _size_warning(view: FleetView, step: Step, now: datetime) -> Condition:
    large = view.reservation is not None and history.stored_bytes(view.reservation) > history.WARNING_BYTES
    message = f"The stored capacity history is {'over' if large else 'within'} half of its size limit"
    warning = _condition(view, "OperationSizeWarning", large, step, now)
    return replace(warning, reason="BoundedOperation", message=message)


def _condition(view: FleetView, type: str, value: bool, step: Step, now: datetime) -> Condition:
    old = condition(view.fleet.status.conditions, type)
    since = old.last_transition_time if old and old.status == str(value) else None
    return Condition(
        type, str(value), step.reason, step.message, since or now, view.fleet.metadata.generation
    )
