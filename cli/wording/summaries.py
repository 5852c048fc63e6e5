"""One line of words for a record, an object or an action."""

from collections.abc import Iterator
from typing import assert_never

import msgspec

from fleetlog.eventlog import objects, records
from fleetlog.eventlog.objects.kept import note_on
from fleetlog.eventlog.objects.meta import Condition, condition
from fleetlog.eventlog.objects.rendered import Workload
from fleetlog.eventlog.records import actions, readings
from fleetlog.projections.members.disk import identify
from fleetlog.projections.timeline.marks import words_for_deletion
from fleetlog.projections.times import rfc3339


def of_record(record: records.Record) -> str:
    match record:
        case records.Observed(object=seen):
            return f"{seen.ref}: {traits}" if (traits := "; ".join(_traits(seen))) else str(seen.ref)
        case records.Deleted():
            return f"{record.ref}{', inferred from its absence' if record.inferred else ''}"
        case records.Started():
            return f"release {record.release}, rules version {record.rules_version}"
        case records.Leadership():
            return "holds the Lease" if record.held else "does not hold the Lease"
        case records.ClockStepped():
            return f"the clock jumped by {record.seconds:+.0f} s"
        case records.Listed() | records.Alive():
            return f"{record.kind} at version {record.resource_version}"
        case records.Interrupted():
            return _with_detail(f"{record.kind} feed {record.cause}", record.detail)
        case records.Confirmed():
            missing = "".join(f"; volume {name} is missing" for name in record.missing_volumes)
            unreadable = "".join(f"; volume {name} is unreadable" for name in record.unreadable_volumes)
            return f"{record.subject.lstrip('/')} re-read from {rfc3339(record.began)}{missing}{unreadable}"
        case records.Sampled():
            return f"{record.subject.lstrip('/')} {_of_reading(record.reading)}"
        case records.Tick():
            return "the engine decides"
        case records.Decided():
            return _with_detail(f"{record.subject.lstrip('/')} {record.intent}", record.message)
        case records.Acted():
            return f"action {record.action} of decision {record.decision}: {of_outcome(record)}"
        case records.Checkpoint() if record.replica:
            return f"the history goes on in the log of {record.replica}"
        case records.Checkpoint():
            return f"all state up to here, {len(record.state):,} bytes"
        case _:
            assert_never(record)


def _of_reading(reading: readings.FleetLoad | readings.FreshDisk) -> str:
    if isinstance(reading, readings.FleetLoad):
        return _of_load(reading)
    if reading.lacks:
        return f"whether a fresh disk would help is unknown, as {reading.lacks}"
    if reading.fits_as_it_is:
        return "the member that is down would fit on its own disk"
    fits = {True: "would fit", False: "would fit on no node", None: "may or may not fit"}[reading.fits]
    passing = f"; {reading.passing}" if reading.passing else ""
    return f"the member {fits} with another disk{passing}"


def of_outcome(acted: records.Acted) -> str:
    return _with_detail(f"{acted.outcome} ({acted.code})" if acted.code else acted.outcome, acted.detail)


def of_action(action: actions.Action) -> str:
    what = f"{actions.type_of(action)} {action.target}"
    match action:
        case actions.Delete():
            guard = f"its UID is {action.uid} and its version {action.resource_version}"
            return f"{words_for_deletion(action)}, if {guard}"
        case actions.Announce():
            return f"{what}: {action.severity} {action.reason}: {action.message}"
        case actions.Patch():
            return f"{what}: {msgspec.json.encode(action.patch).decode()}"
        case _:
            return what


def _traits(obj: objects.Object) -> Iterator[str]:
    if obj.metadata.deleting:
        yield "being deleted"
    match obj:
        case objects.Pod(spec=spec, status=status):
            yield f"{status.phase or 'Pod'} on {spec.node_name or 'no node'}"
            if ready := condition(status.conditions, "Ready"):
                yield _of_condition(ready)
            if (scheduled := condition(status.conditions, "PodScheduled")) and not scheduled.true:
                yield _with_detail(_of_condition(scheduled), scheduled.message)
        case objects.PersistentVolumeClaim(spec=spec, status=status):
            yield f"{status.phase or 'Pending'}, volume {spec.volume_name or 'none'}"
        case objects.PersistentVolume():
            yield str(identify(obj))
            if note := note_on(obj):
                fate = "released" if note.released_at else f"kept until {rfc3339(note.keep_until)}"
                yield f"{fate}, for member {note.member}"
        case Workload(spec=spec, status=status):
            yield f"{status.ready_replicas} of {spec.replicas} ready"
        case objects.CelldFleet():
            yield f"generation {obj.metadata.generation}{', paused' if obj.paused else ''}"
        case objects.Event():
            yield _with_detail(obj.reason, obj.message)


def _of_load(load: readings.FleetLoad) -> str:
    if isinstance(load.members, readings.Unknown):
        return f"load unknown: {load.members.reason}"
    return f"load: {'; '.join(map(_of_member_load, load.members)) or 'no Pods'}"


def _of_member_load(member: readings.MemberLoad) -> str:
    usage, runtime = member.usage, member.runtime
    if isinstance(usage, readings.Unknown):
        parts = [f"metrics unknown ({usage.reason})"]
    else:
        parts = [f"{usage.cpu_millicores}m CPU", f"{usage.memory_mib} MiB"]
    if isinstance(runtime, readings.Unknown):
        parts.append(f"/state unknown ({runtime.reason})")
    else:
        parts += [
            word for word, holds in (("pressured", runtime.pressured), ("backlog", runtime.backlog)) if holds
        ]
    return f"{member.pod} {', '.join(parts)}"


def _of_condition(found: Condition) -> str:
    since = f" since {rfc3339(found.last_transition_time)}" if found.last_transition_time else ""
    return f"{found.type}={found.status}{since}"


def _with_detail(what: str, detail: str) -> str:
    return f"{what}: {detail}" if detail else what
