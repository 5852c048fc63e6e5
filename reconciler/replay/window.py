"""A part of a log that stands alone: it replays identically, and its records keep their positions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.recording import Row
from fleetlog.eventlog.objects import (
    CelldFleet,
    CelldStorageReservation,
    Event,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    Ref,
    ServiceAccount,
    StatefulSet,
    names,
)
from fleetlog.eventlog.objects.healing import Replacement, Ruling, published_on
from fleetlog.eventlog.objects.kept import note_on
from fleetlog.eventlog.objects.meta import Annotations, Metadata, condition
from fleetlog.eventlog.objects.pod import PodStatus
from fleetlog.eventlog.records import (
    Acted,
    Alive,
    Checkpoint,
    Confirmed,
    Decided,
    Deleted,
    Entry,
    Observed,
    Record,
    Sampled,
    subject_ref,
)
from fleetlog.eventlog.records.verdicts import Verdict
from fleetlog.projections.cluster import Cluster, has_handoff_mark
from fleetlog.projections.lookup import state_after, unknown_name
from fleetlog.projections.members.owned import workload_of
from fleetlog.projections.state import State
from fleetlog.reconciler.rules.rulebook import Rule
from fleetlog.reconciler.subjects.celld.render.reservation import reservation_name


class Selection(Struct):
    namespace: str
    fleet: str = ""  # A fleet's or a StatefulSet's name. Empty is the whole namespace.
    reservations: set[str] = set()
    labelled: set[Ref] = set()  # Whatever ever carried the fleet's label, or was an operator's member.
    volumes: set[str] = set()  # Whichever were ever kept for it.
    others: list["Selection"] = []  # Workloads that it had to wait for, without which it would not replay.

    def __str__(self) -> str:
        own = f"{self.namespace}/{self.fleet}" if self.fleet else f"namespace {self.namespace}"
        return (
            f"{own} (with {', '.join(map(str, self.others))}, whose trouble held it up)"
            if self.others
            else own
        )

    def has_subject(self, key: str) -> bool:
        ref = subject_ref(key)
        if ref.kind == PersistentVolume.__name__:
            return ref.name in self.volumes
        return any(
            ref.namespace == it.namespace and it.fleet in ("", ref.name) for it in (self, *self.others)
        )

    def has(self, ref: Ref) -> bool:
        if ref.kind == PersistentVolume.__name__:
            return ref.name in self.volumes
        if self.others and any(other.has(ref) for other in self.others):
            return True
        if ref.namespace != self.namespace:
            return False
        if not self.fleet or ref in self.labelled or ref.kind == ServiceAccount.__name__:
            return True
        if self.fleet not in ref.name:  # Most are not, and this is far cheaper than the pattern.
            return False
        # By name too, because a stranger that holds one of the fleet's names sways its decisions.
        pattern = {"Pod": r"{}-[^-]+", "PersistentVolumeClaim": r".+-{}-[^-]+", "Service": "{}(-peers)?"}
        return bool(re.fullmatch(pattern.get(ref.kind, "{}").format(re.escape(self.fleet)), ref.name))

    def kept(self, found: Object) -> Object | None:
        """The object, its footprint, or nothing."""
        match found:
            case Event(involved_object=about):
                return found if self.has(Ref(about.kind, about.namespace, about.name)) else None
            case CelldStorageReservation():
                return found if found.metadata.name in self.reservations else None
            case PersistentVolume() if found.metadata.annotations.kept and not self.has(found.ref):
                return replace(found, metadata=_without_note(found.metadata))
            case _ if not found.metadata.namespace or self.has(found.ref):
                return found
            case Pod() if found.spec.node_name or found.status.nominated_node_name:
                return _footprint(found)
            case PersistentVolumeClaim():  # It counts towards a node's volume limit.
                return replace(found, metadata=replace(_anonymous(found.metadata), labels={}))
        return None


def select(entries: Iterable[Entry], namespace: str | None, fleet: str | None) -> Selection:
    """Look up a namespace, or a fleet or StatefulSet given as NAME or NAMESPACE/NAME."""
    return Names(entries).select(namespace, fleet)


class Names:
    """What the entries offer to select from."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._namespaces: set[str] = set()
        self._workloads: set[str] = set()
        self._fleets: set[tuple[str, str, str]] = set()  # Key, UID and bucket.
        self._labelled: set[tuple[str, Ref]] = set()
        self._owned: set[tuple[str, Ref]] = set()  # An operator's Pods and claims, with their owner.
        self._kept: set[tuple[str, str]] = set()  # Volume and workload.
        self._troubled: set[str] = set()  # Workloads that can hold up a StatefulSet's healing,
        self._held_up: set[str] = set()  # and StatefulSets that were held up.
        for entry in entries:
            if isinstance(entry.record, Decided):
                self._note_decision(entry.record)
            for found in objects_in(entry):
                self._note(found)

    def _note_decision(self, decided: Decided) -> None:
        if decided.intent == "replace":
            self._troubled.add(_workload_key(decided.subject))
        if _waits_for_others(decided.replacement, decided.verdicts or ()):
            self._held_up.add(_workload_key(decided.subject))

    def _note(self, found: Object) -> None:
        metadata = found.metadata
        self._namespaces.add(metadata.namespace)
        key = f"{metadata.namespace}/{metadata.name}"
        if metadata.fleet_uid:
            self._labelled.add((metadata.fleet_uid, found.ref))
        if isinstance(found, CelldFleet):
            self._fleets.add((key, metadata.uid, str(found.spec_field("storage", "bucket"))))
        if isinstance(found, CelldFleet | StatefulSet):
            self._workloads.add(key)
        elif metadata.controller and metadata.controller.kind == "StatefulSet":
            self._workloads.add(owner := f"{metadata.namespace}/{metadata.controller.name}")
            if isinstance(found, Pod) and (has_handoff_mark(found) or _is_unschedulable(found)):
                self._troubled.add(owner)
        elif isinstance(found, Pod) and (workload := workload_of(found)):
            self._workloads.add(owner := f"{workload.namespace}/{workload.name}")
            claims = (Ref("PersistentVolumeClaim", workload.namespace, it) for it in found.claim_names)
            self._owned.update((owner, ref) for ref in (found.ref, *claims))
        elif isinstance(found, PersistentVolumeClaim) and metadata.controller:
            self._owned.add((f"{metadata.namespace}/{metadata.controller.name}", found.ref))
        if isinstance(found, StatefulSet):
            published = published_on(found)
            if _waits_for_others(published.replacement, published.healing):
                self._held_up.add(key)
        if isinstance(found, PersistentVolume) and (note := note_on(found)):
            owner = f"{note.owner.namespace}/{names.workload_name(note.member)}"
            self._kept.add((metadata.name, owner))
            self._workloads.add(owner)
            self._namespaces.add(note.owner.namespace)

    def select_subject(self, key: str) -> Selection:
        """For a kept volume, the workload that it was kept for."""
        ref = subject_ref(key)
        owners = (owner for volume, owner in self._kept if volume == ref.name and not ref.namespace)
        return self.select(None, min(owners, default=_workload_key(key)))

    def select(self, namespace: str | None, fleet: str | None) -> Selection:
        if fleet is None:
            known = self._namespaces
            selection = Selection(_one("namespace", namespace, known & {namespace}, known - {""}))
        else:
            offered = {key for key in self._workloads if namespace in (None, key.partition("/")[0])}
            matches = {key for key in offered if fleet in (key, key.partition("/")[2])}
            namespace, _, name = _one("fleet or StatefulSet", fleet, matches, offered).partition("/")
            selection = Selection(namespace, name)
        if any(map(selection.has_subject, self._held_up)):
            others = sorted(key for key in self._troubled if not selection.has_subject(key))
            selection.others = [
                self._filled(Selection(key.partition("/")[0], key.partition("/")[2])) for key in others
            ]
        return self._filled(selection)

    def _filled(self, selection: Selection) -> Selection:
        ours = {(uid, bucket) for key, uid, bucket in self._fleets if selection.has_subject(key)}
        uids = {uid for uid, _ in ours}
        selection.reservations = {reservation_name(bucket) for _, bucket in ours}
        selection.labelled = {ref for uid, ref in self._labelled if uid in uids}
        selection.labelled |= {ref for owner, ref in self._owned if selection.has_subject(owner)}
        selection.volumes = {volume for volume, owner in self._kept if selection.has_subject(owner)}
        return selection


