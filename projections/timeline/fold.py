"""Each member's history: spans of health, schedule and disk, marked with Events and decisions.

Members are found from their Pods' owners and are kept by name, so one outlives its Pods and disks.
Times are those at which the log saw a change.

A fleet's histories rest only on its own objects, Events, decisions and outcomes, on the Nodes and volumes
that it uses, and on the records about runs and feeds. Fed those alone, `Timeline` gives the same histories.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog import records
from fleetlog.eventlog.objects import Event, PersistentVolume, PersistentVolumeClaim, Pod, Ref, StatefulSet
from fleetlog.eventlog.objects.meta import version
from fleetlog.eventlog.records import Checkpoint, Deleted, Entry, Listed, Observed, Started
from fleetlog.projections.cluster import Known, has_handoff_mark
from fleetlog.projections.diagnosis.owners import revision_of
from fleetlog.projections.feeds import Feeds
from fleetlog.projections.lookup import ReadMentioning
from fleetlog.projections.members.clocks import TOLERATED_SKEW
from fleetlog.projections.members.disk import Disk
from fleetlog.projections.members.member import Member, lone_member, member_of
from fleetlog.projections.members.owned import absent_siblings, workload_of
from fleetlog.projections.state import State
from fleetlog.projections.timeline.changes import FOLLOWED_KINDS, Changes, found_by_a_list, version_of
from fleetlog.projections.timeline.chart import Chart, Gap, MemberHistory, Span, Track, in_order
from fleetlog.projections.timeline.marks import CLAIM, POD, Marks, note_lapses
from fleetlog.projections.timeline.onlooker import Onlooker, ref_in
from fleetlog.projections.timeline.symptoms import Symptom, may_be_outdated, symptom_of

_ORDINAL = re.compile("[0-9]{1,10}")
_FEED_RECORDS = (records.Started, records.Interrupted, records.Alive, Listed, Checkpoint)


class TrackState(Struct, frozen=True):
    """One track of a member, now."""

    track: Track
    subject: str
    uid: str
    state: str
    detail: str = ""
    node: str = ""
    zone: str = ""
    # The zone comes from a Node or a volume, which may be seen later than the change and go earlier.
    borrowed: Literal["no", "found", "missing"] = "no"

    def span(self, start: datetime, position: int) -> Span:
        what = self.track, self.subject, self.uid, self.state
        return Span(*what, start, None, self.detail, position, self.node, self.zone)


class _Row(Struct):
    history: MemberHistory
    claims: tuple[str, ...] = ()
    open: dict[tuple[Track, str], Span] = {}
    version: int = 0  # The highest that its Pods have had.


class Timeline:
    """A fold. It can be asked for its chart at any point, and then be fed more."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.state = Onlooker(left_out=self._note_stored_event)
        self.changes = Changes()
        self.symptoms: dict[tuple[str, int], Symptom] = {}  # By the UID and position of a span of health.
        self.volumes: dict[str, str] = {}  # Their names, by the UID of a member's claim.
        self.revisions: dict[str, str | None] = {}  # By the UID of a member's Pod.
        self.handed_off: set[str] = set()  # The UIDs of Pods that fleetlog marked and then deleted.
        self._rows: dict[Ref, _Row] = {}
        self._dependants: defaultdict[Ref, dict[Ref, _Row]] = defaultdict(dict)  # Of claims and workloads.
        self._marks = Marks()
        self._gaps = Gaps()
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        previous, record = self.state.at, entry.record
        self._fold(entry)
        if type(record) is Observed:  # Nearly all are one of these two, and a `match` costs far more.
            self._observed(entry, record)
        elif type(record) is Deleted:
            self._changed(record.ref, entry)
        else:
            self._other(entry, previous)

    def _observed(self, entry: Entry, observed: Observed) -> None:
        seen = observed.object
        if type(seen) is Event:
            news = observed.source in ("watch", "write")
            self._marks.event(seen, entry.position, entry.at if news else seen.last_seen or entry.at)
        elif type(seen) is PersistentVolume and (claim := seen.spec.claim_ref):
            self._changed(Ref(CLAIM, claim.namespace, claim.name), entry)
        else:
            # Even if a read has overtaken this record, as the marks are soon taken off.
            if type(seen) is Pod and seen.metadata.deleting and has_handoff_mark(seen):
                self.handed_off.add(seen.metadata.uid)
            self._changed(seen.ref, entry)

    def _other(self, entry: Entry, previous: datetime | None) -> None:
        if isinstance(entry.record, _FEED_RECORDS):
            self._gaps.follow(self.state.feeds, entry, previous)
        match entry.record:
            case Listed(kind="Node" | "PersistentVolumeClaim"):
                self._enrol_absent()
                for row in self._rows.values():
                    self._read(row, entry)
            case Listed(kind="Pod"):
                for row in self._enrol_absent():
                    self._read(row, entry)
            case records.Decided() as decided:
                self._marks.decision(decided, entry, self.state)
                self.changes.decision(decided)
            case records.Acted() as acted:
                self._marks.outcome(acted)
            case Checkpoint() if previous is None:
                self._begin_from_checkpoint(entry)
        if isinstance(entry.record, Listed | Checkpoint):
            self._gaps.follow_scope(self.state.feeds, entry, {pod.namespace for pod in self._rows})

    def histories(self) -> list[MemberHistory]:
        for pod, row in self._rows.items():
            row.history.marks = self._marks.of_member(pod.namespace, pod.name, row.claims)
            note_lapses(row.history)
        return in_order([row.history for row in self._rows.values()])

    def claims(self, member: MemberHistory) -> tuple[str, ...]:
        return self._rows[Ref(POD, member.namespace, member.name)].claims

    def chart(self, start: datetime, end: datetime) -> Chart:
        return Chart(start, end, self.histories(), in_order(self._marks.of_fleets()), self._gaps.found)

    def _fold(self, entry: Entry) -> None:
        if (ref := ref_in(entry.record, FOLLOWED_KINDS)) is None:
            self.state.apply(entry)
            return
        before = self.state.cluster.known(ref)
        self.state.apply(entry)
        heard = self.state.feeds[ref.kind].heard_at
        if (after := self.state.cluster.known(ref)) is not before:
            self.changes.follow(
                entry, ref, before.object if before else None, after.object if after else None, heard
            )

    def _note_stored_event(self, known: Known) -> None:
        if self.state.at is None and isinstance(known.object, Event):  # Only the first checkpoint's are news.
            self._marks.event(known.object, known.position, known.object.last_seen or known.at)

    def _begin_from_checkpoint(self, entry: Entry) -> None:
        for known in self.state.cluster.contents()[0]:
            if isinstance(known.object, Pod):
                self._changed(known.object.ref, entry)
        for row in (*self._enrol_absent(), *self._enrol_uncreated()):
            self._read(row, entry)

    def _changed(self, ref: Ref, entry: Entry) -> None:
        if ref.kind == POD:
            pod = self.state.cluster.get(Pod, ref.namespace, ref.name)
            if pod and (workload := workload_of(pod)):
                self._enrol(ref, workload, pod.claim_names)
            if row := self._rows.get(ref):
                self._read(row, entry)
        elif ref in self._dependants:
            for row in self._dependants[ref].values():
                self._read(row, entry)

    def _enrol(self, ref: Ref, workload: Ref, claims: Iterable[str]) -> _Row:
        history = MemberHistory(ref.namespace, workload.name, ref.name, kind=workload.kind)
        row = self._rows.setdefault(ref, _Row(history))
        row.claims = tuple(dict.fromkeys((*row.claims, *claims)))
        self._dependants[workload][ref] = row
        for claim in row.claims:
            self._dependants[Ref(CLAIM, ref.namespace, claim)][ref] = row
        return row

    def _enrol_absent(self) -> list[_Row]:
        """An operator's members that have had no Pod since the log began."""
        cluster = self.state.cluster
        others = (ref for ref, row in self._rows.items() if row.history.kind != "StatefulSet")
        pods = filter(None, (cluster.get(Pod, ref.namespace, ref.name) for ref in others))
        models = {workload: pod for pod in pods if (workload := workload_of(pod))}
        return [
            self._enrol(Ref(POD, workload.namespace, name), workload, claims)
            for workload, pod in (models.items() if self.state.feeds[POD].listed else ())
            for name, claims in absent_siblings(pod, cluster).items()
        ]

    def _enrol_uncreated(self) -> list[_Row]:
        """A StatefulSet's members that have a claim but no Pod, as when a quota refuses it."""
        cluster, found = self.state.cluster, []
        ordinals = defaultdict(list)  # By namespace, and a claim's name without its ordinal.
        for claim in cluster.refs(CLAIM):
            stem, _, ordinal = claim.name.rpartition("-")
            ordinals[claim.namespace, stem].append(ordinal)
        for workload in cluster.all(StatefulSet):
            namespace, name = workload.metadata.namespace, workload.metadata.name
            stems = [f"{it.metadata.name}-{name}" for it in workload.spec.volume_claim_templates]
            for ordinal in (it for stem in stems for it in ordinals[namespace, stem]):
                pod = Ref(POD, namespace, f"{name}-{ordinal}")
                if pod not in self._rows and _has_ordinal(workload, ordinal):
                    found.append(self._enrol(pod, workload.ref, (f"{stem}-{ordinal}" for stem in stems)))
        return found

    def _read(self, row: _Row, entry: Entry) -> None:
        state, history = self.state, row.history
        member = member_now(state, history, row.claims, entry.at)
        since = None if member.health.ready else member.health.since
        if not history.spans and since and entry.at - since > TOLERATED_SKEW:
            history.down_since = since
        for now in track_states(member):
            if now.state == "missing" and not self._wanted(row):
                now = TrackState(
                    "health", member.name, "", "removed", f"its {history.kind} no longer wants it"
                )
            # Until claims are listed, one that has not been seen is unknown rather than absent.
            unseen = now.track == "disk" and not now.uid and not state.feeds[CLAIM].listed
            if not unseen or ("disk", now.subject) in row.open:
                _extend(row, now, entry)
        if not member.health.ready and (span := row.open["health", member.name]).position == entry.position:
            self.symptoms[span.uid, entry.position] = self._symptom(member.pod, row, entry)
        if member.pod:
            row.version = max(row.version, version(member.pod.metadata.resource_version))
            self.revisions[member.pod.metadata.uid] = revision_of(member.pod)
        self.volumes.update((it.claim.metadata.uid, it.volume_name) for it in member.disks if it.claim)

    def _symptom(self, pod: Pod | None, row: _Row, entry: Entry) -> Symptom:
        feeds, history, listed = self.state.feeds, row.history, found_by_a_list(entry)
        workload = self.state.cluster.get(StatefulSet, history.namespace, history.workload)
        outdated = bool(pod and workload and may_be_outdated(pod, workload, feeds["StatefulSet"]))
        latest = self.state.cluster.latest(Ref(POD, history.namespace, history.name))[0]
        return replace(
            symptom_of(pod, listed=listed) if pod else Symptom(),
            outdated=outdated,
            listed=listed,
            version=version_of(entry),
            rewound=0 < latest < row.version,
            delayed=listed or bool(feeds[POD].broken_by),
        )

    def _wanted(self, row: _Row) -> bool:
        history = row.history
        if history.kind != "StatefulSet":  # An operator is taken to want a member while its claim stays.
            claims = (
                self.state.cluster.get(PersistentVolumeClaim, history.namespace, it) for it in row.claims
            )
            return not self.state.feeds[CLAIM].listed or any(it and not it.metadata.deleting for it in claims)
        workload = self.state.cluster.get(StatefulSet, history.namespace, history.workload)
        if workload is None:
            return not self.state.feeds["StatefulSet"].listed
        ordinal = history.name.rpartition("-")[2]
        return not _ORDINAL.fullmatch(ordinal) or _has_ordinal(workload, ordinal)


