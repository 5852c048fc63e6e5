"""One line on a terminal's standard error that says what a slow command is doing."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread
from typing import TypeVar

from fleetlog.eventlog.files.sources import names_a_cluster

T = TypeVar("T")

PATIENCE_SECONDS = 2.0
_REFRESH_SECONDS = 0.25
_ERASE = "\x1b[K"


class ProgressLine:
    def __init__(self, doing: str) -> None:
        self.doing = doing
        """While it is empty nothing is shown, as when a login may be asking for a password."""

    def counting(self, doing: str, items: Sequence[T]) -> Iterator[T]:
        for number, item in enumerate(items, 1):
            self.doing = f"{doing} {number:,} of {len(items):,}"
            yield item


@contextmanager
def progress(doing: str = "") -> Iterator[ProgressLine]:
    """The line is gone again at the end, so print results after that."""
    state, done, began = ProgressLine(doing), Event(), time.monotonic()
    if not sys.stderr.isatty():
        yield state
        return

    def show() -> None:
        pause, shown = PATIENCE_SECONDS, False
        while not done.wait(pause):
            pause = _REFRESH_SECONDS
            if state.doing:
                shown = True
                _write(f"{state.doing} ({time.monotonic() - began:.0f} s){_ERASE}\r")
        if shown:
            _write(_ERASE)

    thread = Thread(target=show, daemon=True)
    thread.start()
    try:
        yield state
    finally:
        done.set()
        thread.join()


def reading(files: Sequence[str]) -> str:
    """Nothing for a cluster or a pipe, where a login may need the terminal."""
    return "Reading the input" if files and "-" not in files and not names_a_cluster(files[0]) else ""


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