def _workload_key(subject: str) -> str:
    ref = subject_ref(subject)
    return f"{ref.namespace}/{ref.name}"


def _waits_for_others(announced: Replacement | None, verdicts: Iterable[Verdict | Ruling]) -> bool:
    in_turn = announced is not None and announced.held_by == "another-handoff"
    return in_turn or any(verdict.rule == Rule.MANY_STRANDED for verdict in verdicts)


def _is_unschedulable(pod: Pod) -> bool:
    scheduled = condition(pod.status.conditions, "PodScheduled")
    return bool(pod.claim_names and scheduled and not scheduled.true)


def objects_in(entry: Entry) -> Iterator[Object]:
    if isinstance(entry.record, Observed):
        yield entry.record.object
    elif isinstance(entry.record, Checkpoint):
        yield from (known.object for known in state_after([entry]).cluster.contents()[0])


def _one(noun: str, given: str | None, matches: set[str], offered: set[str]) -> str:
    if len(matches) == 1:
        return min(matches)
    if matches:
        raise FleetlogError(f"{given} is ambiguous.", f"Choose one of {', '.join(sorted(matches))}.")
    raise unknown_name(
        f"The file has no {noun} named {given}.", given or "", sorted(offered), "Export it whole."
    )


def _footprint(pod: Pod) -> Pod:
    """The room that a Pod takes and what it attracts or repels, but not what it runs or how it fares."""
    spec = replace(
        pod.spec,
        containers=tuple(replace(container, image="") for container in pod.spec.containers),
        init_containers=tuple(replace(container, image="") for container in pod.spec.init_containers),
    )
    # Without its statuses, a Pending Pod could not be explained.
    phase = "" if pod.status.phase == "Pending" else pod.status.phase
    status = PodStatus(phase, nominated_node_name=pod.status.nominated_node_name)
    return Pod(_anonymous(pod.metadata), spec, status)