def _has_ordinal(workload: StatefulSet, ordinal: str) -> bool:
    spec = workload.spec
    return bool(_ORDINAL.fullmatch(ordinal)) and 0 <= int(ordinal) - spec.ordinals.start < spec.replicas


def member_now(state: State, history: MemberHistory, claims: Iterable[str], now: datetime) -> Member:
    pod = state.cluster.get(Pod, history.namespace, history.name)
    if pod and pod.metadata.uid not in state.clocks.pods:  # An operator's, or one that was orphaned.
        return lone_member(state, pod, now, claims)
    return member_of(state, history.namespace, history.name, pod, claims)


def timeline_about(read: ReadMentioning, namespace: str | None, name: str | None) -> Timeline:
    """Good for those members alone. It reads only the records that mention them or their claims."""
    words = set() if name is None else {_stem(name)}
    timeline = Timeline(read(words))
    while words:
        members = [member for member in timeline.histories() if member.matches(namespace, name)]
        needed = {it for member in members for it in (_stem(member.name), *timeline.claims(member))}
        more = {it for it in needed if not any(word in it for word in words)}
        if members and not more:
            break
        words = words | more if members else set()  # With no match, every name is needed for the error.
        timeline = Timeline(read(words))
    return timeline


def _stem(name: str) -> str:
    """`web` for `web`, `web-2` and `shop/web-2`."""
    return re.sub(r"-\d+$", "", name.rpartition("/")[2])


