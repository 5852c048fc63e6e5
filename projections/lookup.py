"""Single questions to a log or a dump: its state, a record by position, a name that was mistyped."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from difflib import get_close_matches
from itertools import pairwise

from msgspec import Struct

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import Object, Pod
from fleetlog.eventlog.records import Acted, Checkpoint, Decided, Deleted, Entry, Listed, Observed
from fleetlog.projections.cluster import Known
from fleetlog.projections.state import State

Read = Callable[[int], Iterator[Entry]]  # Gives the entries after a position.
ReadMentioning = Callable[[Collection[str]], Iterator[Entry]]  # At least those that bear on these names.

_WORTH_A_LEAP = 50_000  # Records. In a recording, each leap is another pass.
_MOST_NEAR_MATCHES = 5
_MOST_CHOICES = 10


class TracedDecision(Struct):
    entry: Entry
    decided: Decided
    outcomes: dict[int, tuple[Entry, Acted]] = {}  # By the index of the action.
    evidence: dict[int, Entry] = {}  # By position, as far as the file holds it.


def state_of(objects: Sequence[tuple[datetime, Object]], kinds: Iterable[str], at: datetime) -> State:
    """The same as a fold of each object's `observed` record and each kind's `listed` one, but faster."""
    state = State()
    put = state.cluster.put
    for position, (seen, found) in enumerate(objects, start=1):
        put(Known(found, position, seen))
        if isinstance(found, Pod) and (owner := found.metadata.controller) and owner.kind == "StatefulSet":
            state.clocks.observe(found, Entry(position, seen, Observed(found, "list")), None)
    for position, kind in enumerate(kinds, start=len(objects) + 1):
        state.apply(Entry(position, at, Listed(kind, "")))
    return state


def state_after(entries: Iterable[Entry]) -> State:
    state = State()
    for entry in entries:
        state.apply(entry)
    return state


def records_at(read: Read, positions: Collection[int]) -> dict[int, Entry]:
    """Those that the file still holds, as records or inside the checkpoint that begins a replica's log."""
    wanted = set(positions)
    found: dict[int, Entry] = {}
    reached = 0
    for start, last in _runs(sorted(wanted)) if wanted else ():
        for index, entry in enumerate(read(start - 1) if last > reached else ()):
            record, reached = entry.record, entry.position
            if isinstance(record, Checkpoint) and (index == 0 or record.replica) and start < reached:
                found = {it.position: it for it in _kept_by(entry) if it.position in wanted} | found
            if reached in wanted:
                found.setdefault(reached, entry)
            if reached >= last:
                break
    return found


def _runs(positions: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The ends of each group that lies close together. Evidence can be days older than its decision."""
    ends = [index for index, pair in enumerate(pairwise(positions), 1) if pair[1] - pair[0] > _WORTH_A_LEAP]
    return ((positions[first], positions[end - 1]) for first, end in pairwise((0, *ends, len(positions))))


def _kept_by(checkpoint: Entry) -> Iterator[Entry]:
    """The last word on each object. How it was seen, and a deleted object's UID, are not kept."""
    objects, tombstones = state_after([checkpoint]).cluster.contents()
    for known in objects:
        yield Entry(known.position, known.at, Observed(known.object))
    for gone in tombstones:
        yield Entry(gone.position, gone.at, Deleted(gone.ref, "", str(gone.version)))


def trace_decisions(read: Read, positions: Collection[int]) -> list[TracedDecision]:
    """The decisions at these positions, each with its outcomes and its evidence."""
    if not positions:
        return []
    found: list[TracedDecision] = []
    awaited: dict[str, TracedDecision] = {}  # By subject.
    last = max(positions)
    for entry in read(min(positions) - 1):
        match entry.record:
            case Decided() as decided:
                awaited.pop(decided.subject, None)  # A subject waits for its outcomes, so there are no more.
                if entry.position in positions:
                    found.append(TracedDecision(entry, decided))
                    awaited[decided.subject] = found[-1]
            case Acted() as acted if acted.subject in awaited and acted.decision in positions:
                awaited[acted.subject].outcomes[acted.action] = entry, acted
        if entry.position >= last and all(
            len(it.outcomes) == len(it.decided.actions) for it in awaited.values()
        ):
            break
    evidence = records_at(read, {position for it in found for position in it.decided.evidence})
    for it in found:
        it.evidence = {at: evidence[at] for at in sorted(it.decided.evidence) if at in evidence}
    return found


def unknown_name(cause: str, name: str, known: Iterable[str], advice: str) -> FleetlogError:
    """Offers near matches, or else gives the advice. `known` is spelled as it would be typed, best first."""
    name, choices = name.rpartition("/")[2], list(dict.fromkeys(known))
    spellings: dict[str, list[str]] = {}
    for choice in choices:
        spellings.setdefault(choice.rpartition("/")[2], []).append(choice)
    containing = sorted((it for it in spellings if name and name in it), key=lambda it: it != name)
    if near := [
        choice for it in containing or get_close_matches(name, spellings) for choice in spellings[it]
    ]:
        return FleetlogError(cause, f"Did you mean: {', '.join(near[:_MOST_NEAR_MATCHES])}")
    few = 0 < len(choices) <= _MOST_CHOICES
    return FleetlogError(cause, f"{advice} Or choose from: {', '.join(choices)}" if few else advice)
