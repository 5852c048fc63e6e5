"""What a fleet's status and Events say. The status is written only when it differs from the cluster's."""

from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.fleet import FleetStatus
from fleetlog.eventlog.objects.meta import Condition, condition
from fleetlog.eventlog.objects.rendered import Workload
from fleetlog.eventlog.records.actions import Action, Announce, WriteStatus
from fleetlog.projections.times import round_down
from fleetlog.reconciler.healing.events import replacement_events, rulings
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.merge_patch import merge_patch
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.subjects.celld import routing, takeover
from fleetlog.reconciler.subjects.celld.capacity import history
from fleetlog.reconciler.subjects.celld.go_leftovers import OBSOLETE_CONDITIONS
from fleetlog.reconciler.subjects.celld.provisioning import ROLLING_OUT
from fleetlog.reconciler.subjects.celld.reasons import standing
from fleetlog.reconciler.subjects.celld.stopped_members import causes
from fleetlog.reconciler.subjects.celld.view import FleetView


def publish(view: FleetView, step: Step, now: datetime) -> tuple[Action, ...]:
    """The status write, then the Events that follow from it."""
    if not step.reason:
        return ()
    fleet = view.fleet
    old, new = fleet.status, _status(view, step, now)
    if new == old:
        return ()
    changes = merge_patch(msgspec.to_builtins(old), msgspec.to_builtins(new))
    for written in changes.get("conditions", ()):
        written.setdefault("message", "")  # The CRD requires it, and another writer's may be empty.
    write = WriteStatus(fleet.ref, view.uid, fleet.metadata.resource_version, {"status": changes})
    events = replacement_events(view.group, view.claims, old, new) if view.group else ()
    return (write, *filter(None, [_blocked_event(view, old, new)]), *events)


def _status(view: FleetView, step: Step, now: datetime) -> FleetStatus:
    old, workload = view.fleet.status, view.workload
    pods = [pod for pod in view.pods if not pod.finished]
    staying = [condition(pod.status.conditions, "Ready") for pod in pods if not pod.metadata.deleting]
    ready = workload.status.ready_replicas if workload and workload.observed else 0
    has_policy = view.fleet.spec_field("capacity") is not None
    capacity = (step.capacity or old.capacity) if has_policy else None
    return FleetStatus(
        observed_generation=view.fleet.metadata.generation,
        desired_replicas=view.desired_replicas(capacity),
        applied_replicas=view.applied,
        ready_replicas=ready,
        observed_replicas=len(pods),
        replicas=len(pods),
        terminating_replicas=len(pods) - len(staying),
        joining_replicas=sum(not (found and found.true) for found in staying),
        replica_observation_valid=True,
        label_selector=f"{names.FLEET_LABEL}={view.uid}",
        reservation=old.reservation or (view.reservation_name if workload else ""),
        blocked_since=(old.blocked_since or round_down(now)) if standing(step.reason).blocked else None,
        replacement=step.replacement,
        healing=rulings(step.verdicts) if step.judged else old.healing,
        capacity=capacity,
        conditions=conditions_of(view, step, ready, now),
    )


def _blocked_event(view: FleetView, old: FleetStatus, new: FleetStatus) -> Announce | None:
    before, after = condition(old.conditions, "Blocked"), condition(new.conditions, "Blocked")
    if after is None or (before and (before.status, before.reason) == (after.status, after.reason)):
        return None
    change = view.fleet.metadata.resource_version
    return writes.announce(
        view.fleet, after.reason, after.message, change, "Warning" if after.true else "Normal"
    )


def conditions_of(view: FleetView, step: Step, ready: int, now: datetime) -> tuple[Condition, ...]:
    stands = standing(step.reason)
    truths = {
        "Ready": 0 < ready == view.applied,
        "InfrastructureReady": stands.objects_match,
        "Progressing": stands.progressing,
        "Blocked": stands.blocked,
        "MaintenancePaused": view.fleet.paused,
        "Deleting": view.fleet.metadata.deleting,
    }
    said = {type: (str(value), step.reason, step.message) for type, value in truths.items()}
    large = view.reservation is not None and history.stored_bytes(view.reservation) > history.WARNING_BYTES
    size = f"{takeover.SIZE_WORDS} {'over' if large else 'within'} half of its size limit"
    held = takeover.held_fields(view)
    if held is not None or condition(view.fleet.status.conditions, takeover.SIZE_CONDITION) is None:
        said[takeover.SIZE_CONDITION] = str(large), "BoundedOperation", size
    if held:
        said[takeover.CONDITION] = "True", "Takeover", takeover.held_message(held)
    if (route := routing.routing_state(view, now)).status:
        said[routing.CONDITION] = route.status, route.reason, route.message
    conditions = [_condition(view, type, *words, now) for type, words in said.items()]
    replaced = (*said, *OBSOLETE_CONDITIONS, *([] if held is None else [takeover.CONDITION]))
    conditions += [other for other in view.fleet.status.conditions if other.type not in replaced]
    return tuple(conditions)


def _condition(
    view: FleetView, type: str, status: str, reason: str, message: str, now: datetime
) -> Condition:
    old = condition(view.fleet.status.conditions, type)
    since = old.last_transition_time if old and old.status == status else None
    return Condition(type, status, reason, message, since or round_down(now), view.fleet.metadata.generation)


# When several rules wait, the first of these is the fleet's reason.
_PRIORITY = (
    "MemberUnschedulable",
    "SchedulingBlocked",
    "StorageIdentityConflict",
    "CapacityUncertain",
    "Provisioning",
    "",
)


def combined(view: FleetView, workload: Workload, waits: list[Step]) -> Step:
    waits = sorted(waits, key=lambda wait: _PRIORITY.index(wait.reason))
    lead = waits[0] if waits else Step("wait")
    if lead.reason:
        step = replace(lead, message="")
    elif not workload.rolled_out or (view.group and view.group.down):
        step = replace(lead, reason="Provisioning", message=ROLLING_OUT)
    else:
        step = replace(lead, intent="none", reason="Provisioned", message="All members are updated and ready")
    step = replace(
        step,
        replacement=next((wait.replacement for wait in waits if wait.replacement), None),
        facts={name: value for wait in waits for name, value in wait.facts.items()},
        evidence=tuple(position for wait in waits for position in wait.evidence),
        capacity=next((wait.capacity for wait in waits if wait.capacity), None),
        verdicts=next((wait.verdicts for wait in waits if wait.judged), ()),
        judged=True,
        samples=tuple(sample for wait in waits for sample in wait.samples),
        bookkeeping=tuple(write for wait in waits for write in wait.bookkeeping),
    )
    step = step.noting(*(wait.message for wait in waits)).waking(*(wait.wake for wait in waits))
    return step.noting(*causes(view, workload, step.message)) if step.reason == "Provisioning" else step


_PROGRESS_SHOWN_FOR = timedelta(seconds=5)


def still_showing_progress(view: FleetView, step: Step, now: datetime) -> Step:
    progress = view.account.progress
    if progress is None or now >= progress.at + _PROGRESS_SHOWN_FOR:
        return step
    return replace(step, reason="LifecycleProgress", message=progress.message).waking(
        progress.at + _PROGRESS_SHOWN_FOR
    )
