"""When the log was not looking: between runs, while a feed was broken, and outside a run's namespaces."""

from collections.abc import Collection
from datetime import datetime

from fleetlog.eventlog.records import Entry, Started
from fleetlog.projections.feeds import Feeds
from fleetlog.projections.timeline.chart import Gap, Track

_TRACKS: dict[str, tuple[Track, ...]] = {"Pod": ("health", "schedule"), "PersistentVolumeClaim": ("disk",)}


class Gaps:
    def __init__(self) -> None:
        self.found: list[Gap] = []
        self._open: dict[tuple[str, str], Gap] = {}  # By kind and namespace, which is empty for all.

    def follow(self, feeds: Feeds, entry: Entry, previous: datetime | None) -> None:
        """`feeds` has folded the entry; `previous` is the time of the one before it."""
        for kind, tracks in _TRACKS.items():
            feed = feeds[kind]
            if feed.broken_by or (feed.heard_at and not feed.listed):
                start = (previous if isinstance(entry.record, Started) else feed.heard_at) or entry.at
                cause = f"{kind} feed {feed.broken_by}" if feed.broken_by else "between runs"
                self._begin(kind, Gap(tracks, min(start, entry.at), None, cause, entry.position))
            else:
                self._end(kind, "", entry.at)

    def follow_scope(self, feeds: Feeds, entry: Entry, namespaces: Collection[str]) -> None:
        """A run says with its lists which namespaces it watches."""
        for kind, tracks in _TRACKS.items():
            for namespace in sorted(namespaces) if feeds[kind].listed else ():
                if feeds[kind].covers(namespace):
                    self._end(kind, namespace, entry.at)
                else:
                    cause = f"namespace {namespace} is not watched"
                    self._begin(kind, Gap(tracks, entry.at, None, cause, entry.position, namespace))

    def _begin(self, kind: str, gap: Gap) -> None:
        if (kind, gap.namespace) not in self._open:
            self._open[kind, gap.namespace] = gap
            self.found.append(gap)

    def _end(self, kind: str, namespace: str, at: datetime) -> None:
        if gap := self._open.pop((kind, namespace), None):
            gap.end = at
