"""/healthz, /readyz and /metrics, over plain HTTP and without authentication."""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily

from fleetlog.eventlog.capture.feed import SILENCE_MARGIN_SECONDS, WATCH_SECONDS
from fleetlog.eventlog.capture.sightings import Listing, Sighting
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects.kinds import is_done_without
from fleetlog.eventlog.records import Alive, Deleted, Interrupted, Listed, Observed, Outcome
from fleetlog.eventlog.records.actions import Action, type_of
from fleetlog.reconciler.engine.controller import Controller
from fleetlog.reconciler.live.clock import Clock
from fleetlog.reconciler.live.gauges import healing_gauges
from fleetlog.reconciler.subjects.celld.gauges import Reported, fleet_gauges, reported_fleets

STUCK_SECONDS = 120.0  # Far above the longest step, because the answer is a restart.
UNFIT_SECONDS = 30.0
STALE_SECONDS = WATCH_SECONDS + 2 * SILENCE_MARGIN_SECONDS  # Even a quiet feed is heard as each watch ends.


class Vitals:
    """Whether this process is alive, ready, and fit to lead. All ages are on the monotonic clock.

    The loop's thread calls `beat`. Any thread may ask. An empty answer means that all is well.
    """

    def __init__(self, monotonic: Callable[[], float], required: Sequence[str]) -> None:
        self._monotonic = monotonic
        self._required = required
        self._lock = threading.Lock()
        self._began = monotonic()
        self._beat: float | None = None  # None while the log is being loaded, however long that takes.
        self._heard: dict[str, float] = {}  # Only kinds that have been listed.
        self._broken: dict[str, tuple[str, float]] = {}  # The cause, and since when.
        self._unwritable: tuple[str, float] | None = None

    def beat(self, sightings: Iterable[Sighting], unwritable: str | None) -> None:
        with self._lock:
            self._beat = now = self._monotonic()
            for sighting in sightings:
                self._note(sighting, now)
            since = self._unwritable[1] if self._unwritable else now
            self._unwritable = (unwritable, since) if unwritable else None

    def stuck(self, seconds: float = STUCK_SECONDS) -> list[str]:
        idle = 0.0 if self._beat is None else self._monotonic() - self._beat
        return [f"The loop has not turned for over {seconds:g} s."] if idle > seconds else []

    def unready(self) -> list[str]:
        return self._troubles(lasting_seconds=0)

    def unfit(self) -> list[str]:
        """Why another replica would do better. A short outage is no reason: it probably has it too."""
        return self._troubles(lasting_seconds=UNFIT_SECONDS)

    def feed_ages(self) -> dict[str, float]:
        """A required kind that has never been listed is as old as the process."""
        with self._lock:
            heard = dict.fromkeys(self._required, self._began) | self._heard
            return {kind: self._monotonic() - at for kind, at in heard.items()}

    def _troubles(self, lasting_seconds: float) -> list[str]:
        with self._lock:
            now, found = self._monotonic(), self.stuck(UNFIT_SECONDS)
            if self._unwritable and now - self._unwritable[1] >= lasting_seconds:
                found.append(f"The log cannot be written: {self._unwritable[0]}")
            for kind in self._required:
                cause, since = self._broken.get(kind, ("", now))
                # An expired watch is routine, as long as the list that follows it works.
                patience = UNFIT_SECONDS if cause == "expired" else lasting_seconds
                if kind not in self._heard:
                    found.append(f"The {kind} feed has not been listed{f' ({cause})' if cause else ''}.")
                elif cause and now - since >= patience:
                    found.append(f"The {kind} feed is interrupted ({cause}).")
                elif not cause and now - self._heard[kind] > STALE_SECONDS:
                    found.append(f"The {kind} feed has been silent for over {STALE_SECONDS:g} s.")
            return found

    def _note(self, sighting: Sighting, now: float) -> None:
        match sighting:
            case Observed(source="watch") | Deleted(inferred=False):
                kind = type(sighting.object).__name__ if isinstance(sighting, Observed) else sighting.ref.kind
                if kind in self._heard and kind not in self._broken:
                    self._heard[kind] = now
            case Listing(kind=kind, whole=True) | Listed(kind=kind) | Alive(kind=kind):
                self._heard[kind] = now
                self._broken.pop(kind, None)
            case Interrupted(kind=kind, cause=cause) if is_done_without(kind, cause):
                self._heard.pop(kind, None)  # Or its age would grow for ever.
            case Interrupted(kind=kind, cause=cause):
                self._broken[kind] = (cause, self._broken.get(kind, (cause, now))[1])


