"""The logs of a release's replicas as one history, which has every leader's decisions and replays.

It is made of whole stretches of those logs. A replica's decisions follow from its own state, so each later
stretch begins with a checkpoint of that state, which takes the place of what has been folded. Its positions,
and those that it cites, are raised above all earlier ones.

Replicas' clocks differ, and so does the order in which they hear of things. So what the next replica saw
round the change is told before its checkpoint, as far as resource versions show it to be news.
Not promised: times that only grow. A leader's records keep their times, because its decisions rest on them.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.objects.meta import version
from fleetlog.eventlog.records import (
    Acted,
    Checkpoint,
    Decided,
    Deleted,
    Entry,
    Leadership,
    Listed,
    Observed,
    Record,
    Sampled,
    Tick,
)
from fleetlog.eventlog.records.checkpoint import StoredState
from fleetlog.projections.lookup import state_after
from fleetlog.projections.members.clocks import TOLERATED_SKEW
from fleetlog.projections.news import news
from fleetlog.projections.state import State
from fleetlog.reconciler.replay.spells import ReplicaLog, Stretch

_ROUND = 1_000_000  # Positions are raised by a multiple of this, so that a replica's own can be read off.


class _Cursor:
    """One log, folded as far as it has been taken."""

    def __init__(self, log: ReplicaLog) -> None:
        self.state = State()
        self._entries = log.source.entries()
        self._next = next(self._entries, None)

    def take(self, wanted: Callable[[Entry], bool]) -> Iterator[Entry]:
        while (entry := self._next) and (wanted(entry) or not self.state.position):
            self._next = next(self._entries, None)
            self.state.apply(entry)
            yield entry

    def rest(self) -> Iterator[Entry]:
        """Not folded."""
        if self._next:
            yield self._next
        yield from self._entries


def joined(logs: Sequence[ReplicaLog], stretches: Sequence[Stretch]) -> Iterator[Entry]:
    cursors = {log.name: _Cursor(log) for log in logs}
    latest: Entry | None = None
    earlier, shift = State(), 0
    for stretch in stretches:
        cursor = cursors[stretch.replica]
        if latest:
            known = state_after([replace(latest, record=earlier.checkpoint())])
            yield from _handover(known, latest.at, cursor, stretch)
            shift = (known.position // _ROUND + 1) * _ROUND
            state = _raised_state(cursor.state.checkpoint(), shift)
            latest = Entry(
                cursor.state.position + shift, known.at or latest.at, Checkpoint(state, stretch.replica)
            )
            yield latest
        for entry in cursor.rest() if stretch is stretches[-1] else cursor.take(stretch.reaches):
            if latest is None or not isinstance(entry.record, Checkpoint):
                latest = _raised(entry, shift) if shift else entry
                yield latest
        earlier = cursor.state


def _handover(known: State, ended: datetime, cursor: _Cursor, stretch: Stretch) -> Iterator[Entry]:
    """Move the cursor to where its stretch begins, and bring `known` up to what that replica knows there."""

    def passed(entry: Entry) -> bool:
        own = entry.position >= stretch.led_from if stretch.led_from else entry.at > ended
        return stretch.reaches(entry) and not (own and isinstance(entry.record, Sampled | Tick))

    def told(record: Record, at: datetime) -> Entry:
        entry = Entry(known.position + 1, max(at, known.at or at), record)
        known.apply(entry)
        return entry

    resumed = max(ended, stretch.watched_since)
    overlap_from = max(ended - TOLERATED_SKEW, stretch.watched_since)
    deque(cursor.take(lambda it: passed(it) and it.at < overlap_from), maxlen=0)
    before = cursor.state.position
    overlap = list(cursor.take(lambda it: passed(it) and it.at <= resumed + TOLERATED_SKEW))

    if known.leading:
        yield told(Leadership(held=False), ended)
    if (unwatched := resumed > ended) and cursor.state.run:
        yield told(cursor.state.run, resumed)
    for record in list(_missed(known, cursor.state, before, resumed - TOLERATED_SKEW)):
        yield told(record, resumed)
    for entry in overlap:
        if _is_news(entry.record, known) or (unwatched and isinstance(entry.record, Listed)):
            yield told(entry.record, entry.at)


def _missed(known: State, other: State, position: int, settled: datetime) -> Iterator[Record]:
    """What the other replica had learnt by a position. It has heard of all that is older than `settled`."""
    for ours in known.cluster.contents()[0]:
        ref, metadata = ours.object.ref, ours.object.metadata
        their_version, their_position = other.cluster.latest(ref)
        feed = other.feeds[ref.kind]
        in_view = feed.current and feed.covers(ref.namespace) and ours.at < settled
        gone = their_version >= version(metadata.resource_version) or in_view
        if gone and their_position <= position and not other.cluster.known(ref):
            yield Deleted(ref, metadata.uid, metadata.resource_version, inferred=True)
    for theirs in sorted(other.cluster.contents()[0], key=lambda it: it.position):
        if theirs.position <= position and _is_news(found := Observed(theirs.object, "list"), known):
            yield found


def _is_news(record: Record, known: State) -> bool:
    """By version alone, since another replica's list can be older than what this one has seen."""
    match record:
        case Observed():
            return any(news(replace(record, source="watch"), known))
        case Deleted(ref=ref):
            return bool(known.cluster.known(ref)) and not known.is_late(replace(record, inferred=False))
    return False


def _raised(entry: Entry, shift: int) -> Entry:
    record = entry.record
    if isinstance(record, Decided):
        record = _raised_decision(record, shift)
    elif isinstance(record, Acted):
        record = replace(record, decision=record.decision + shift)
    return Entry(entry.position + shift, entry.at, record)


def _raised_decision(decided: Decided, shift: int) -> Decided:
    return replace(decided, evidence=tuple(cited and cited + shift for cited in decided.evidence))


def _raised_state(checkpoint: Checkpoint, shift: int) -> msgspec.Raw:
    """The checkpoint's own shapes are the ones that are not frozen, and call each position `position`."""

    def visit(value: object) -> None:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                visit(item)
        elif isinstance(value, Struct) and not value.__struct_config__.frozen:
            for name in value.__struct_fields__:
                held = getattr(value, name)
                if name == "position":
                    setattr(value, name, held and held + shift)
                elif isinstance(held, Decided):
                    setattr(value, name, _raised_decision(held, shift))
                else:
                    visit(held)

    visit(stored := msgspec.json.decode(checkpoint.state, type=StoredState))
    return msgspec.Raw(msgspec.json.encode(stored, order="deterministic"))