def _extend(row: _Row, now: TrackState, entry: Entry) -> None:
    key = now.track, now.subject
    if span := row.open.get(key):
        if (span.uid, span.state) == (now.uid, now.state):
            span.node, span.zone = now.node or span.node, now.zone or span.zone
            if now.borrowed == "found":
                span.detail = now.detail
            if now.borrowed != "no" or span.detail == now.detail:
                return
        span.end = entry.at
    row.open[key] = now.span(entry.at, entry.position)
    row.history.spans.append(row.open[key])


def track_states(member: Member) -> list[TrackState]:
    """Health, schedule, then each disk."""
    name, health, schedule = member.name, member.health, member.schedule
    uid = member.pod.metadata.uid if member.pod else ""
    if schedule.node:
        detail = f"node {schedule.node}" + (f" in zone {schedule.zone}" if schedule.zone else "")
        borrowed: Literal["found", "missing"] = "found" if schedule.zone else "missing"
        placed = TrackState(
            "schedule", name, uid, "scheduled", detail, schedule.node, schedule.zone, borrowed
        )
    else:
        placed = TrackState("schedule", name, uid, schedule.state, schedule.refusal)
    up = TrackState(
        "health", name, uid, health.state, ", ".join(health.waiting), schedule.node, schedule.zone
    )
    return [up, placed, *map(_disk, member.disks)]