Address = tuple[str, int]  # An empty host is every interface.
Page = tuple[int, str, bytes]  # Status, content type and body.
Routes = Mapping[str, Callable[[], Page]]

_TEXT = "text/plain; charset=utf-8"
_SCRAPE_WAIT_SECONDS = 5.0
_DECISION_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Monitor:
    """What the probes and Prometheus are told. The loop writes to it, and the server's threads read."""

    def __init__(self, clock: Clock, required: Sequence[str] = ()) -> None:
        self.vitals = Vitals(clock.monotonic, required)
        self._controller: Controller | None = None
        self.leading: Callable[[], bool] = lambda: False
        self._log_size: Callable[[], int] = lambda: 0
        self._clock = clock
        self.state_lock = threading.Lock()  # Keeps scrapes out while the controller's state changes.
        self.registry = CollectorRegistry()
        self._decisions = Histogram(
            "fleetlog_decision_seconds",
            "Time of each step that stored a decision: folding, deciding and committing.",
            buckets=_DECISION_BUCKETS,
            registry=self.registry,
        )
        self._actions = Counter(
            "fleetlog_actions_total", "Actions that were tried.", ["type", "outcome"], registry=self.registry
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def attach(self, controller: Controller, log_size: Callable[[], int]) -> None:
        """The probes are answered from before the log is loaded, so these come later."""
        self._controller, self._log_size = controller, log_size

    @property
    def is_stalled(self) -> bool:
        """While the log cannot be written, the feeds are heard but nothing is folded."""
        return bool(self._controller and self._controller.unwritable)

    def beat(self, sightings: Iterable[Sighting]) -> None:
        self.vitals.beat(sightings, self._controller.unwritable if self._controller else None)

    def decided(self, seconds: float) -> None:
        self._decisions.observe(seconds)

    def acted(self, action: Action, outcome: Outcome) -> None:
        self._actions.labels(type_of(action), outcome).inc()

    def collect(self) -> Iterator[Metric]:
        leading = self.leading()
        yield GaugeMetricFamily("fleetlog_leader", "1 while this process may act.", leading)
        yield GaugeMetricFamily("fleetlog_log_size_bytes", "The log's size on disk.", self._log_size())
        ages = GaugeMetricFamily(
            "fleetlog_feed_age_seconds", "Time since the feed was last known to be current.", labels=["kind"]
        )
        for kind, age in sorted(self.vitals.feed_ages().items()):
            ages.add_metric([kind], age)
        yield ages
        # Two replicas that both reported a fleet would double every sum.
        fleets, healing = self._subjects() if leading else ([], [])
        yield from fleet_gauges(fleets, self._clock.now())
        yield from healing

    def _subjects(self) -> tuple[list[Reported], list[GaugeMetricFamily]]:
        if self._controller is None or not self.state_lock.acquire(timeout=_SCRAPE_WAIT_SECONDS):
            return [], []  # If the loop is stuck, the other gauges matter most.
        try:
            state = self._controller.engine.state
            return reported_fleets(state), healing_gauges(state)
        finally:
            self.state_lock.release()


class CannotListen(FleetlogError):
    pass


def health_routes(monitor: Monitor) -> Routes:
    return {
        "/healthz": lambda: _verdict(monitor.vitals.stuck()),
        "/readyz": lambda: _verdict(monitor.vitals.unready()),
    }


def metrics_routes(monitor: Monitor) -> Routes:
    return {"/metrics": lambda: (200, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(monitor.registry))}


@contextmanager
def serving(address: Address, routes: Routes) -> Iterator[int]:
    """Yields the port."""
    try:
        server = _Server(address, routes)
    except (OSError, UnicodeError) as error:
        raise CannotListen(
            f"Cannot serve {' and '.join(routes)} at {address[0]}:{address[1]}: {error}.",
            "Choose another address, or turn it off with 0.",
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.25,), name="endpoints", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _verdict(troubles: list[str]) -> Page:
    return 503 if troubles else 200, _TEXT, "".join(f"{line}\n" for line in troubles or ["ok"]).encode()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: Address, routes: Routes) -> None:
        self.routes = routes
        host = address[0]
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10  # Or an idle connection keeps its thread for ever.

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        route = self.server.routes.get(self.path.partition("?")[0])
        status, content_type, body = route() if route else (404, _TEXT, b"Not found.\n")
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
