"""The threads around the controller, apart from the sampler's.

    feeds, Lease ──▶ inbox ──▶ controller.step ──▶ workers ──▶ API server
                       ▲                              │
                       └────────── outcomes ──────────┘

Only the thread that calls `run` touches the controller and its log.
"""

import gc
import logging
import random
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import partial
from typing import Generic, TypeVar

from msgspec import Struct

from fleetlog.eventlog.capture.api import Api
from fleetlog.eventlog.capture.feed import Feed
from fleetlog.eventlog.capture.sightings import Sighting
from fleetlog.eventlog.objects import Event, Node, Pod
from fleetlog.eventlog.objects.kinds import KINDS, Kind
from fleetlog.eventlog.records import Acted, Decided, Leadership, Observed
from fleetlog.reconciler.engine.controller import Controller
from fleetlog.reconciler.live.clock import Clock, StepDetector
from fleetlog.reconciler.live.election import Election
from fleetlog.reconciler.live.executor import Executor
from fleetlog.reconciler.live.feeds import FleetsBeforeEvents, JoinedFeed
from fleetlog.reconciler.live.monitor import Monitor
from fleetlog.reconciler.subjects.celld.load.reading import Probes
from fleetlog.reconciler.subjects.celld.load.sampler import Sampler

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25  # How soon a stop request, a dead thread or a change that can wait is noticed.
FINISH_SECONDS = 20.0  # Of the 30 that Kubernetes allows a Pod to stop.
MAX_JITTER_SECONDS = 1.0
INBOX_ITEMS = 1000  # When it is full the feeds stop reading, and the API server holds the rest.
STEP_ITEMS = 100

T = TypeVar("T")


# Told of each turn: what has just been logged, and the new decisions with their positions.
Watch = Callable[[Sequence[Sighting], Sequence[tuple[int, Decided]]], None]


class _Term(Struct, frozen=True):
    """The Lease changed hands. None is the time between our terms."""

    number: int | None


