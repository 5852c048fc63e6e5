"""From a member going unready to the controller's first write for its fleet, with 500 fleets present."""

import os
import random
import statistics
import time
from collections.abc import Iterator

from tests.bench.crowd import paced
from tests.bench.figures import Effort, Figure, ratio
from tests.bench.fleets import FLEETS, Fleets, fleets

CHANGES = 100
PER_SECOND = 5
GO_POLL_MILLISECONDS = 6000  # Its documented 5 to 7 s. A change waits for half of that on average.


def measure(effort: Effort) -> Iterator[Figure]:
    healthy, runs, loads = fleets(effort.size(FLEETS)), [], []
    for repeat in range(effort.repeats):
        runs.append(_milliseconds(healthy, random.Random(repeat).sample(healthy.names, effort.size(CHANGES))))
        loads.append(os.getloadavg()[0])
    median = Figure("median", [statistics.median(run) for run in runs], "ms", reach=100)
    slowest = [statistics.quantiles(run, n=100, method="inclusive")[-1] for run in runs]
    yield median
    yield Figure("99th percentile", slowest, "ms", reach=1000)
    yield ratio(median, Figure("half the Go operator's poll", [GO_POLL_MILLISECONDS / 2] * effort.repeats))
    yield Figure("load average", loads)


def _milliseconds(healthy: Fleets, chosen: list[str]) -> list[float]:
    """From before the change is sent until the API server has received the write."""
    changed_at = {}
    for fleet in paced(chosen, PER_SECOND):
        changed_at[fleet] = time.time()
        healthy.report(f"{fleet}-1", ready=False)
    for fleet in chosen:
        healthy.wait_for_reason(fleet, provisioned=False)
    for fleet in chosen:
        healthy.report(f"{fleet}-1", ready=True)
    healthy.wait_until_provisioned()
    writes = [write for write in healthy.requests(changed_at[chosen[0]]) if write.verb in ("patch", "update")]
    return [
        1000 * min(write.at - at for write in writes if write.name == fleet and write.at > at)
        for fleet, at in changed_at.items()
    ]