def _anonymous(metadata: Metadata) -> Metadata:
    """Without an owner or a handoff mark, it is no one's member and prompts no decision."""
    marks = names.FLEET_MARKS.label, names.OWN_MARKS.label
    labels = {key: value for key, value in metadata.labels.items() if key not in marks}
    return replace(metadata, labels=labels, annotations=Annotations(), owner_references=(), finalizers=())


_NOTHING = Selection("/")  # No namespace has this name.


def window(
    entries: Iterable[Entry],
    since: datetime | None = None,
    until: datetime | None = None,
    selection: Selection | None = None,
) -> Iterator[Entry]:
    """The entries between two times, inclusive, after a checkpoint of all that came earlier.

    `entries` must begin where the log does, or at a checkpoint. No cut parts a tick from its decisions.
    """
    entries = _without_later_checkpoints(entries)
    if selection:
        entries = _narrowed(entries, selection)
    if until:
        entries = _up_to(entries, until)
    return _from(entries, since) if since else entries


def narrowed_for_each(entries: Iterable[Entry], selections: Sequence[Selection]) -> Iterator[Row]:
    """A window as several selections see it, in one pass. All but an object's owners see the same of it."""
    outside = State()  # As a selection of nothing would have it.
    holders: dict[Ref, list[int]] = {}  # Of Events, whose names do not say whose they are.

    @lru_cache(maxsize=10_000)
    def owners(ref: Ref) -> list[int]:
        if ref.kind == CelldStorageReservation.__name__:
            return [index for index, it in enumerate(selections) if ref.name in it.reservations]
        return [index for index, it in enumerate(selections) if it.has(ref)]

    def owners_of(found: Object) -> list[int]:
        if not isinstance(found, Event):
            return owners(found.ref)
        about = found.involved_object
        if indexes := owners(Ref(about.kind, about.namespace, about.name)):
            holders[found.ref] = indexes
        return indexes

    for entry in entries:
        instead: dict[int, Entry] = {}
        match record := entry.record:
            case Decided() | Acted() | Confirmed() | Sampled():
                indexes = owners(subject_ref(record.subject))
                instead = {index: entry for index in indexes if selections[index].has_subject(record.subject)}
            case Observed(object=found):
                instead = dict.fromkeys(owners_of(found), entry)
            case Deleted(ref=ref):
                instead = dict.fromkeys((*owners(ref), *holders.pop(ref, ())), entry)
            case Checkpoint():
                for found in objects_in(entry):
                    owners_of(found)
                instead = {
                    index: replace(entry, record=_narrowed_checkpoint(entry, selection))
                    for index, selection in enumerate(selections)
                }
        shared = replace(entry, record=kept) if (kept := _kept(entry, _NOTHING, outside)) else None
        if shared:
            outside.apply(shared)
        yield shared, instead


