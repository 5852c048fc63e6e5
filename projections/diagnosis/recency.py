"""Events in the order of their last occurrence."""

from collections.abc import Iterable

from fleetlog.eventlog.objects import Event
from fleetlog.eventlog.objects.meta import version


def newest_first(events: Iterable[Event]) -> list[Event]:
    def recency(event: Event) -> tuple[float, int, str]:
        seen = event.last_seen  # In whole seconds, so ties are common.
        return seen.timestamp() if seen else 0, version(event.metadata.resource_version), event.metadata.name

    return sorted(events, key=recency, reverse=True)
