"""A bounded queue for one reader, who is woken only when something should not wait for its next look.

Waking and committing cost more than an event does, so what can wait shares them. Order is kept.
"""

import threading
from contextlib import suppress
from queue import Empty, Queue
from typing import Generic, TypeVar

T = TypeVar("T")

CAPACITY = 1000  # When it is full the feeds stop reading, and the API server holds the rest.
STEP_ITEMS = 100


class Inbox(Generic[T]):
    def __init__(self) -> None:
        self._items: Queue[T] = Queue(CAPACITY)
        self._pressing = threading.Event()

    def empty(self) -> bool:
        return self._items.empty()

    def put(self, item: T, can_wait: bool = False) -> None:
        self._items.put(item)
        if not can_wait or self._items.qsize() >= STEP_ITEMS:
            self._pressing.set()

    def take(self, timeout_seconds: float, most: int = STEP_ITEMS) -> list[T]:
        """The oldest items, as soon as any is pressing or else at the timeout."""
        self._pressing.wait(timeout_seconds)
        self._pressing.clear()
        items: list[T] = []
        with suppress(Empty):
            while len(items) < most:
                items.append(self._items.get_nowait())
            self._pressing.set()  # A pressing one may be behind these.
        return items
