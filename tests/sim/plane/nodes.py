"""Machines: their kubelets, and what the node lifecycle controller does when one falls silent."""

from collections import Counter, defaultdict
from functools import partial

from fleetlog.eventlog.objects import names
from tests.sim.clock import WallClock
from tests.sim.cluster import claim_of, set_condition
from tests.sim.plane.volumes import volume_of
from tests.sim.statefulsets import ready
from tests.sim.store import deleting, key, uid

MISSING_IMAGE = f"ghcr.io/ewhauser/celld@sha256:{'0' * 64}"
_UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
_SILENCE_SECONDS = 50
_TOLERATION_SECONDS = 300


def new_node(name, zone):
    labels = {names.ZONE_LABEL: zone, "kubernetes.io/os": "linux", "kubernetes.io/hostname": name}
    room = {"cpu": "16", "memory": "64Gi", "ephemeral-storage": "500Gi", "pods": "110"}
    metadata = {"name": name, "labels": labels}
    return {"kind": "Node", "metadata": metadata, "spec": {}, "status": {"allocatable": room}}


class Machines:
    def __init__(self, store, agenda, plane_clock):
        self._store, self._agenda, self._plane_clock = store, agenda, plane_clock
        self._off = Counter()  # By node: how many faults keep it down.
        self._outages = Counter()  # By node: how many have ended.
        self.clocks = defaultdict(partial(WallClock, agenda.time))  # By node.
        self.crashing = Counter()  # By Pod name, or by the UID of a claim whose data it cannot start on.

    def fail(self, node):
        self._off[node] += 1
        if self._off[node] == 1:
            self._if_still_down(node, _SILENCE_SECONDS, self._give_up_on)
            self._if_still_down(node, _SILENCE_SECONDS + _TOLERATION_SECONDS, self.evict_from)

    def recover(self, node):
        self._off[node] -= 1
        if not self._off[node]:
            self._outages[node] += 1
            self._store.patch(("Node", "", node), {"spec": {"taints": None}})
            self.run_kubelets()

    def evict_from(self, node):
        for pod in self._pods_on(node):
            self._store.delete(key(pod))

    def run_kubelets(self):
        for pod in self._store.list("Pod"):
            node = pod["spec"].get("nodeName")
            if not node or self._off[node]:
                continue
            if deleting(pod):
                self._store.delete(key(pod), grace_seconds=0)
            else:
                self._report(pod, self._trouble(pod), self.clocks[node])

    def _trouble(self, pod):
        claim = claim_of(self._store, pod)
        if pod["spec"]["containers"][0]["image"] == MISSING_IMAGE:
            return "ImagePullBackOff"
        if claim and not ready(pod) and not volume_of(self._store, claim):
            return "ContainerCreating"
        if self.crashing[pod["metadata"]["name"]] > 0 or (claim and self.crashing[uid(claim)] > 0):
            return "CrashLoopBackOff"
        return None

    def _report(self, pod, trouble, clock):
        running = {"running": {"startedAt": pod["metadata"]["creationTimestamp"]}}
        state = {"waiting": {"reason": trouble}} if trouble else running
        containers = [{"name": "celld", "containerID": f"sim://{uid(pod)}", "state": state}]
        if ready(pod) == bool(trouble) or pod["status"].get("containerStatuses") != containers:
            number = int(uid(pod).removeprefix("uid-"))
            address = f"127.1.{number // 256}.{number % 256}"  # Nothing connects to it.
            status = {"phase": "Running", "podIP": address, "containerStatuses": containers}
            set_condition(self._store, clock, pod, "Ready", not trouble, status)

    def _if_still_down(self, node, seconds, then):
        outage = self._outages[node]
        self._agenda.after(seconds, lambda: self._outages[node] == outage and then(node))

    def _give_up_on(self, node):
        self._store.patch(("Node", "", node), {"spec": {"taints": [_UNREACHABLE]}})
        for pod in self._pods_on(node):
            set_condition(self._store, self._plane_clock, pod, "Ready", False)

    def _pods_on(self, node):
        return [pod for pod in self._store.list("Pod") if pod["spec"].get("nodeName") == node]
