"""Which controller hears of which kind, and how long it takes."""

from functools import partial

from tests.sim.agenda import Chore
from tests.sim.clock import WallClock
from tests.sim.cluster import protect_claims
from tests.sim.plane import volumes
from tests.sim.plane.nodes import Machines
from tests.sim.plane.scheduler import Scheduler
from tests.sim.statefulsets import collect_garbage, run_statefulsets
from tests.sim.store import key, uid

_CLAIM, _VOLUME = "PersistentVolumeClaim", "PersistentVolume"


class ControlPlane:
    def __init__(self, store, agenda, random_for):
        self.store = store
        clock = WallClock(agenda.time)
        self.machines = Machines(store, agenda, clock)
        self.scheduler = Scheduler(store, clock, random_for("placement"))
        controllers = {
            "statefulsets": (partial(run_statefulsets, self), (0.01, 0.5), ("StatefulSet", "Pod", _CLAIM)),
            "scheduler": (self.scheduler.run, (0.01, 0.5), ("Pod", "Node", _CLAIM, _VOLUME)),
            "kubelets": (self.machines.run_kubelets, (0.5, 12), ("Pod", "Node", _VOLUME)),
            "provisioner": (partial(volumes.provision_claims, store), (1, 6), (_CLAIM,)),
            "volume-binder": (partial(volumes.notice_losses, store), (0.1, 15), (_VOLUME,)),
            "claim-protection": (partial(protect_claims, self), (0.01, 1), ("Pod", _CLAIM)),
            "garbage-collector": (self._collect_garbage, (0.01, 2), ("StatefulSet", "Pod")),
        }
        self.chores, self._interested = {}, {}
        for name, (work, seconds, kinds) in controllers.items():
            self.chores[name] = Chore(agenda, random_for(name), seconds, work)
            for kind in kinds:
                self._interested.setdefault(kind, []).append(self.chores[name])
        store.listeners.append(self._changed)

    def _changed(self, change):
        for chore in self._interested.get(change.object["kind"], ()):
            chore.ask()

    def _collect_garbage(self):
        collect_garbage(self)
        owners = set(map(uid, self.store.list("StatefulSet")))
        for pod in self.store.list("Pod"):
            if any(owner["uid"] not in owners for owner in pod["metadata"].get("ownerReferences", ())):
                self.store.delete(key(pod))
