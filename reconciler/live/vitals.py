"""Whether this process is alive, ready, and fit to lead. All ages are on the monotonic clock."""

import threading
from collections.abc import Callable, Iterable, Sequence

from fleetlog.eventlog.capture.feed import SILENCE_MARGIN_SECONDS, WATCH_SECONDS
from fleetlog.eventlog.capture.sightings import Listing, Sighting
from fleetlog.eventlog.records import Alive, Deleted, Interrupted, Listed, Observed

STUCK_SECONDS = 120.0  # Far above the longest step, because the answer is a restart.
UNFIT_SECONDS = 30.0
STALE_SECONDS = WATCH_SECONDS + 2 * SILENCE_MARGIN_SECONDS  # Even a quiet feed is heard as each watch ends.


class Vitals:
    """The loop's thread calls `beat`. Any thread may ask. An empty answer means that all is well."""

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
            case Listing(kind=kind, whole=True) | Listed(kind=kind) | Alive(kind=kind):
                self._heard[kind] = now
                self._broken.pop(kind, None)
            case Interrupted(kind=kind, cause=cause):
                self._broken[kind] = (cause, self._broken.get(kind, (cause, now))[1])
            case Observed(source="watch") | Deleted(inferred=False):
                kind = (sighting.object.ref if isinstance(sighting, Observed) else sighting.ref).kind
                if kind in self._heard and kind not in self._broken:
                    self._heard[kind] = now
