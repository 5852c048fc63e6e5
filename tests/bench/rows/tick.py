"""CPU of one step among 10 fleets and 200 other Pods, and among a hundred times as many."""

import statistics
from collections.abc import Callable, Iterator
from itertools import count
from unittest.mock import Mock

import msgspec
from msgspec.structs import replace

from fleetlog.eventlog.capture.sightings import Sighting
from fleetlog.eventlog.objects import Pod, Resource, ServiceAccount
from fleetlog.eventlog.objects.decode import decode_object
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.eventlog.records import Observed
from tests.bench import pods
from tests.bench.figures import Effort, Figure, cpu_seconds, ratio
from tests.bench.fleets import numbered
from tests.lab.api import NAMESPACE
from tests.lab.baseline import STORAGE_CLASS
from tests.lab.examples import example
from tests.lab.standins.provisioner import DRIVER
from tests.scenarios.world import World
from tests.sim.process import MemoryLog, Process

FLEETS = 1000
PODS_PER_FLEET = 20
STEPS = 200
NOISE = 1.25


class Crowded:
    """Simulated fleets with a capacity policy, so that each has a wake. Time stands still."""

    def __init__(self, fleets: int) -> None:
        world = World()
        self._now = world.wall.now()
        self._versions = count(10**9)
        disks = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
        world.store.create({"kind": "StorageClass", "metadata": {"name": STORAGE_CLASS}} | disks)
        manifest = example("persistent-with-capacity")
        for fleet in (numbered(manifest, f"fleet{number}") for number in range(fleets)):
            world.store.create({"kind": "ServiceAccount", "metadata": fleet["metadata"]})
            world.store.create(fleet)
        process = Process(
            world.connection, world.probes, MemoryLog(), world.settings, world.wall.clock, Mock()
        )
        process.lead(True)
        while sum(iter(process.turn, False)):
            world.cluster.settle()
        self._controller, self._state = process.controller, process.controller.engine.state
        assert len(self._state.ledger.wakes) == fleets
        for number in range(PODS_PER_FLEET * fleets):
            pod = decode_object(KINDS["Pod"], msgspec.json.encode(pods.pod(number)))
            self._controller.step([Observed(pod)], self._now)

    def member_changes(self) -> Sighting:
        return self._changed(Pod, "fleet0-0")

    def account_changes(self) -> Sighting:
        return self._changed(ServiceAccount, "fleet0")

    def microseconds(self, happening: Callable[["Crowded"], Sighting]) -> float:
        """The median, which leaves out the rare step that writes a checkpoint."""

        def step() -> None:
            self._controller.step([happening(self)], self._now)
            assert self._controller.next_wake > self._now

        return 1e6 * statistics.median(cpu_seconds(step) for _ in range(STEPS))

    def _changed(self, kind: type[Resource], name: str) -> Sighting:
        found, version = self._state.cluster.get(kind, NAMESPACE, name), str(next(self._versions))
        labels = found.metadata.labels | {"change": version}
        metadata = replace(found.metadata, resource_version=version, labels=labels)
        return Observed(replace(found, metadata=metadata))


def measure(effort: Effort) -> Iterator[Figure]:
    few, many = Crowded(effort.size(FLEETS // 100)), Crowded(effort.size(FLEETS))
    for happening in (Crowded.member_changes, Crowded.account_changes):
        runs = [(few.microseconds(happening), many.microseconds(happening)) for _ in range(effort.repeats)]
        small, large = zip(*runs, strict=True)
        crowded = Figure(f"{happening.__name__.replace('_', ' ')}, among many", large, "µs")
        yield from (crowded, ratio(crowded, Figure("among few", small), reach=NOISE))
