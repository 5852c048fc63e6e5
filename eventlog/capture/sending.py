"""The terms on which this thread's requests are sent. They reach down to the socket, past every wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from msgspec import Struct

# Each has a rate of its own, so a backlog in one cannot starve another.
Lane = Literal["read", "write", "urgent", "lease", "sample"]


class Terms(Struct, frozen=True):
    lane: Lane = "read"
    last_check: Callable[[], None] = lambda: None  # Runs just before the first byte, and may raise NotSent.


_USUAL = Terms()
_terms = ContextVar("terms", default=_USUAL)
current_terms = _terms.get


@contextmanager
def sending(terms: Terms) -> Iterator[None]:
    token = _terms.set(terms)
    try:
        yield
    finally:
        _terms.reset(token)
