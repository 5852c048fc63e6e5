"""When each replica was watching and when it led, and so whose log tells each stretch of a joined history."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from msgspec import Struct

from fleetlog.eventlog.files.sources import Source
from fleetlog.eventlog.records import (
    Acted,
    Alive,
    Checkpoint,
    Decided,
    Entry,
    Interrupted,
    Leadership,
    Listed,
    Started,
)
from fleetlog.projections.lookup import state_after
from fleetlog.projections.members.clocks import TOLERATED_SKEW

QUIET = timedelta(minutes=2)  # A replica that watches hears from some feed more often than this.


class Spell(Struct):
    """A time in which one replica led, or else watched Pods without a break. Times are by its own clock."""

    replica: str
    leading: bool
    watched_since: datetime
    start: datetime
    end: datetime
    first: int
    last: int
    last_deed: int = 0  # The position of its last action that took effect. It still led then.


class ReplicaLog:
    def __init__(self, name: str, source: Source) -> None:
        """Reads it through once, so any damage shows here."""
        self.name, self.source = name, source
        # A window begins with a checkpoint even if the replica was down then, so that alone proves nothing.
        self.spells = [it for it in _spells(name, source.entries()) if it.last > it.first]


class Stretch(Struct):
    """A part of one log. It begins where the stretch before it ends."""

    replica: str
    watched_since: datetime
    last: int
    until: datetime | None  # It ends here if that comes first,
    last_deed: int = 0  # but not before this position.
    led_from: int | None = None

    def reaches(self, entry: Entry) -> bool:
        in_time = self.until is None or entry.at <= self.until
        return entry.position <= self.last and (in_time or entry.position <= self.last_deed)


def _spells(replica: str, entries: Iterable[Entry]) -> Iterator[Spell]:
    spell: Spell | None = None
    watched_since: datetime | None = None  # None while the watch of Pods is broken.
    decided_at: datetime | None = None
    for index, entry in enumerate(entries):
        record, at, position = entry.record, entry.at, entry.position
        if spell and not isinstance(record, Started):
            spell.end, spell.last = at, position
        leading = bool(spell and spell.leading)
        match record:
            case Checkpoint() if index == 0:
                state = state_after([entry])
                leading, watched_since = state.leading, None if state.feeds["Pod"].broken_by else at
            case Started():
                leading, watched_since = False, at
            case Leadership(held=held):
                leading = held
            case Interrupted(kind="Pod", cause=cause) if cause != "expired":  # That one is routine.
                watched_since = None
            case Listed(kind="Pod") | Alive(kind="Pod"):
                watched_since = watched_since or at
            case Decided():
                decided_at = at
            case Acted(outcome="done") if spell and decided_at and at - decided_at <= TOLERATED_SKEW:
                spell.last_deed = position
        goes_on = leading or watched_since is not None
        if spell and (isinstance(record, Started) or leading != spell.leading or not goes_on):
            yield spell
            spell = None
        if spell is None and goes_on:
            spell = Spell(replica, leading, watched_since or at, at, at, position, position)
    if spell:
        yield spell


def stretches(logs: Sequence[ReplicaLog]) -> list[Stretch]:
    """Every leader's log while it led. In between, one that was watching: if it can be, the next leader's."""
    found: list[Stretch] = []
    for spell, until in _in_turn(logs):
        if not found or found[-1].replica != spell.replica:
            found.append(Stretch(spell.replica, spell.watched_since, spell.last, until))
        stretch = found[-1]
        stretch.last, stretch.until = spell.last, until
        stretch.last_deed = max(spell.first, spell.last_deed if spell.leading else 0)
        if spell.leading and stretch.led_from is None:
            stretch.led_from = spell.first
    return found


def _in_turn(logs: Sequence[ReplicaLog]) -> Iterator[tuple[Spell, datetime | None]]:
    """Each with the time at which the next leader takes over.

    A frozen leader learns of that only later. What it decides meanwhile is never carried out.
    """
    ahead = {log.name: list(log.spells) for log in logs}
    spells = [spell for log in logs for spell in log.spells]
    latest = [log.spells[-1] for log in logs if log.spells]
    now, end = min(it.start for it in spells) - timedelta.resolution, max(it.end for it in spells)

    def next_term() -> Spell | None:
        terms = (next((it for it in own if it.leading), None) for own in ahead.values())
        return min(filter(None, terms), key=lambda it: it.start, default=None)

    if term := next_term():  # Replicas start together, and a moment's head start is worth no change of log.
        began = ahead[term.replica][0].start
        now = began if began - now <= TOLERATED_SKEW else now
    while True:
        term = next_term()
        spell = term if term and term.start <= now else _best_watcher(ahead.values(), now, term) or term
        if spell is None:
            return
        own = ahead[spell.replica]
        del own[: own.index(spell) + spell.leading]
        until = following.start if (following := next_term()) else None
        yield spell, until
        now = max(now, min(spell.end, until or spell.end))
        if until is None and spell in latest and end - now <= QUIET:
            return  # It is still going. The logs were only read at different moments.


def _best_watcher(ahead: Iterable[list[Spell]], now: datetime, term: Spell | None) -> Spell | None:
    watching = (spell for own in ahead for spell in takewhile(lambda it: not it.leading, own))
    useful = [it for it in watching if it.end > now and (term is None or it.start < term.start)]
    leader = term.replica if term else None
    return min(useful, key=lambda it: (max(it.start, now), it.replica != leader, now - it.end), default=None)


def uncovered(spells: Iterable[Spell], start: datetime, end: datetime) -> Iterator[tuple[datetime, datetime]]:
    for spell in sorted(spells, key=lambda it: it.start):
        if start < min(spell.start, end):
            yield start, min(spell.start, end)
        start = max(start, spell.end)
    if end - start > QUIET:
        yield start, end
