"""Runs a check of the cluster now and then, and serves its gauges while they can be trusted.

A check works on a copy, on a thread of its own, so the loop waits only while the copy is taken.
No decision reads what it finds, and it sends nothing.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Protocol

from msgspec import Struct
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.projections.cluster import Cluster
from fleetlog.projections.state import State
from fleetlog.reconciler.live.clock import Clock
from fleetlog.reconciler.live.monitor import STALE_SECONDS, Monitor

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_REST_FACTOR = 400  # In a large cluster a check runs less often, and so keeps to 0.25% of a core.
# These bear on most causes, so a check waits for them, unless they are denied for good.
_WANTED = ("Node", "PersistentVolumeClaim", "PersistentVolume", "StorageClass", "Event")


class View(Struct, frozen=True):
    cluster: Cluster
    now: datetime
    unseen: list[str]
    partial: list[str]


class Check(Protocol):
    name: str
    needs: list[str]  # The kinds without which it could only report that all is well.
    shortest_rest_seconds: float
    longest_rest_seconds: float

    def gauges(self, view: View) -> list[GaugeMetricFamily]: ...

    def forget(self) -> None:
        """What happens until the next call of `gauges` goes unseen."""


class Lookout:
    def __init__(
        self, checks: Sequence[Check], state: State, monitor: Monitor, clock: Clock, *, elected: bool
    ) -> None:
        """Of replicas that are `elected`, only the leader reports. Recorders have none, so each does."""
        self._checks, self._state, self._monitor, self._clock = checks, state, monitor, clock
        self._elected = elected
        self._found: dict[str, list[GaugeMetricFamily]] = {}
        self._due: dict[str, float] = {}
        monitor.registry.register(self)

    @contextmanager
    def running(self, time_scale: float = 1.0) -> Iterator[None]:
        stopped = threading.Event()

        def run(check: Check) -> None:
            while not stopped.wait(_POLL_SECONDS):
                self.poll(check, time_scale)

        for check in self._checks:
            threading.Thread(target=run, args=(check,), name=f"{check.name} check", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def collect(self) -> Iterator[Metric]:
        known = GaugeMetricFamily(
            "fleetlog_members_known", "1 while the check's gauges rest on a current view.", labels=["check"]
        )
        for check in self._checks if self._reports() else ():
            found = self._found.get(check.name) if self._has_heard_lately(check) else None
            known.add_metric([check.name], found is not None)
            yield from found or ()
        yield known

    def poll(self, check: Check, time_scale: float = 1.0) -> None:
        if not (self._reports() and self._has_heard_lately(check)):
            self._found.pop(check.name, None)
            self._due.pop(check.name, None)
            check.forget()
            return
        if self._clock.monotonic() < self._due.get(check.name, float("-inf")):
            return
        began = time.thread_time()
        try:
            if (view := self._view(check)) is None:
                return
            self._found[check.name] = check.gauges(view)
        except Exception as error:  # It reads everyone's objects, and none may stop this process.
            self._found.pop(check.name, None)
            logger.error("The check for members that are %s failed, which is a bug: %r", check.name, error)
        rest = max(check.shortest_rest_seconds / time_scale, _REST_FACTOR * (time.thread_time() - began))
        self._due[check.name] = self._clock.monotonic() + min(rest, check.longest_rest_seconds)

    def _reports(self) -> bool:
        return not self._elected or self._monitor.leading()

    def _essential_kinds(self, check: Check) -> list[str]:
        return [*check.needs, *(kind for kind in _WANTED if not self._state.feeds[kind].denied)]

    def _has_heard_lately(self, check: Check) -> bool:
        """The last findings outlast a short break, such as a watch that has expired."""
        ages = self._monitor.vitals.feed_ages()
        is_fresh = all(ages.get(kind, float("inf")) <= STALE_SECONDS for kind in self._essential_kinds(check))
        return is_fresh and not self._monitor.is_stalled

    def _view(self, check: Check) -> View | None:
        """None while changes may be going unseen."""
        feeds = self._state.feeds
        with self._monitor.state_lock:
            if not all(feeds[kind].current for kind in self._essential_kinds(check)):
                return None
            unseen = [kind for kind in KINDS if not feeds[kind].current]
            narrowed = {kind: feeds[kind] for kind in KINDS if feeds[kind].namespace}
            cluster = self._state.cluster.copy()
        for kind in {*unseen, *narrowed}:  # What is left of these from earlier may be stale.
            for ref in cluster.refs(kind):
                if kind in unseen or not narrowed[kind].covers(ref.namespace):
                    cluster.remove(ref)
        # The Pods of some namespaces do not show how full a node is.
        return View(cluster, self._clock.now(), unseen, ["Pod"] if "Pod" in narrowed else [])
