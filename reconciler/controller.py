"""The controller without its threads: log the news, tick, and hand back only what is durable."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from importlib.metadata import version
from typing import Protocol

import msgspec

from fleetlog.eventlog.capture.sightings import Sighting
from fleetlog.eventlog.records import Acted, Decided, Entry, Leadership, Record, Started, Tick
from fleetlog.projections.news import news
from fleetlog.reconciler.engine import Engine
from fleetlog.reconciler.settings import RULES_VERSION, Settings

# Checkpoints are also at least twice their own object count apart, which bounds their share of the log.
_RECORDS_BETWEEN_CHECKPOINTS = 10_000


class Log(Protocol):
    def append(self, entries: Sequence[Entry]) -> None: ...
    def entries(self, after: int = 0) -> Iterator[Entry]: ...
    def last_checkpoint(self) -> Entry | None: ...


class Controller:
    def __init__(self, log: Log, settings: Settings | None, now: datetime) -> None:
        """A recorder has no settings, because it never leads."""
        self.engine = Engine()
        self._log = log
        self._unsaved: list[Entry] = []
        self._now = now
        if checkpoint := log.last_checkpoint():
            self.engine.fold(checkpoint)
        self._checkpointed = self.position
        for entry in log.entries(after=self.position):
            self.engine.fold(entry)
        self._close_open_actions("the controller restarted")
        self._write(Started(version("fleetlog"), RULES_VERSION, msgspec.to_builtins(settings or {})))
        self._save()

    @property
    def position(self) -> int:
        return self.engine.state.position

    @property
    def next_wake(self) -> datetime | None:
        return self.engine.next_tick(self._now)

    def step(self, sightings: Iterable[Sighting], now: datetime) -> list[tuple[int, Decided]]:
        """The new decisions with their positions. If the log cannot be written, this raises instead."""
        self._now = now
        for sighting in sightings:
            if isinstance(sighting, Leadership):
                self._close_open_actions("the Lease was lost")
            for record in news(sighting, self.engine.state):
                self._write(record)
        decisions = self._tick() if (due := self.next_wake) and due <= now else []
        self._checkpoint_if_due()
        self._save()
        return decisions

    def _tick(self) -> list[tuple[int, Decided]]:
        for sampled in self.engine.samples(self._now):
            self._write(sampled)
        entry = Entry(self.position + 1, self._now, Tick())
        self._unsaved.append(entry)
        return [(self._write(decided), decided) for decided in self.engine.tick(entry)]

    def _close_open_actions(self, because: str) -> None:
        for fleet, account in sorted(self.engine.state.ledger.accounts.items()):
            if account.awaiting is not None:
                self._write(Acted(fleet, account.position, account.awaiting, "unknown", detail=because))

    def _checkpoint_if_due(self) -> None:
        distance = max(_RECORDS_BETWEEN_CHECKPOINTS, 2 * len(self.engine.state.cluster))
        if self.position - self._checkpointed >= distance:
            self._checkpointed = self._write(self.engine.state.checkpoint())

    def _write(self, record: Record) -> int:
        entry = Entry(self.position + 1, self._now, record)
        self._unsaved.append(entry)
        self.engine.fold(entry)
        return entry.position

    def _save(self) -> None:
        if self._unsaved:
            self._log.append(self._unsaved)
            self._unsaved = []
