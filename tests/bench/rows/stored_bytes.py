"""Bytes on disk per event, for 500 Pods that are listed and then change four times each."""

import statistics
from collections.abc import Iterator

import msgspec

from tests.bench.crowd import crowd
from tests.bench.figures import Effort, Figure, ratio
from tests.bench.reader import loaded
from tests.lab.controller import fleetlog

PODS = 500
CHANGES_PER_POD = 4


def measure(effort: Effort) -> Iterator[Figure]:
    """Sizes do not vary, so this is not repeated."""
    pods = crowd(effort.size(PODS))
    events = (1 + CHANGES_PER_POD) * pods.size
    with loaded("fleetlog", pods.lab) as reader:
        reader.begin()
        reader.wait_for(pods.size)
        changed = pods.change(CHANGES_PER_POD * pods.size)
        reader.wait_for(events)
    recording = reader.log.with_suffix(".jsonl.gz")
    fleetlog("export", reader.log, recording)

    sizes = (len(msgspec.json.encode({"type": "MODIFIED", "object": pod})) for pod in changed)
    raw = Figure("watch event", [statistics.mean(sizes)], "bytes")
    log = Figure("log", [reader.log.stat().st_size / events], "bytes")
    packed = Figure("recording", [recording.stat().st_size / events], "bytes")
    yield from (raw, log, packed, ratio(log, raw, reach=1 / 4), ratio(packed, raw, reach=1 / 40))
