"""CPU per watch event at 100 a second, with all readers on the same events."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from tests.bench.crowd import crowd
from tests.bench.figures import Effort, Figure, ratio
from tests.bench.reader import loaded

PODS = 500
EVENTS = 1500
PER_SECOND = 100
NAMES = ("fleetlog", "kopf", "client")


def measure(effort: Effort) -> Iterator[Figure]:
    pods, events = crowd(effort.size(PODS)), effort.size(EVENTS)
    costs, rates = {name: [] for name in NAMES}, []
    with ExitStack() as stack:
        readers = [stack.enter_context(loaded(name, pods.lab)) for name in NAMES]
        for reader in readers:
            reader.begin()
        for reader in readers:
            reader.wait_for(pods.size)
        for repeat in range(1, effort.repeats + 1):
            before, began = [reader.cpu_seconds() for reader in readers], time.monotonic()
            pods.change(events, PER_SECOND)
            rates.append(events / (time.monotonic() - began))
            for reader, cpu_seconds in zip(readers, before, strict=True):
                reader.wait_for(pods.size + repeat * events)
                each = (reader.cpu_seconds() - cpu_seconds) / events
                costs[reader.name].append(1e6 * (each + reader.packing_seconds()))
    ours, kopf, client = (Figure(name, values, "µs") for name, values in costs.items())
    yield Figure("rate", rates, "a second")
    yield from (ours, kopf, client, ratio(ours, kopf, reach=1 / 5), ratio(ours, client))
