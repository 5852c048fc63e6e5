"""What a log, a recording and a dump have in common."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterator
from datetime import datetime

from fleetlog.eventlog.records import Checkpoint, Entry


class Reader(ABC):
    """Only `entries` must be written. A reader that can skip ahead overrides the others, for speed."""

    note = ""
    cut: str | None = None  # Where it breaks off. Known once it has been read that far.

    @property
    def is_long(self) -> bool:
        """Whether it is known to take more than a few seconds to read."""
        return False

    @abstractmethod
    def entries(self, after: int = 0) -> Iterator[Entry]:
        """In order of position, as often as they are asked for."""

    def entries_mentioning(
        self, words: Collection[str], after: int, until: datetime | None, *, only_pods: bool
    ) -> Iterator[Entry]:
        """At least the entries up to a time that bear on a Pod or a fleet with a word in its name."""
        return self.entries(after)

    def last_entry(self) -> Entry:
        """Of a reader that has entries."""
        return deque(self.entries(), maxlen=1)[0]

    def checkpoint_position(self, until: datetime | None) -> int | None:
        """Of the last checkpoint that is no later than the time."""
        position = None
        for entry in self.entries():
            if until is not None and entry.at > until:
                break
            if isinstance(entry.record, Checkpoint):
                position = entry.position
        return position
