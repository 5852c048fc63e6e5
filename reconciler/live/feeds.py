"""How the cluster's changes reach the loop: a check that it answers, and then each kind's feeds."""

import random
import threading
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from fleetlog.eventlog.capture.api import Api
from fleetlog.eventlog.capture.feed import Feed, Pause
from fleetlog.eventlog.capture.sightings import Listing, Sighting
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.kinds import KINDS, Kind
from fleetlog.eventlog.objects.meta import version
from fleetlog.eventlog.records import Alive, Interrupted, Listed

ANSWER_SECONDS = 10.0
_FLEETS_WAIT_SECONDS = 60.0


def serves_fleets(api: Api, namespace: str, *, optional: bool) -> bool:
    """Raise unless the cluster answers, knows us, and serves both custom resources or need not."""
    for kind in (KINDS["CelldFleet"], KINDS["CelldStorageReservation"]):
        reply = api.request("GET", kind.path(namespace), {"limit": "1"}, timeout_seconds=ANSWER_SECONDS)
        if optional and kind.name == "CelldFleet" and reply.code in (403, 404):
            return False
        if reply.code == 404:
            raise FleetlogError(
                f"The cluster does not serve {kind.plural}.{names.GROUP}.",
                "Install the CRDs: fleetlog crds | kubectl apply -f -",
            )
        if reply.code != 429:  # A new CRD answers so while its cache fills.
            reply.accepted()
    return True


def check_reachable(api: Api, namespace: str) -> None:
    """Raise unless the cluster answers and knows who we are. What we may read is for the feeds to find."""
    reply = api.request("GET", KINDS["Pod"].path(namespace), {"limit": "1"}, timeout_seconds=ANSWER_SECONDS)
    if reply.code not in (403, 429):
        reply.accepted()


class FleetsBeforeEvents:
    """An Event can quote a fleet's value, which is masked only once the fleet has been seen."""

    def __init__(self, fleet_feeds: int) -> None:
        self._unheard = fleet_feeds
        self._heard = threading.Condition()

    def follow(
        self, kind: Kind, feed: Feed, deliver: Callable[[Sighting], None], stopping: threading.Event
    ) -> None:
        first = True

        def deliver_fleets(sighting: Sighting) -> None:
            nonlocal first
            deliver(sighting)
            if first:  # Its list, or why there is none.
                first = False
                with self._heard:
                    self._unheard -= 1
                    self._heard.notify_all()

        if kind.name == "Event":
            with self._heard:
                self._heard.wait_for(lambda: self._unheard == 0, _FLEETS_WAIT_SECONDS)
        follow(feed, deliver_fleets if kind.name == "CelldFleet" else deliver, stopping)


def follow(feed: Feed, deliver: Callable[[Sighting], None], stopping: threading.Event) -> None:
    """Drive a feed on the calling thread."""
    for item in feed:
        if isinstance(item, Pause):
            # Jitter, or all feeds return to a recovering API server at the same instant.
            stopping.wait(item.seconds * random.uniform(1.0, 1.25))
        else:
            deliver(item)
        if stopping.is_set():
            return


class JoinedFeed:
    """One kind's feeds of several namespaces as one, which is as current as the worst of them.

    Each namespace's thread calls `receive`.
    """

    def __init__(self, namespaces: Sequence[str], deliver: Callable[[Sequence[Sighting]], None]) -> None:
        self._namespaces = namespaces
        self._deliver = deliver
        self._lock = threading.Lock()  # Held while delivering, so that a break is never overtaken.
        self._current: dict[str, str] = {}  # The version up to which each unbroken feed is complete.
        self._listed_anew = False

    def receive(self, namespace: str, sighting: Sighting) -> None:
        with self._lock:
            if joined := self._join(namespace, sighting):
                self._deliver(joined)

    def _join(self, namespace: str, sighting: Sighting) -> list[Sighting]:
        if isinstance(sighting, Interrupted):
            self._current.pop(namespace, None)
        if not isinstance(sighting, (Listing, Alive)):
            return [sighting]
        self._current[namespace] = sighting.resource_version
        joined: list[Sighting] = []
        if isinstance(sighting, Listing):
            joined.append(replace(sighting, whole=False))
            self._listed_anew = True
        if len(self._current) == len(self._namespaces):
            kind, oldest = sighting.kind, min(self._current.values(), key=version)
            scope = ",".join(self._namespaces)
            joined.append(Listed(kind, oldest, scope) if self._listed_anew else Alive(kind, oldest))
            self._listed_anew = False
        return joined
