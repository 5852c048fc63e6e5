"""A step's reason as the fleet's status, written only when it differs from what the cluster has."""

from datetime import datetime

import msgspec
from msgspec.structs import replace

from fleetlog.eventlog.actions import Action, Announce, WriteStatus
from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.fleet import CapacityStatus, FleetStatus
from fleetlog.eventlog.objects.meta import Condition, condition
from fleetlog.projections.times import rfc3339, round_down
from fleetlog.reconciler.render.merge_patch import merge_patch
from fleetlog.reconciler.render.reservation import reservation_name
from fleetlog.reconciler.rules import writes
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


def publish(view: FleetView, step: Step, now: datetime) -> tuple[Action, ...]:
    """The status write, then the Events that follow from it."""
    fleet = view.fleet
    old, new = fleet.status, _status(view, step, round_down(now))
    if new == old:
        return ()
    changes = merge_patch(msgspec.to_builtins(old), msgspec.to_builtins(new))
    for written in changes.get("conditions", ()):
        written.setdefault("message", "")  # The CRD requires it, and another writer's may be empty.
    write = WriteStatus(fleet.ref, view.uid, fleet.metadata.resource_version, {"status": changes})
    return (write, *filter(None, (_blocked_event(view, old, new), _scheduled_event(view, old, new))))


def _status(view: FleetView, step: Step, now: datetime) -> FleetStatus:
    old, workload = view.fleet.status, view.workload
    pods = [pod for pod in view.pods if not pod.finished]
    staying = [condition(pod.status.conditions, "Ready") for pod in pods if not pod.metadata.deleting]
    ready = workload.status.ready_replicas if workload and workload.observed else 0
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
    has_policy = view.fleet.spec_field("capacity") is not None
    if has_policy:
        conditions.append(_size_warning(view, step, now))
    replaced = (*(ours.type for ours in conditions), *_OBSOLETE)
    conditions += [other for other in old.conditions if other.type not in replaced]
    bucket = view.fleet.spec_field("storage", "bucket")
    capacity = (step.capacity or old.capacity) if has_policy else None
    return FleetStatus(
        observed_generation=view.fleet.metadata.generation,
        desired_replicas=_desired_replicas(view, capacity),
        applied_replicas=view.applied,
        ready_replicas=ready,
        observed_replicas=len(pods),
        replicas=len(pods),
        terminating_replicas=len(pods) - len(staying),
        joining_replicas=sum(not (found and found.true) for found in staying),
        replica_observation_valid=True,
        label_selector=f"{names.FLEET_LABEL}={view.uid}",
        reservation=old.reservation or (reservation_name(str(bucket)) if workload else ""),
        blocked_since=(old.blocked_since or now) if is_blocked else None,
        replacement=step.replacement,
        capacity=capacity,
        conditions=tuple(conditions),
    )


def _desired_replicas(view: FleetView, capacity: CapacityStatus | None) -> int:
    if capacity and capacity.desired_replicas and capacity.mode in ("ScaleOut", "Automatic"):
        return capacity.desired_replicas
    replicas = view.fleet.spec_field("replicas")
    return replicas if isinstance(replicas, int) else 0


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


def _blocked_event(view: FleetView, old: FleetStatus, new: FleetStatus) -> Announce | None:
    before, after = condition(old.conditions, "Blocked"), condition(new.conditions, "Blocked")
    if after is None or (before and (before.status, before.reason) == (after.status, after.reason)):
        return None
    change = view.fleet.metadata.resource_version
    return writes.announce(
        view.fleet, after.reason, after.message, change, "Warning" if after.true else "Normal"
    )


def _scheduled_event(view: FleetView, old: FleetStatus, new: FleetStatus) -> Announce | None:
    """B11: one Event for each outage of a member, however often its deadline moves."""
    announced = new.replacement
    if announced is None or announced.due_at is None or announced == old.replacement or view.scope is None:
        return None
    patient = next(patient for patient in view.scope.patients if patient.member.name == announced.member)
    message = (
        f"Member {announced.member} is replaced on a fresh disk at {rfc3339(announced.due_at)} unless it "
        f"returns (old {patient.disk.volume}); to hold it, annotate claim {announced.claim} with "
        f"{names.HOLD_UNTIL}=TIME"
    )
    outage = f"{patient.claim.metadata.uid} {patient.member.health.since}"
    return writes.announce(view.fleet, "MemberReplacementScheduled", message, outage)
