"""Feed a log to the engine under a frozen clock, and compare its decisions with the recorded ones."""

import hashlib
from collections.abc import Iterator
from datetime import datetime

import freezegun
import msgspec
from msgspec import Struct

from fleetlog.eventlog.actions import Action, Delete
from fleetlog.eventlog.records import Decided, Entry, Tick
from fleetlog.eventlog.sources import Source
from fleetlog.reconciler.engine import Engine
from fleetlog.reconciler.settings import RULES_VERSION

_encode = msgspec.json.Encoder(order="deterministic").encode


class ReplayedAction(Struct, frozen=True):
    at: datetime
    fleet: str
    action: Action


class Divergence(Struct, frozen=True):
    at: datetime
    fleet: str
    position: int  # Of the recorded decision, or of the tick if none was recorded.
    recorded: Decided | None
    replayed: Decided | None


class Replay(Struct):
    records: int = 0
    decisions: int = 0
    digest: str = ""  # Of the replayed decisions.
    actions: list[ReplayedAction] = []
    divergences: list[Divergence] = []
    other_rules: set[int] = set()  # Rules versions under which only the deletions were compared.

    @property
    def identical(self) -> bool:
        return not self.divergences


def verify(source: Source) -> Replay:
    """The fold takes the recorded decisions, so one difference does not make all later ones differ."""
    result, engine, digest = Replay(), Engine(), hashlib.sha256()
    unmatched: dict[str, Divergence] = {}  # Replayed at the last tick, and not yet found recorded.

    def compare(pair: Divergence) -> None:
        rules = engine.state.run.rules_version if engine.state.run else RULES_VERSION
        if rules != RULES_VERSION:
            result.other_rules.add(rules)
        essence = _encode if rules == RULES_VERSION else _deletions
        if essence(pair.recorded) != essence(pair.replayed):
            result.divergences.append(pair)

    def close_tick() -> None:
        for pair in unmatched.values():
            compare(pair)
        unmatched.clear()

    # No rule reads a clock. Freezing it makes sure that a rule which did would still replay the same.
    with freezegun.freeze_time("2000-01-01", ignore=["kubernetes"]) as clock:
        for entry in _counted(source, result):
            record = entry.record
            if isinstance(record, Decided):
                ours = unmatched.pop(record.fleet, None)
                compare(
                    Divergence(
                        entry.at, record.fleet, entry.position, record, ours.replayed if ours else None
                    )
                )
            elif unmatched:
                close_tick()
            if not isinstance(record, Tick):
                engine.fold(entry)
                continue
            clock.move_to(entry.at)
            for decided in engine.tick(entry):
                unmatched[decided.fleet] = Divergence(entry.at, decided.fleet, entry.position, None, decided)
                digest.update(_encode((entry.at, decided)))
                result.decisions += 1
                result.actions += [
                    ReplayedAction(entry.at, decided.fleet, action) for action in decided.actions
                ]
        if not source.torn:  # The torn line may have been the decision.
            close_tick()
    result.digest = digest.hexdigest()
    return result


def _counted(source: Source, result: Replay) -> Iterator[Entry]:
    for entry in source.entries():
        result.records += 1
        yield entry


def _deletions(decided: Decided | None) -> bytes:
    return _encode(
        [action.target for action in decided.actions if isinstance(action, Delete)] if decided else []
    )
