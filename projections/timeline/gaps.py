"""When the log was not looking: between runs, and while a feed was broken."""

from datetime import datetime

from fleetlog.eventlog.records import Entry, Started
from fleetlog.projections.feeds import Feeds
from fleetlog.projections.timeline.chart import Gap, Track

_TRACKS: dict[str, tuple[Track, ...]] = {"Pod": ("health", "schedule"), "PersistentVolumeClaim": ("disk",)}


class Gaps:
    def __init__(self) -> None:
        self.found: list[Gap] = []
        self._open: dict[str, Gap] = {}

    def follow(self, feeds: Feeds, entry: Entry, previous: datetime | None) -> None:
        """`feeds` has folded the entry; `previous` is the time of the one before it."""
        for kind, tracks in _TRACKS.items():
            feed = feeds[kind]
            blind = feed.broken_by or (feed.heard_at and not feed.listed)
            if blind and kind not in self._open:
                start = (previous if isinstance(entry.record, Started) else feed.heard_at) or entry.at
                cause = f"{kind} feed {feed.broken_by}" if feed.broken_by else "between runs"
                self._open[kind] = Gap(tracks, min(start, entry.at), None, cause, entry.position)
                self.found.append(self._open[kind])
            elif not blind and kind in self._open:
                self._open.pop(kind).end = entry.at
