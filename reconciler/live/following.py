"""Drives a feed on the calling thread."""

import random
import threading
from collections.abc import Callable

from fleetlog.eventlog.capture.feed import Feed, Pause
from fleetlog.eventlog.capture.sightings import Sighting


def follow(feed: Feed, deliver: Callable[[Sighting], None], stopping: threading.Event) -> None:
    for item in feed:
        if isinstance(item, Pause):
            # Jitter, or all feeds return to a recovering API server at the same instant.
            stopping.wait(item.seconds * random.uniform(1.0, 1.25))
        else:
            deliver(item)
        if stopping.is_set():
            return
