"""One incident, one story: the outages that share a trigger, and each rollout and scaling."""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from fleetlog.eventlog.objects import Ref
from fleetlog.projections.timeline.changes import Changes, Trigger
from fleetlog.projections.timeline.chart import Chart, MemberHistory
from fleetlog.projections.timeline.fold import Timeline
from fleetlog.projections.timeline.outages import Outage, outages
from fleetlog.projections.timeline.past import Rereadable, answer
from fleetlog.projections.timeline.pending import diagnoses
from fleetlog.projections.timeline.triggers import trigger_searches

Kind = Literal["outage", "rollout", "scaling"]

_PLANNED: dict[str, Kind] = {"template": "rollout", "scaling": "scaling"}
_ONE_SWEEP = timedelta(minutes=1)  # A zone's nodes are cordoned or missed one after another.
_A_MOVE_SECONDS = 120  # A longer outage is a story of its own.


class Incident(Struct):
    kind: Kind
    start: datetime
    end: datetime | None  # None if a member was still down at the end, or the change was not through.
    triggers: list[Trigger]  # Empty if it is unknown, and several for several nodes.
    outages: list[Outage] = []
    workload: Ref | None = None  # Of a rollout or scaling.
    waited_for: list[str] = []  # Members that were already down when a rollout began.
    overtaken: bool = False  # Another edit came before this one was through.


def incidents(chart: Chart, timeline: Timeline, source: Rereadable, *, is_dump: bool) -> list[Incident]:
    """Those that reach into the chart's window, oldest first."""
    members = {(it.namespace, it.name): it for it in chart.members}
    found = [it for it in outages(chart) if not _is_an_echo(it, members[it.namespace, it.member], timeline)]
    inquiries = [*diagnoses(found, chart), *([] if is_dump else trigger_searches(found, timeline))]
    answer(source, inquiries, {Ref("Pod", it.namespace, it.member) for it in found})
    workloads = dict.fromkeys(Ref(it.kind, it.namespace, it.workload) for it in chart.members)
    planned = [it for workload in workloads for it in _planned(workload, timeline.changes)]
    by_trigger = {_identity(it.triggers[0]): it for it in planned}
    others: list[Incident] = []
    moves = [it.trigger for it in found if it.trigger and it.trigger.kind == "pod-placed"]
    for outage in found:
        trigger = outage.trigger
        # A member's own short outage, in which it moved into another's way, is part of that story.
        if not (trigger and _identity(trigger) in by_trigger and trigger.kind in _PLANNED):
            trigger = next((it for it in moves if _is_move_of(it, outage)), trigger)
        incident = by_trigger.get(_identity(trigger)) if trigger else None
        if incident is None:
            incident = _of_the_same_sweep(others, trigger) if trigger else None
            if incident is None:
                others.append(incident := Incident("outage", outage.start, outage.end, []))
            if trigger:
                incident.triggers.append(trigger)
                by_trigger[_identity(trigger)] = incident
        incident.outages.append(outage)
        if incident.kind == "outage":
            incident.end = incident.end and outage.end and max(incident.end, outage.end)
    for incident in planned:
        if incident.kind == "rollout":
            incident.waited_for = _down_before(incident, found, chart)
    shown = [it for it in planned if it.outages or it.end is None or it.end >= chart.start]
    return sorted((*shown, *others), key=lambda it: it.start)


def outages_in(found: list[Incident]) -> list[Outage]:
    return sorted(
        (outage for incident in found for outage in incident.outages), key=lambda it: (it.start, it.position)
    )


def _is_an_echo(outage: Outage, member: MemberHistory, timeline: Timeline) -> bool:
    """After a stale list the log goes over old ground again, which is no new outage."""
    symptoms = (timeline.symptoms.get((it.uid, it.position)) for it in outage.spans(member))
    return outage.end is not None and all(it and it.rewound for it in symptoms)


def _planned(workload: Ref, changes: Changes) -> list[Incident]:
    found: dict[tuple[int, str], Incident] = {}
    under_way: dict[str, Incident] = {}
    steps = changes.of(workload, *_PLANNED, "settled")
    for change in sorted(steps, key=lambda it: it.trigger.position):
        if change.kind == "settled":
            for incident in under_way.values():
                incident.end = change.trigger.at
            under_way.clear()
            continue
        trigger = changes.origin(change).trigger
        incident = Incident(_PLANNED[change.kind], trigger.at, None, [trigger], workload=workload)
        incident = found.setdefault(_identity(trigger), incident)
        if (last := under_way.get(change.kind)) and last is not incident:
            last.end, last.overtaken = trigger.at, True
        incident.end, under_way[change.kind] = None, incident
    return list(found.values())


def _down_before(rollout: Incident, found: list[Outage], chart: Chart) -> list[str]:
    own = {
        (it.namespace, it.name)
        for it in chart.members
        if Ref(it.kind, it.namespace, it.workload) == rollout.workload
    }
    return [
        it.member
        for it in found
        if (it.namespace, it.member) in own
        and it not in rollout.outages
        and it.follow_up not in rollout.triggers
        and it.start < rollout.start < (it.end or chart.end)
    ]


def _identity(trigger: Trigger) -> tuple[int, str]:
    return trigger.position, trigger.kind


def _is_move_of(move: Trigger, outage: Outage) -> bool:
    own = (move.subject.namespace, move.subject.name) == (outage.namespace, outage.member)
    return own and outage.start <= move.at <= (outage.end or move.at) and outage.seconds < _A_MOVE_SECONDS


def _of_the_same_sweep(found: list[Incident], trigger: Trigger) -> Incident | None:
    def is_alike(other: Trigger) -> bool:
        same = (other.kind, other.manager) == (trigger.kind, trigger.manager)
        return same and abs(other.at - trigger.at) <= _ONE_SWEEP

    if trigger.subject.kind != "Node":
        return None
    return next((it for it in reversed(found) if any(map(is_alike, it.triggers))), None)