class Loop:
    def __init__(
        self,
        controller: Controller,
        api: Api,
        probes: Probes,
        election: Election | None,
        clock: Clock,
        monitor: Monitor | None = None,
        namespaces: Sequence[str] = (),
        kinds: Collection[Kind] = KINDS.values(),
        acts_as: str = "",
    ) -> None:
        """Only a command, which `acts_as` names, writes without a Lease. A dry run or recorder does not."""
        self._controller = controller
        self._api = api
        self._election = election
        self._identity = election.identity if election else acts_as  # Empty if it never writes.
        self._clock = clock
        self._monitor = monitor or Monitor(clock)
        self._monitor.leading = lambda: election is not None and election.term() is not None
        self._namespaces = namespaces  # Empty is all of them.
        self._wall = StepDetector(clock)
        self._inbox: Inbox[Sequence[Sighting] | _Term] = Inbox()
        self._workers = Workers(self._spawn, self._acted)
        self._executor: Executor | None = None  # Of the term that the controller believes it is in.
        self._sampler = Sampler(api, probes, clock, lambda sampled: self._inbox.put([sampled]))
        self._kinds = kinds
        self._order = FleetsBeforeEvents((len(namespaces) or 1) * (KINDS["CelldFleet"] in kinds))
        self._stop_requested = False
        self._winding_down = threading.Event()  # Read nothing more, and begin no decision.
        self._ended = threading.Event()  # Send nothing more.
        self._send_until = float("inf")
        self._death: tuple[str, BaseException] | None = None

    def stop(self) -> None:
        """Ask `run` to return. This takes no lock, so a signal handler may call it."""
        self._stop_requested = True

    def run(self, watch: Watch = lambda sightings, decisions: None) -> None:
        """Run until stopped. After an error the Lease is left to expire: an action may be on its way.

        `watch` is called on this thread, a few times a second even if nothing happens, and before any of
        the decisions is carried out. It may read the controller's state, and call `stop`.
        """
        try:
            gc.freeze()  # Or every full collection walks all that was imported.
            for kind in self._kinds:
                self._start_feeds(kind)
            electors = [self._spawn("Lease", partial(self._elect, self._election))] if self._election else []
            if self._identity and not self._election:
                self._inbox.put(_Term(0))  # A command's only term lasts for its whole run.
            while not self._stop_requested:
                self._step(self._receive(self._seconds_to_wait()), watch)
            self._finish(watch)
        finally:
            self._winding_down.set()
            self._ended.set()
            self._sampler.close()
            gc.unfreeze()
        self._receive_until_done(electors)
        if self._election:
            self._election.release()

    def _finish(self, watch: Watch) -> None:
        self._winding_down.set()
        self._send_until = self._clock.monotonic() + FINISH_SECONDS
        logger.info("Stopping: finishing the decisions that are under way.")
        # The outcomes and the end of the term go in one step, so that they prompt no new decision.
        self._step(self._receive_until_done(self._workers.threads) + self._enter(None), watch)

    def _step(self, sightings: list[Sighting], watch: Watch) -> None:
        now, jump = self._wall.read()
        if jump is not None:
            sightings = [jump, *sightings]
        wake, decisions = self._next_wake(), []
        if sightings or (wake and wake <= now):
            began = self._clock.monotonic()
            with self._monitor.state_lock:
                decisions = self._controller.step(sightings, now)
            if decisions:
                self._monitor.decided(self._clock.monotonic() - began)
        self._monitor.beat(sightings)
        watch(sightings, decisions)
        if decisions and self._executor:
            self._workers.start(self._executor, decisions, unless=self._winding_down)

    def _next_wake(self) -> datetime | None:
        has_work = self._executor or self._election is None or self._controller.unwritable
        return self._controller.next_wake if has_work else None

    def _seconds_to_wait(self) -> float:
        wake = self._next_wake()
        if wake is None:
            return POLL_SECONDS
        return min(POLL_SECONDS, max(0.0, (wake - self._clock.now()).total_seconds()))

    def _receive(self, timeout_seconds: float) -> list[Sighting]:
        sightings: list[Sighting] = []
        for batch in self._inbox.take(timeout_seconds):
            sightings += self._enter(batch.number) if isinstance(batch, _Term) else batch
        if self._death is not None:
            name, error = self._death
            raise RuntimeError(f"The {name} thread died.") from error
        return sightings

    def _receive_until_done(self, threads: list[threading.Thread]) -> list[Sighting]:
        sightings: list[Sighting] = []
        while any(thread.is_alive() for thread in threads) or not self._inbox.empty():
            sightings += self._receive(POLL_SECONDS)
        return sightings

    def _enter(self, term: int | None) -> list[Sighting]:
        """End the present term, if any, and begin the given one."""
        ended: list[Sighting] = [Leadership(held=False)] if self._executor else []
        election = self._election
        if term is None:
            self._executor = None
            return ended

        def leading() -> bool:
            in_time = not self._ended.is_set() and self._clock.monotonic() < self._send_until
            return in_time and (election is None or election.term() == term)

        self._executor = Executor(
            self._api, self._clock, self._identity, leading, self._sampler.submit, self._controller.masker
        )
        return [*ended, Leadership(held=True)]

    def _spawn(self, name: str, work: Callable[[], None]) -> threading.Thread:
        def supervised() -> None:
            try:
                work()
            except BaseException as error:
                self._death = (name, error)

        # A daemon, because a feed may be deep in a read when the process ends.
        thread = threading.Thread(target=supervised, name=name, daemon=True)
        thread.start()
        return thread

    def _start_feeds(self, kind: Kind) -> None:
        namespaces = self._namespaces if kind.namespaced and self._namespaces else ("",)
        joined = JoinedFeed(namespaces, self._seen)
        for namespace in namespaces:
            feed = Feed(self._api, kind, lambda: self._controller.position, self._clock.monotonic, namespace)
            deliver = partial(joined.receive, namespace)
            self._spawn(
                f"{kind.name} feed", partial(self._order.follow, kind, feed, deliver, self._winding_down)
            )

    def _seen(self, batch: Sequence[Sighting]) -> None:
        """Where nothing is ever sent, nothing is pressing."""
        self._inbox.put(batch, can_wait=not self._identity or all(map(_can_wait, batch)))

    def _elect(self, election: Election) -> None:
        election.run(self._monitor.vitals.unfit, lambda term: self._inbox.put(_Term(term)), self._ended)

    def _acted(self, decided: Decided, batch: Sequence[Sighting], acted: Acted) -> None:
        self._inbox.put(batch)
        self._monitor.acted(decided.actions[acted.action], acted.outcome)


