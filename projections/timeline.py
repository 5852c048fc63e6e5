"""Each member's history: spans of health, schedule and disk, marked with Events and decisions.

Members are found from their Pods' owners and are kept by name, so one outlives its Pods and disks.
Times are those at which the log saw a change.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

from fleetlog.eventlog.actions import Confirm, Delete
from fleetlog.eventlog.objects import Event, PersistentVolume, PersistentVolumeClaim, Pod, Ref
from fleetlog.eventlog.records import Checkpoint, Decided, Deleted, Entry, Listed, Observed
from fleetlog.projections.disk import Disk
from fleetlog.projections.members import Member, member_of
from fleetlog.projections.state import State

Track = Literal["health", "schedule", "disk"]

_POD, _CLAIM = Pod.__name__, PersistentVolumeClaim.__name__


class Span(Struct):
    track: Track
    subject: str  # The Pod's or the claim's name. A member may have several claims.
    uid: str  # Its generation; empty while there is none.
    state: str
    start: datetime
    end: datetime | None  # None if it still held at the last record.
    detail: str
    position: int


class Mark(Struct, frozen=True):
    source: Literal["event", "decision"]
    at: datetime
    reason: str  # A decision's intent.
    message: str
    position: int


class History(Struct):
    namespace: str
    workload: str
    name: str
    spans: list[Span] = []
    marks: list[Mark] = []


class _Reading(Struct, frozen=True):
    """One track of a member, now."""

    track: Track
    subject: str
    uid: str
    state: str
    detail: str = ""
    # The detail comes from a Node or a volume, which may be seen later than the change and go earlier.
    borrowed: Literal["no", "found", "missing"] = "no"


class _Row(Struct):
    history: History
    claims: tuple[str, ...] = ()
    open: dict[tuple[Track, str], Span] = {}


def histories(entries: Iterable[Entry]) -> list[History]:
    timeline = _Timeline()
    for entry in entries:
        timeline.apply(entry)
    return timeline.histories()


class _Timeline:
    def __init__(self) -> None:
        self._state = State()
        self._rows: dict[Ref, _Row] = {}
        self._claim_users: defaultdict[Ref, dict[Ref, _Row]] = defaultdict(dict)
        # By Pod or claim, not by row: an Event may be listed before its Pod.
        self._marks: defaultdict[Ref, list[Mark]] = defaultdict(list)
        self._event_messages: dict[str, str] = {}
        self._last_decisions: dict[Ref, tuple[str, str]] = {}

    def apply(self, entry: Entry) -> None:
        first = self._state.position == 0
        self._state.apply(entry)
        match entry.record:
            case Observed(object=Event() as event, source=source):
                self._mark_event(event, entry.position, entry.at, news=source in ("watch", "write"))
            case Observed(object=PersistentVolume(spec=spec)) if spec.claim_ref:
                self._changed(Ref(_CLAIM, spec.claim_ref.namespace, spec.claim_ref.name), entry)
            case Observed(object=seen):
                self._changed(seen.ref, entry)
            case Deleted(ref=ref):
                self._changed(ref, entry)
            case Listed(kind="Node" | "PersistentVolumeClaim"):
                for row in self._rows.values():
                    self._read(row, entry)
            case Decided() as decided:
                self._mark_decision(decided, entry)
            case Checkpoint() if first:
                self._begin_from_checkpoint(entry)

    def histories(self) -> list[History]:
        for pod, row in self._rows.items():
            claims = {span.subject for span in row.history.spans if span.track == "disk"}
            refs = (pod, *(Ref(_CLAIM, pod.namespace, claim) for claim in sorted(claims)))
            row.history.marks = sorted(
                (mark for ref in refs for mark in self._marks[ref]), key=lambda mark: mark.position
            )
        return sorted(
            (row.history for row in self._rows.values()),
            key=lambda history: (history.namespace, history.workload, len(history.name), history.name),
        )

    def _begin_from_checkpoint(self, entry: Entry) -> None:
        for known in self._state.cluster.contents()[0]:
            if isinstance(known.object, Event):
                self._mark_event(known.object, known.position, known.at, news=False)
            elif isinstance(known.object, Pod):
                self._changed(known.object.ref, entry)

    def _changed(self, ref: Ref, entry: Entry) -> None:
        if ref.kind == _POD:
            self._enrol(ref)
            if row := self._rows.get(ref):
                self._read(row, entry)
        elif ref in self._claim_users:
            for row in self._claim_users[ref].values():
                self._read(row, entry)

    def _enrol(self, ref: Ref) -> None:
        pod = self._state.cluster.get(Pod, ref.namespace, ref.name)
        owner = pod.metadata.controller if pod else None
        if pod is None or owner is None or owner.kind != "StatefulSet":
            return
        row = self._rows.setdefault(ref, _Row(History(ref.namespace, owner.name, ref.name)))
        sources = (volume.persistent_volume_claim for volume in pod.spec.volumes)
        row.claims = tuple(dict.fromkeys((*row.claims, *(source.claim_name for source in sources if source))))
        for claim in row.claims:
            self._claim_users[Ref(_CLAIM, ref.namespace, claim)][ref] = row

    def _read(self, row: _Row, entry: Entry) -> None:
        state, history = self._state, row.history
        pod = state.cluster.get(Pod, history.namespace, history.name)
        member = member_of(state, history.namespace, history.name, pod, row.claims)
        # Until claims are listed, one that has not been seen is unknown rather than absent.
        disks = (
            disk
            for disk in member.disks
            if disk.claim or state.feeds[_CLAIM].listed or ("disk", disk.name) in row.open
        )
        for reading in (_health(member), _schedule(member), *map(_disk, disks)):
            _extend(row, reading, entry)

    def _mark_event(self, event: Event, position: int, seen_at: datetime, *, news: bool) -> None:
        if self._event_messages.get(event.metadata.uid) == event.message:
            return  # Only its count has gone up.
        self._event_messages[event.metadata.uid] = event.message
        about = event.involved_object
        at = seen_at if news else event.last_seen or seen_at
        mark = Mark("event", at, event.reason, event.message, position)
        if about.kind in (_POD, _CLAIM):
            self._marks[Ref(about.kind, about.namespace, about.name)].append(mark)
        elif about.kind in ("StatefulSet", "CelldFleet"):
            for name in dict.fromkeys(_members_named(about.name, event.message)):
                self._marks[Ref(_POD, about.namespace, name)].append(mark)

    def _mark_decision(self, decided: Decided, entry: Entry) -> None:
        namespace, _, fleet = decided.fleet.rpartition("/")
        targets = (action.target.name for action in decided.actions)
        about = " ".join((decided.facts.get("member", ""), decided.message, *targets))
        mark = Mark("decision", entry.at, decided.intent, _gist(decided), entry.position)
        deletes = any(isinstance(action, Delete) for action in decided.actions)
        for name in dict.fromkeys(_members_named(fleet, about)):
            pod = Ref(_POD, namespace, name)
            if deletes or self._last_decisions.get(pod) != (mark.reason, mark.message):
                self._marks[pod].append(mark)
                self._last_decisions[pod] = mark.reason, mark.message


def _gist(decided: Decided) -> str:
    """The rule, then what is deleted; or else the status that it leaves."""
    deletions = [
        f"{'force-' if action.force else ''}delete {action.target}"
        for action in decided.actions
        if isinstance(action, Delete)
    ]
    re_reads = any(isinstance(action, Confirm) for action in decided.actions)
    what = ", ".join(deletions) or ("re-read the cluster first" if re_reads else decided.message)
    return ": ".join(filter(None, (decided.rule, what)))


def _members_named(workload: str, text: str) -> Iterator[str]:
    """`web-2`, for each mention of that Pod or of its claim `data-web-2`."""
    for found in re.finditer(rf"\b{re.escape(workload)}-\d+\b", text):
        yield found[0]


def _extend(row: _Row, reading: _Reading, entry: Entry) -> None:
    key = reading.track, reading.subject
    if span := row.open.get(key):
        if (span.uid, span.state) == (reading.uid, reading.state):
            if reading.borrowed == "found":
                span.detail = reading.detail
            if reading.borrowed != "no" or span.detail == reading.detail:
                return
        span.end = entry.at
    row.open[key] = Span(*key, reading.uid, reading.state, entry.at, None, reading.detail, entry.position)
    row.history.spans.append(row.open[key])


def _health(member: Member) -> _Reading:
    uid = member.pod.metadata.uid if member.pod else ""
    return _Reading("health", member.name, uid, member.health.state, ", ".join(member.health.waiting))


def _schedule(member: Member) -> _Reading:
    uid, schedule = member.pod.metadata.uid if member.pod else "", member.schedule
    if not schedule.node:
        return _Reading("schedule", member.name, uid, schedule.state, schedule.refusal)
    if not schedule.zone:
        return _Reading("schedule", member.name, uid, schedule.state, f"node {schedule.node}", "missing")
    detail = f"node {schedule.node} in zone {schedule.zone}"
    return _Reading("schedule", member.name, uid, schedule.state, detail, "found")


def _disk(disk: Disk) -> _Reading:
    uid = disk.claim.metadata.uid if disk.claim else ""
    if disk.volume is None or disk.state == "pending":
        return _Reading("disk", disk.name, uid, disk.state, disk.name)
    detail = f"{disk.name}, {disk.volume}"
    return _Reading("disk", disk.name, uid, disk.state, detail, "found" if disk.volume_object else "missing")
