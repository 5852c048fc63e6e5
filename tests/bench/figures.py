"""What a row is given, and what it gives back."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

GROWTH = 12  # "About tenfold", for ten times the size.


class Effort(NamedTuple):
    repeats: int
    scale: float

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))


class Figure(NamedTuple):
    what: str
    values: Sequence[float]  # One for each repeat.
    unit: str = ""
    reach: float | None = None  # The most that the median may be.

    def __str__(self) -> str:
        median = statistics.median(self.values)
        line = f"{self.what}: {_number(median)} {self.unit}".rstrip()
        if len(self.values) > 1:
            line += f" ({_number(min(self.values))} to {_number(max(self.values))})"
        if self.reach is not None:
            line += f"; reach {_number(self.reach)}: {'met' if median <= self.reach else 'MISSED'}"
        return line


def ratio(ours: Figure, peer: Figure, reach: float | None = None) -> Figure:
    """Taken repeat by repeat, so that both sides met the same machine."""
    values = [mine / theirs for mine, theirs in zip(ours.values, peer.values, strict=True)]
    return Figure(f"{ours.what} / {peer.what}", values, reach=reach)


def growth(tenth: Figure, whole: Figure) -> Figure:
    return ratio(whole, tenth, reach=GROWTH)._replace(what=f"{whole.what}, against a tenth of the size")


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
