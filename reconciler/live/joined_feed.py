"""Joins one kind's feeds of several namespaces into one, which is as current as the worst of them."""

import threading
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from fleetlog.eventlog.capture.sightings import Listing, Sighting
from fleetlog.eventlog.objects.meta import version
from fleetlog.eventlog.records import Alive, Interrupted, Listed


class JoinedFeed:
    """Each namespace's thread calls `receive`."""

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
        if not isinstance(sighting, Listing | Alive):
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