def _can_wait(sighting: Sighting) -> bool:
    """Most of a cluster's changes are no fleet's. They are still logged before any later decision."""
    if not isinstance(sighting, Observed):
        return False
    return isinstance(sighting.object, (Pod, Event, Node)) and sighting.object.metadata.fleet_uid is None


class Inbox(Generic[T]):
    """A bounded queue for one reader, who is woken only when something should not wait for its next look.

    Waking and committing cost more than an event does, so what can wait shares them. Order is kept.
    """

    def __init__(self) -> None:
        self._items: deque[T] = deque()
        self._room = threading.Condition()
        self._pressing = threading.Event()

    def empty(self) -> bool:
        return not self._items

    def put(self, item: T, can_wait: bool = False) -> None:
        """No lock is taken while there is room, so each writer may pass the bound by one item."""
        if len(self._items) >= INBOX_ITEMS:
            with self._room:
                self._room.wait_for(lambda: len(self._items) < INBOX_ITEMS)
        self._items.append(item)
        if not can_wait or len(self._items) >= STEP_ITEMS:
            self._pressing.set()

    def take(self, timeout_seconds: float) -> list[T]:
        """The oldest items, as soon as any is pressing or else at the timeout."""
        self._pressing.wait(timeout_seconds)
        self._pressing.clear()
        items = [self._items.popleft() for _ in range(min(len(self._items), STEP_ITEMS))]
        if len(items) == STEP_ITEMS:
            self._pressing.set()  # A pressing one may be behind these.
        with self._room:
            self._room.notify_all()
        return items


class Workers:
    """A thread for each decision under way, so that however many fleets hang, no other waits for them.

    A fleet has at most one open decision in a term, which bounds the threads. The client bounds their rate.
    """

    def __init__(
        self,
        spawn: Callable[[str, Callable[[], None]], threading.Thread],
        deliver: Callable[[Decided, Sequence[Sighting], Acted], None],
    ) -> None:
        self.threads: list[threading.Thread] = []
        self._spawn = spawn
        self._deliver = deliver
        self._failing: set[str] = set()  # Fleets whose last action was refused, or had no answer.

    def start(
        self, executor: Executor, decisions: Sequence[tuple[int, Decided]], unless: threading.Event
    ) -> None:
        def work(position: int, decided: Decided) -> None:
            # The rules' back-off is exact, so fleets that failed together would return together.
            if decided.subject in self._failing and unless.wait(random.uniform(0, MAX_JITTER_SECONDS)):
                return
            for batch in executor.execute(position, decided):
                acted = batch[-1]
                assert isinstance(acted, Acted)
                failed = acted.outcome in ("refused", "unknown")
                (self._failing.add if failed else self._failing.discard)(decided.subject)
                self._deliver(decided, batch, acted)

        self.threads = [thread for thread in self.threads if thread.is_alive()]
        for position, decided in decisions:
            if decided.actions:
                self.threads.append(self._spawn("worker", partial(work, position, decided)))
            elif decided.intent == "forget":
                self._failing.discard(decided.subject)
