"""A StatefulSet that no fleet owns, and an incident for `fleetlog record` to see."""

import time

from fleetlog.eventlog.objects import Event, Node, Pod
from fleetlog.projections.state import State
from tests.lab.api import NAMESPACE, Object
from tests.lab.baseline import NODE_ZONES
from tests.lab.fleet import Fleet
from tests.lab.lab import Lab
from tests.lab.objects import ZONE, name
from tests.lab.recorder import Recorder

NAME = "kafka"
MEMBERS = [f"{NAME}-{ordinal}" for ordinal in range(3)]
VICTIM = MEMBERS[-1]
SCENE_SECONDS = (
    15  # In the shipped recording, so that each state is wide enough to see and to name a time in.
)


def statefulset() -> Object:
    labels = {"app": NAME}
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": labels},
    }
    container = {"name": "broker", "image": "example.com/kafka:4", "resources": {"requests": {"cpu": "500m"}}}
    claim = {
        "storageClassName": "gp3-zonal",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "100Gi"}},
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": NAME},
        "spec": {
            "replicas": len(MEMBERS),
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [container], "topologySpreadConstraints": [spread]},
            },
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    }


def wait_until_running(recorder: Recorder) -> None:
    def running(state: State) -> bool:
        pods = (state.cluster.get(Pod, NAMESPACE, member) for member in MEMBERS)
        return all(pod and pod.status.phase == "Running" for pod in pods)

    recorder.wait_for(running, f"{NAME} to run")


def remove_zone(lab: Lab, zone: str) -> None:
    for node in (node for node, found in NODE_ZONES.items() if found == zone):
        lab.api.delete("Node", node)


def strand(lab: Lab, recorder: Recorder) -> str:
    """Remove every node from the zone of a member's disk, and return that zone."""
    members = Fleet(lab.api)
    zone = members.zone(VICTIM)
    remove_zone(lab, zone)
    recorder.wait_for(
        lambda state: all(node.metadata.labels[ZONE] != zone for node in state.cluster.all(Node)),
        "the nodes' removal to be recorded",
    )
    lab.api.delete("Pod", VICTIM, gracePeriodSeconds=0)
    recorder.wait_for(_refused, f"the scheduler to refuse {VICTIM}")
    return zone


def _refused(state: State) -> bool:
    pod = state.cluster.get(Pod, NAMESPACE, VICTIM)
    if pod is None or pod.spec.node_name or not pod.status.conditions:
        return False
    refusals = (event for event in state.cluster.all(Event) if event.reason == "FailedScheduling")
    return any(event.involved_object.uid == pod.metadata.uid for event in refusals)


def remove_the_evidence(lab: Lab, recorder: Recorder) -> None:
    lab.api.patch("StatefulSet", NAME, {"spec": {"replicas": len(MEMBERS) - 1}})
    recorder.wait_for(lambda state: not state.cluster.get(Pod, NAMESPACE, VICTIM), f"{VICTIM} to go")

    def none_left(state: State) -> bool:
        for event in lab.api.items("Event"):
            lab.api.delete("Event", name(event))
        return not any(event.metadata.namespace == NAMESPACE for event in state.cluster.all(Event))

    recorder.wait_for(none_left, "the Events to go")


def plain_statefulset(lab: Lab, recorder: Recorder) -> None:
    """The zone of a plain StatefulSet's disk loses its nodes. Then the Pod and all Events are deleted."""
    lab.api.create(statefulset())
    wait_until_running(recorder)
    time.sleep(SCENE_SECONDS)
    strand(lab, recorder)
    time.sleep(2 * SCENE_SECONDS)
    remove_the_evidence(lab, recorder)
