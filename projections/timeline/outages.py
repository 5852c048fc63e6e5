"""Who was down, for how long, why, and what was done: a chart, boiled down."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby, takewhile
from typing import Literal

from msgspec import Struct

from fleetlog.projections.timeline.changes import Trigger
from fleetlog.projections.timeline.chart import Chart, Mark, MemberHistory, Span, overlaps

Ending = Literal["same-disk", "other-disk", "ready", "removed", "none"]

# Each Event that reports a deletion, and the intent of the decision behind it.
_REPORTS = {
    "MemberReplaced": "delete-claim",
    "MemberRestored": "delete-claim",
    "MemberForceDeleted": "force-delete",
}
UNEXPLAINED = _DELETED, _NOT_READY = "its Pod was deleted", "its Pod was not Ready; the file does not say why"
_NOT_DOWN = ("ready", "removed", "unknown")
_STARTING = ("", "ContainerCreating", "PodInitializing")
_REMEDIES = (
    *("MemberReplacementScheduled", "MemberReplacementLapsed", "MemberReplaced", "MemberForceDeleted"),
    *("MemberRestored", "DiskKept", "KeptDiskReleased", "KeptDiskNotDeleted"),
)
_LEAD = timedelta(seconds=5)  # A cause may be logged just before its effect.
_PASSING = timedelta(seconds=5)
_LONGEST_QUIET_START = timedelta(minutes=2)


class Outage(Struct):
    namespace: str
    member: str
    start: datetime
    end: datetime | None  # None if it was still down at the end.
    seconds: float
    partly_unobserved: bool
    why: str
    cause: Span | None  # The span that says why, if one does.
    steps: list[Mark]  # What was deleted: the decisions or, in a follower's log, the Events about them.
    position: int  # Of its first span.
    ending: Ending
    held: Mark | None = None  # The controller's longest wait.
    trigger: Trigger | None = None  # None if it is unknown.
    stopped_by: Trigger | None = None  # What ended its Pod, if the trigger only kept the next from running.
    follow_up: Trigger | None = None  # What was then done to the trigger's object, such as an uncordon.
    diagnosed: bool = False  # `why` is a lasting cause, as `fleetlog why` gives it.

    def spans(self, member: MemberHistory) -> list[Span]:
        """Of health."""
        later = (span for span in member.track("health") if span.position >= self.position)
        return list(takewhile(lambda span: span.state not in _NOT_DOWN, later))


def outages(chart: Chart) -> list[Outage]:
    """Those that reach into the chart's window. An untroubled first start or scale-in is not one."""
    found = (outage for member in chart.members for outage in _of_member(member, chart))
    return sorted(found, key=lambda outage: (outage.start, outage.position))


def _of_member(member: MemberHistory, chart: Chart) -> Iterator[Outage]:
    health = member.track("health")
    states = {span.start: span.state for span in health}
    states_ended = {span.end: span.state for span in health if span.state in _NOT_DOWN}
    for up, group in groupby(health, key=lambda span: span.state in _NOT_DOWN):
        run = list(group)
        start, end = run[0].start, run[-1].end
        if up or (end and end < chart.start):
            continue
        until = end or chart.end
        spans = [span for span in member.spans if overlaps(span, start, until)]
        marks = [mark for mark in member.marks if start - _LEAD <= mark.at <= until and not mark.routine]
        steps = _steps(member, marks, start, until)
        why, cause = _why(spans, marks, start, until)
        first = run[0] is health[0]
        if first and member.down_since:
            start = member.down_since
        elif end and not why and not steps:
            starts = (first or states_ended.get(start) == "removed") and end - start < _LONGEST_QUIET_START
            if starts or states[end] == "removed":
                continue
        unseen = any(
            gap.hides(member.namespace, "health") and overlaps(gap, start, until) for gap in chart.gaps
        )
        if not why:
            deleted = run[0].state in ("terminating", "missing")
            why = _DELETED if deleted else _NOT_READY
        seconds = max((until - start).total_seconds(), 0)
        ending = (
            "none"
            if end is None
            else "removed"
            if states[end] == "removed"
            else _disk_since(member, start, end)
        )
        told = why, cause, steps, run[0].position, ending, _longest_wait(marks, run[0].position, until)
        yield Outage(member.namespace, member.name, start, end, seconds, unseen, *told)


def _steps(member: MemberHistory, marks: list[Mark], start: datetime, until: datetime) -> list[Mark]:
    decided = [mark for mark in marks if mark.outcome]
    intents = {mark.reason for mark in decided}
    reported = [
        mark
        for mark in member.marks
        if mark.reason in _REPORTS
        and _REPORTS[mark.reason] not in intents
        and start <= mark.at <= until + _LEAD
    ]
    return sorted((*decided, *reported), key=lambda mark: mark.position)


def _longest_wait(marks: list[Mark], after: int, until: datetime) -> Mark | None:
    decisions = [mark for mark in marks if mark.source == "decision" and mark.position > after]
    ends = [*(mark.at for mark in decisions[1:]), until]
    waits = [
        (end - it.at, it) for it, end in zip(decisions, ends, strict=False) if it.rule and not it.outcome
    ]
    return max(waits, key=lambda wait: wait[0])[1] if waits else None


def _disk_since(member: MemberHistory, start: datetime, end: datetime) -> Ending:
    claims = [span for span in member.track("disk") if span.uid and overlaps(span, start, end)]
    if not claims or claims[0].state == "pending":
        return "ready"
    return (
        "same-disk" if len({it.uid for it in claims}) == len({it.subject for it in claims}) else "other-disk"
    )


def _why(spans: list[Span], marks: list[Mark], start: datetime, until: datetime) -> tuple[str, Span | None]:
    """The likeliest cause. What the controller did about the outage is never one."""

    def lasted(span: Span) -> timedelta:
        return (span.end or until) - span.start

    if lost := next((span for span in spans if span.state == "lost"), None):
        return f"its disk was lost: {lost.detail}", lost
    refusals = [span for span in spans if span.state == "unschedulable"]
    if refusals and all(it.end for it in refusals) and sum(map(lasted, refusals), timedelta()) < _PASSING:
        # The scheduler often refuses a new Pod for a moment, as when it has yet to see its claim.
        spans = [span for span in spans if span.state != "unschedulable"]
        marks = [mark for mark in marks if mark.reason != "FailedScheduling"]
    troubles = (
        span
        for span in spans
        if span.state in ("unschedulable", "gated") or (span.state == "down" and span.detail not in _STARTING)
    )
    trouble = max(troubles, key=lasted, default=None)
    event = next((mark for mark in marks if mark.source == "event" and mark.reason not in _REMEDIES), None)
    if trouble and (event is None or 2 * lasted(trouble) >= until - start):
        lead = "its container waited" if trouble.state == "down" else trouble.state
        return ": ".join(filter(None, (lead, trouble.gist))), trouble
    going = next((span for span in spans if span.state == "deleting" and span.start <= start + _LEAD), None)
    if going and not any(mark.reason == "delete-claim" for mark in marks):
        return f"its claim was deleted: {going.detail}", going
    return (f"{event.reason}: {event.message}" if event else ""), None