def _disk(disk: Disk) -> TrackState:
    uid = disk.claim.metadata.uid if disk.claim else ""
    if disk.volume is None or disk.state == "pending":
        return TrackState("disk", disk.name, uid, disk.state, disk.name)
    borrowed: Literal["found", "missing"] = "found" if disk.volume_object else "missing"
    detail = f"{disk.name}, {disk.volume}"
    return TrackState("disk", disk.name, uid, disk.state, detail, "", disk.volume.zone, borrowed)


_TRACKS: dict[str, tuple[Track, ...]] = {"Pod": ("health", "schedule"), "PersistentVolumeClaim": ("disk",)}


class Gaps:
    """When the log was not looking: between runs, while a feed was broken, and outside a run's namespaces."""

    def __init__(self) -> None:
        self.found: list[Gap] = []
        self._open: dict[tuple[str, str], Gap] = {}  # By kind and namespace, which is empty for all.

    def follow(self, feeds: Feeds, entry: Entry, previous: datetime | None) -> None:
        """`feeds` has folded the entry; `previous` is the time of the one before it."""
        for kind, tracks in _TRACKS.items():
            feed = feeds[kind]
            if feed.broken_by or (feed.heard_at and not feed.listed):
                start = (previous if isinstance(entry.record, Started) else feed.heard_at) or entry.at
                cause = f"{kind} feed {feed.broken_by}" if feed.broken_by else "between runs"
                self._begin(kind, Gap(tracks, min(start, entry.at), None, cause, entry.position))
            else:
                self._end(kind, "", entry.at)

    def follow_scope(self, feeds: Feeds, entry: Entry, namespaces: Collection[str]) -> None:
        """A run says with its lists which namespaces it watches."""
        for kind, tracks in _TRACKS.items():
            for namespace in sorted(namespaces) if feeds[kind].listed else ():
                if feeds[kind].covers(namespace):
                    self._end(kind, namespace, entry.at)
                else:
                    cause = f"namespace {namespace} is not watched"
                    self._begin(kind, Gap(tracks, entry.at, None, cause, entry.position, namespace))

    def _begin(self, kind: str, gap: Gap) -> None:
        if (kind, gap.namespace) not in self._open:
            self._open[kind, gap.namespace] = gap
            self.found.append(gap)

    def _end(self, kind: str, namespace: str, at: datetime) -> None:
        if gap := self._open.pop((kind, namespace), None):
            gap.end = at
