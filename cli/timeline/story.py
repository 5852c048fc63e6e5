"""An incident in sentences: what began it, what the controller did or why it held back, and how it ended."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct

from fleetlog.cli.timeline.words import between, clock, lasted, stamp
from fleetlog.cli.wording.decisions import rule_words
from fleetlog.projections.diagnosis.words import listed
from fleetlog.projections.timeline.changes import Trigger
from fleetlog.projections.timeline.chart import Mark
from fleetlog.projections.timeline.incidents import Incident
from fleetlog.projections.timeline.outages import UNEXPLAINED, Outage

_UNKNOWN = "Unknown. This file does not show what began it."
_LONGEST_RESTART_SECONDS = 120
_OF_THE_POD = ("crash", "out-of-memory", "readiness", "image", "configuration")
_DELETION = re.compile(r"(force-delete|delete|release) (\w+)/")
_NOUNS = {"PersistentVolumeClaim": "claim", "PersistentVolume": "kept disk"}
_REPORTED = {
    "MemberReplaced": "deleted Pod {} and its claim, for a fresh disk",
    "MemberRestored": "deleted Pod {} and its claim, to return it to its old disk",
    "MemberForceDeleted": "force-deleted Pod {}",
}
_DISKS = {"same-disk": ", on its own disk", "other-disk": ", on another disk"}


class Line(Struct, frozen=True):
    text: str
    position: int = 0  # Of the record behind it.
    is_decision: bool = False


class MemberStory(Struct, frozen=True):
    outage: Outage
    why: str  # Empty if the trigger says all that is known.
    done: list[Line]
    ended: str


class Story(Struct, frozen=True):
    incident: Incident
    title: str
    began: list[Line]
    members: list[MemberStory]  # The longest down comes first. Plain restarts are told in `course`.
    course: str  # Of a rollout or scaling.

    @property
    def gravity(self) -> tuple[bool, float]:
        """Whether a member is still down, and the longest time down."""
        outages = [member.outage for member in self.members]
        return any(it.end is None for it in outages), max((it.seconds for it in outages), default=0)


def story_of(incident: Incident) -> Story:
    restarts = [it for it in incident.outages if incident.workload and _is_a_restart(it)]
    troubles = sorted((it for it in incident.outages if it not in restarts), key=lambda it: -it.seconds)
    first = min((it.start for it in incident.outages), default=incident.start)
    began = [Line(trigger_sentence(it, first), it.position) for it in incident.triggers]
    return Story(
        incident,
        _title(incident, troubles),
        began or [Line(_UNKNOWN)],
        [
            MemberStory(it, _why(it), sorted(_done(it), key=lambda line: line.position), _ending(it))
            for it in troubles
        ],
        _course(incident, restarts) if incident.workload else "",
    )


def trigger_sentence(trigger: Trigger, day: datetime) -> str:
    """It has a date only if that is not `day`'s."""
    sentence = f"{'By' if trigger.late else 'At'} {_time(trigger.at, day)} {trigger.summary}."
    return f"{sentence} No change in the log explains that." if trigger.kind in _OF_THE_POD else sentence


def _time(time: datetime, day: datetime) -> str:
    return clock(time) if time.astimezone(UTC).date() == day.astimezone(UTC).date() else stamp(time)


def _is_a_restart(outage: Outage) -> bool:
    return (
        bool(outage.end)
        and outage.seconds < _LONGEST_RESTART_SECONDS
        and not (outage.cause or outage.steps or outage.diagnosed)
    )


def _title(incident: Incident, troubles: list[Outage]) -> str:
    if workload := incident.workload:
        return f"{incident.kind.title()} of {workload.namespace}/{workload.name}"
    return f"Outage of {listed(dict.fromkeys(f'{it.namespace}/{it.member}' for it in troubles), 3)}"


def _why(outage: Outage) -> str:
    trigger = outage.trigger
    return "" if trigger and (trigger.kind == "command" or outage.why in UNEXPLAINED) else outage.why


def _done(outage: Outage) -> Iterator[Line]:
    yield from _changes(outage, outage.stopped_by)
    for step in outage.steps:
        text = f"At {_time(step.at, outage.start)} {step.by or 'the controller'} {_deed(step, outage.member)}"
        yield Line(f"{text}{_rule(step)}.", step.position, step.source == "decision")
    if not outage.steps and outage.ending != "other-disk" and (held := outage.held):
        because = (
            held.because.get(outage.member)
            or (held.held_by and f"it was held by {held.held_by}")
            or held.message
        )
        if held.announces and not held.held_by:
            because = (
                "it was back before its replacement was due"
                if held.lapsed
                else "its replacement was not yet due"
            )
        yield Line(f"Nothing was replaced: {because}{_rule(held)}.", held.position, True)
    yield from _changes(outage, outage.follow_up)


def _changes(outage: Outage, change: Trigger | None) -> Iterator[Line]:
    if change and change.kind != "command":  # That is one of its steps.
        yield Line(trigger_sentence(change, outage.start), change.position)


def _deed(step: Mark, member: str) -> str:
    if step.source == "event":
        return _REPORTED[step.reason].format(member)
    done = step.outcome == "done"

    def worded(match: re.Match[str]) -> str:
        return f"{match[1]}{'d' if done else ''} {_NOUNS.get(match[2], match[2])} "

    deed = _DELETION.sub(worded, step.message)
    return deed if done else f"decided to {deed} ({step.outcome})"


def _rule(mark: Mark) -> str:
    return f" (rule: {words})" if (words := rule_words(mark.rule)) else ""


def _ending(outage: Outage) -> str:
    if outage.end is None:
        return f"{outage.member} was still down at the end."
    at = _time(outage.end, outage.start)
    if outage.ending == "removed":
        return f"At {at} {outage.member} was no longer wanted."
    restored = any(
        it.reason == "MemberRestored" or it.by == "fleetlog disks restore" for it in outage.steps[-1:]
    )
    disk = (
        ", on its old disk" if restored and outage.ending == "other-disk" else _DISKS.get(outage.ending, "")
    )
    return f"At {at} {outage.member} was Ready{disk}."


def _course(incident: Incident, restarts: list[Outage]) -> str:
    if incident.end is None:
        ending = "It had not finished by the end."
    elif incident.overtaken:
        ending = f"At {_time(incident.end, incident.start)} another change overtook it."
    else:
        took = between(incident.start, incident.end)
        ending = f"It finished at {_time(incident.end, incident.start)}, after {took}."
    if incident.waited_for:
        ending = f"It had to wait for {listed(incident.waited_for)}, already down. {ending}"
    if not restarts:
        return ending
    names = list(dict.fromkeys(it.member for it in restarts))
    longest = lasted(max(restarts, key=lambda it: it.seconds))
    verb = "restarted" if incident.kind == "rollout" else "came or went"
    return f"{listed(names)} {verb} ({'longest ' * (len(restarts) > 1)}time down: {longest}). {ending}"
