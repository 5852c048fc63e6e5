"""Once the faults have stopped, each fleet is as it was asked to be, or says truly why it is not."""

from datetime import timedelta

from fleetlog.eventlog.objects import names
from tests.scenarios.invariants import no_mark_is_left
from tests.scenarios.transcript import describe
from tests.sim import manifests
from tests.sim.manifests import NAMESPACE
from tests.sim.oracles import terms
from tests.sim.oracles.cures import check_cures, check_plain_cures
from tests.sim.oracles.extras import check_routing
from tests.sim.oracles.violation import Violation
from tests.sim.statefulsets import condition
from tests.sim.store import deleting, key, uid

_AT_REST_FOR = timedelta(minutes=5)
_REACTION = timedelta(seconds=2)


def check_convergence(sim):
    try:
        no_mark_is_left(sim.store)
    except AssertionError as error:
        raise Violation("no finalizer of ours is left over", str(error)) from error
    for at, _, action, _ in sim.steps:
        if sim.time.now - at < _AT_REST_FOR and not _follows_a_kubelet(sim, at, action):
            raise Violation("the controller comes to rest", f"It still sends {action}.")
    for fleet in sim.store.list("CelldFleet"):
        _Outcome(sim, fleet).check()
    for workload in sim.store.list("StatefulSet"):
        if key(workload)[2] in manifests.PLAIN:
            check_plain_cures(sim, workload)
    sim.disks.check_at_rest()


def _follows_a_kubelet(sim, at, action):
    """A failing container never comes to rest, and the status may quote each of its reasons."""
    changes = (state.at for where in sim.truth.keys("Pod") for state in sim.truth.past(where))
    return describe(action) == "status" and any(at - _REACTION <= changed <= at for changed in changes)


class _Outcome:
    def __init__(self, sim, fleet):
        self._sim, self._store, self._fleet = sim, sim.store, fleet
        self._name, self._spec = fleet["metadata"]["name"], fleet["spec"]
        self._workload = sim.store.find("StatefulSet", NAMESPACE, self._name)
        self._status = condition(fleet, "Blocked")
        self._persistent = self._spec["profile"] == "PersistentFleet"
        ordinals = range(self._workload["spec"]["replicas"] if self._workload else 0)
        named = (sim.store.find(*terms.pod_key(self._name, ordinal)) for ordinal in ordinals)
        # A Pod that an earlier StatefulSet left behind is not ours to heal, and its member is missing.
        self._pods = [pod if terms.owned_by(pod, self._workload) else None for pod in named]

    def check(self):
        reason = self._status.get("reason")
        if obstacles := self._obstacles():
            self._require(reason in obstacles, "a blocked fleet gives a true reason", obstacles)
            self._require(self._status["status"] == "True", "a blocked fleet says so")
            return
        self._require(not deleting(self._fleet), "a deleted fleet goes")
        self._require(self._workload and all(self._support()), "a fleet's objects exist")
        template = self._workload["spec"]["template"]
        current = (template["spec"]["containers"][0]["image"], _restart_token(template))
        wanted = (self._spec["runtimeImage"], self._spec.get("maintenance", {}).get("restartToken"))
        self._require(current == wanted, "a changed template is applied")
        check_routing(self._store, self._fleet)
        check_cures(self._sim, self._fleet, self._pods)
        owed = next(self._owed(), None)
        self._require(not owed, f"what is due is done ({owed})")
        expected = self._standing()
        self._require(reason == expected, "the status is true", expected)
        matching = condition(self._fleet, "InfrastructureReady")["status"] == "True"
        self._require(matching or reason == "StorageIdentityConflict", "matching objects are reported")
        all_ready = str(all(map(terms.ready, self._pods)))
        self._require(condition(self._fleet, "Ready")["status"] == all_ready, "the Ready condition is true")

    def _require(self, holds, promise, expected=""):
        if not holds:
            said = f"{self._name} says {self._status.get('reason')}: {self._status.get('message')}"
            raise Violation(promise, f"{said}. Expected: {expected}" if expected else said)

    def _foreign(self, obj):
        return bool(obj) and terms.label(obj) != uid(self._fleet)

    def _support(self):
        return [self._store.find(*where) for where in terms.support_keys(self._name)]

    def _foreign_claim(self):
        claims = (self._store.find(*terms.claim_key(self._name, n)) for n in range(self._spec["replicas"]))
        return self._persistent and any(map(self._foreign, claims))

    def _pod_left_behind(self):
        return any(terms.placed(pod) and not self._foreign(pod) for pod in self._store.list("Pod"))

    def _obstacles(self):
        """The reasons that would be true, of those that stop everything."""
        store, fleet = self._store, self._fleet
        if deleting(store.get(*key(manifests.CRD))):
            return ["DeletionBlocked"]
        if deleting(fleet):
            held_up = self._foreign(self._workload) if self._workload else self._pod_left_behind()
            return ["DeletionBlocked"] if held_up else []
        reserved = [r["spec"] for r in store.list("CelldStorageReservation")]
        truths = {
            "MaintenancePaused": terms.paused(fleet),
            "StorageScopeConflict": any(
                r["bucket"] == self._spec["storage"]["bucket"] and r["fleetUID"] != uid(fleet)
                for r in reserved
            ),
            "InfrastructureBlocked": any(map(self._foreign, self._support())),
            "LifecycleBlocked": self._foreign(self._workload),
            "StorageIdentityConflict": not self._workload and self._foreign_claim(),
        }
        return [reason for reason, true in truths.items() if true]

    def _standing(self):
        if self._persistent and any(map(terms.unschedulable, self._pods)):
            return "MemberUnschedulable"
        if len(self._pods) < self._spec["replicas"] and self._foreign_claim():
            return "StorageIdentityConflict"
        done = len(self._pods) == self._spec["replicas"] and terms.rolled_out(self._workload)
        return "Provisioned" if done else "Provisioning"

    def _owed(self):
        """What is left to do. Every timer has long run out."""
        pods, wanted = self._pods, self._spec["replicas"]
        for pod in self._store.list("Pod"):
            if terms.owned_by(pod, self._workload):
                if deleting(pod):
                    yield "a force-delete"
                if any(gate["name"] == names.ZONE_GATE for gate in pod["spec"].get("schedulingGates", ())):
                    yield "the zone gate"
        down = [ordinal for ordinal, pod in enumerate(pods) if not terms.ready(pod)]
        only_a_leaver_is_down = len(down) == 1 and down[0] >= wanted and terms.live(pods[down[0]])
        if len(pods) > wanted and (terms.rolled_out(self._workload) or only_a_leaver_is_down):
            yield "scale-in"
        if len(pods) < wanted and all(map(terms.decided, pods)) and not self._foreign_claim():
            yield "growth"


def _restart_token(template):
    return template["metadata"].get("annotations", {}).get("celld.eric.dev/restart-token")