def _without_later_checkpoints(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Only one that begins a replica's log says anything that the records do not."""
    for index, entry in enumerate(entries):
        if index == 0 or not isinstance(entry.record, Checkpoint) or entry.record.replica:
            yield entry


def _up_to(entries: Iterator[Entry], until: datetime) -> Iterator[Entry]:
    for entry in entries:
        if entry.at > until and not isinstance(entry.record, Decided):
            return
        yield entry


def _from(entries: Iterator[Entry], since: datetime) -> Iterator[Entry]:
    earlier = State()
    first: list[Entry] = []
    for entry in entries:
        if entry.at >= since and not isinstance(entry.record, Decided):
            first.append(entry)
            break
        earlier.apply(entry)
    if earlier.position:
        yield Entry(earlier.position, since, earlier.checkpoint())
    yield from first
    yield from entries


def _narrowed(entries: Iterator[Entry], selection: Selection) -> Iterator[Entry]:
    state = State()
    for entry in entries:
        if record := _kept(entry, selection, state):
            kept = replace(entry, record=record)
            state.apply(kept)
            yield kept


def _kept(entry: Entry, selection: Selection, state: State) -> Record | None:
    match record := entry.record:
        case Decided() | Acted() | Confirmed() | Sampled():
            return record if selection.has_subject(record.subject) else None
        case Observed(object=found):
            if kept := selection.kept(found):
                return replace(record, object=kept)
            return _sign_of_life(found.ref.kind, state) if record.source == "watch" else None
        case Deleted(ref=ref):
            if selection.has(ref) or state.cluster.known(ref):
                return record
            return None if record.inferred else _sign_of_life(ref.kind, state)
        case Checkpoint():
            return replace(record, state=_narrowed_checkpoint(entry, selection).state)
    return record


def _sign_of_life(kind: str, state: State) -> Alive | None:
    """Any Pod's watch event shows that the feed was current, which later bounds a member's outage."""
    return Alive(kind, "") if kind == Pod.__name__ and not state.feeds[kind].broken_by else None


def _narrowed_checkpoint(entry: Entry, selection: Selection) -> Checkpoint:
    state = state_after([entry])
    objects, tombstones = state.cluster.contents()
    for known in objects:
        if not selection.has(known.object.ref):
            state.clocks.forget(known.object.metadata.uid)
    state.cluster = Cluster(
        (replace(known, object=kept) for known in objects if (kept := selection.kept(known.object))),
        (tombstone for tombstone in tombstones if selection.has(tombstone.ref)),
    )
    state.ledger.changed = set(filter(selection.has_subject, state.ledger.changed))
    for fleet in [fleet for fleet in state.ledger.wakes if not selection.has_subject(fleet)]:
        state.ledger.set_wake(fleet, None)
    for by_fleet in (state.ledger.accounts, state.samples.fleets):
        for fleet in [fleet for fleet in by_fleet if not selection.has_subject(fleet)]:
            del by_fleet[fleet]
    return state.checkpoint()


def _without_note(metadata: Metadata) -> Metadata:
    """Another workload's kept disk prompts no decision."""
    return replace(metadata, annotations=replace(metadata.annotations, kept=None))
