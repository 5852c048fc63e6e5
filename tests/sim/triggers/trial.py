"""One seed: run its faults among harmless changes, and note what each fault did.

A `watched` plan has one fault that hurts members. A `lone` plan adds the seed's faults of the controller,
which blind the log. A `mixed` plan is the seed's own, whose faults overlap.
"""

from contextlib import suppress
from functools import partial
from random import Random

from msgspec.structs import replace

from fleetlog.eventlog.files.reader import Reader
from fleetlog.eventlog.files.sources import Source
from fleetlog.projections.timeline.fold import Timeline
from fleetlog.projections.timeline.incidents import incidents, outages_in
from tests.sim.clock import WallClock
from tests.sim.cluster import set_condition
from tests.sim.faults import controller
from tests.sim.faults.catalogue import faults_of
from tests.sim.generate import plan_for
from tests.sim.manifests import NEIGHBOURS
from tests.sim.oracles.violation import Violation
from tests.sim.plane.nodes import new_node
from tests.sim.simulation import START, Simulation
from tests.sim.store import key
from tests.sim.triggers.verdicts import Injected, judged

MODES = ("watched", "lone", "mixed")
_OF_THE_CONTROLLER = faults_of(controller)
_FIRST_LISTS_SECONDS = 5
_SPARE = "spare"
_MISSED_AFTER_SECONDS = 50


class _InMemory(Reader):
    def __init__(self, entries):
        self._entries = entries

    def entries(self, after=0):
        return (entry for entry in self._entries if entry.position > after)


class _Traced(Simulation):
    """It notes each fault's own writes, and marks an evicted Pod as the API server does."""

    def __init__(self, plan):
        super().__init__(plan, START)
        self.injected = {}
        self._delete_pods_on = self.plane.machines.evict_from
        self.plane.machines.evict_from = self._evict_from

    def _evict_from(self, node):
        machines = self.plane.machines
        reason = "EvictionByEvictionAPI" if self._is_cordoned(node) else "DeletionByTaintManager"
        for pod in machines.pods_on(node):
            set_condition(self.store, WallClock(self.time), pod, "DisruptionTarget", True, reason=reason)
        self._delete_pods_on(node)

    def _is_cordoned(self, name):
        node = self.store.find("Node", "", name)
        return bool(node and node["spec"].get("unschedulable"))

    def _inject(self, fault, replica=None):
        version, told = self.store.version, len(self.story)
        super()._inject(fault, replica)
        for _, text in self.story[told:]:
            if text.startswith(f"* {fault.name} "):
                writes = range(version + 1, self.store.version + 1)
                self.injected[id(fault)] = Injected(
                    fault.name, text.split(" ", 2)[2], self.time.now, [*writes]
                )

    def _end(self, fault, course):
        version, injected = self.store.version, self.injected[id(fault)]
        super()._end(fault, course)
        injected.ended = self.time.now
        injected.writes += range(version + 1, self.store.version + 1)


def trial(mode, seed):
    """A verdict for each outage in the first replica's logs, but for those that began before their log."""
    return verdicts_of(*played(mode, seed))


def played(mode, seed):
    plan = replace(plan_for(seed), thorough=False)
    if mode != "mixed":
        noise = (it for it in plan.faults[1:] if mode == "lone" and it.name in _OF_THE_CONTROLLER)
        plan = replace(plan, faults=(plan.faults[0], *noise), setup=replace(plan.setup, running=True))
    sim = _Traced(plan)
    _add_decoys(sim, plan.faults[0].at, Random(seed))
    with suppress(Violation):  # `make sim` reports those. The log up to there is as good as any.
        sim.play()
    return [[*log.entries()] for log in sim.replicas[0].logs], [*sim.injected.values()], sim.truth


def verdicts_of(logs, injected, truth):
    verdicts = []
    for entries in filter(None, logs):
        timeline = Timeline(entries)
        chart = timeline.chart(min(entry.at for entry in entries), entries[-1].at)
        for outage in outages_in(
            incidents(chart, timeline, Source("log", _InMemory(entries)), is_dump=False)
        ):
            if outage.trigger or (outage.start - chart.start).total_seconds() > _FIRST_LISTS_SECONDS:
                verdicts.append(judged(outage, entries, injected, truth))
    return verdicts


def _add_decoys(sim, at, random):
    store, machines = sim.store, sim.plane.machines
    spare = new_node(_SPARE, "elsewhere")
    store.create(
        spare | {"status": spare["status"] | {"allocatable": {"cpu": "0", "memory": "0", "pods": "0"}}}
    )

    def any_node():
        return random.choice([node for node in store.list("Node") if key(node)[2] != _SPARE] or [spare])

    def label():
        store.patch(key(any_node()), {"metadata": {"labels": {"team": str(store.version)}}})

    def small_pod():
        spec = {"nodeName": key(any_node())[2], "containers": [{"name": "cron", "image": "cron"}]}
        store.create(
            {
                "kind": "Pod",
                "metadata": {"namespace": NEIGHBOURS, "name": f"cron{store.version}"},
                "spec": spec,
            }
        )

    for decoy in (label, label, small_pod, small_pod, partial(machines.cordon, _SPARE)):
        sim.agenda.after(at + random.uniform(-3, 3), decoy)
    sim.agenda.after(max(0, at - _MISSED_AFTER_SECONDS), partial(machines.fail, _SPARE))
