"""What it costs a reader to take in every Pod of a crowded cluster."""

from functools import cache
from typing import NamedTuple

from tests.bench.crowd import crowd
from tests.bench.figures import Effort
from tests.bench.reader import loaded

PODS = 10_000


class Intake(NamedTuple):
    cpu_seconds: float
    resident_bytes: int


def intakes(names: tuple[str, ...], effort: Effort) -> dict[str, tuple[Intake, ...]]:
    """The readers take turns within each repeat."""
    rounds = [
        [_intake(name, effort.size(PODS), repeat) for name in names] for repeat in range(effort.repeats)
    ]
    return dict(zip(names, zip(*rounds, strict=True), strict=True))


@cache  # One run gives both the CPU and the memory.
def _intake(name: str, pods: int, _repeat: int) -> Intake:
    with loaded(name, crowd(pods).lab) as reader:
        cpu_seconds, resident_bytes = reader.cpu_seconds(), reader.resident_bytes()
        reader.begin()
        reader.wait_for(pods)
        cpu_seconds, resident_bytes = (
            reader.cpu_seconds() - cpu_seconds,
            reader.resident_bytes() - resident_bytes,
        )
        return Intake(cpu_seconds + pods * reader.packing_seconds(), resident_bytes)
