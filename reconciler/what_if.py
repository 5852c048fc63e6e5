"""What if: follow a log's decisions under other settings, up to each fleet's first different intent."""

from collections.abc import Callable, Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.records import Checkpoint, Decided, Entry, Tick
from fleetlog.projections.interest import every_fleet
from fleetlog.reconciler.engine import Engine
from fleetlog.reconciler.intents import aims
from fleetlog.reconciler.shadow import ends_a_gap


class Divergence(Struct, frozen=True):
    at: datetime
    fleet: str
    position: int  # Of the recorded decision, or of the tick if none was recorded.
    recorded: Decided | None
    replayed: Decided | None


class WhatIf:
    """The engine folds what was recorded, and is asked at every recorded tick and at its own wake times."""

    def __init__(self, engine: Engine, on_decision: Callable[[datetime, Decided], None]) -> None:
        self.divergences: dict[str, Divergence] = {}
        self.rules_versions: set[int] = set()
        self._on_decision = on_decision
        self._engine = engine
        self._state = engine.state
        self._wakes: dict[str, datetime] = {}
        self._unmatched: dict[str, tuple[datetime, Decided]] = {}  # Ours, at the last tick.

    def follow(self, entries: Iterable[Entry], until: datetime | None) -> None:
        for entry in entries:
            record = entry.record
            if isinstance(record, Decided):
                self._match(record, entry.position)
            else:
                self._close_tick()
                if not ends_a_gap(entry):
                    self._wake_until(entry.at)
            restored = isinstance(record, Checkpoint) and self._state.position == 0
            self._engine.fold(entry)
            if restored:
                self._wakes = dict.fromkeys(every_fleet(self._state.cluster), entry.at)
            if isinstance(record, Tick):
                for fleet in self._state.due:
                    self._ask(fleet, entry.at)
        self._close_tick()
        if until:
            self._wake_until(until)

    def _wake_until(self, end: datetime) -> None:
        ledger = self._state.ledger
        while self._wakes and (first := min((at, fleet) for fleet, at in self._wakes.items()))[0] <= end:
            now, fleet = first
            del self._wakes[fleet]
            # Then the recorded controller is about to decide this fleet too, and is compared there.
            coming = fleet in ledger.changed or ledger[fleet].awaiting is not None
            if coming or (fleet in ledger.wakes and ledger.wakes[fleet] <= now) or not self._engine.deciding:
                continue
            self._ask(fleet, now)
            self._close_tick()

    def _ask(self, fleet: str, now: datetime) -> None:
        self._wakes.pop(fleet, None)
        if fleet in self.divergences:
            return
        for sampled in self._engine.samples(now, [fleet]):
            self._engine.fold(Entry(self._state.position, now, sampled))
        ours = self._engine.decide(fleet, now)
        self._unmatched[fleet] = now, ours
        if ours.wake and ours.wake > now:
            self._wakes[fleet] = ours.wake

    def _close_tick(self) -> None:
        """A decision is not stored if it repeats the last one, which therefore still stands."""
        for fleet in list(self._unmatched):
            account = self._state.ledger[fleet]
            standing = replace(account.decided, actions=()) if account.decided else Decided(fleet, "forget")
            self._match(standing, account.position)

    def _match(self, recorded: Decided, position: int) -> None:
        fleet = recorded.fleet
        if fleet not in self._unmatched:
            return
        now, ours = self._unmatched.pop(fleet)
        self._on_decision(now, ours)
        if self._state.run:
            self.rules_versions.add(self._state.run.rules_version)
        if aims(ours) != aims(recorded):
            self.divergences[fleet] = Divergence(now, fleet, position, recorded, ours)
