"""Who changed what, as a real API server and kubectl record it."""

import json

from fleetlog.eventlog.objects import Pod, StatefulSet
from tests.lab import plain
from tests.lab.api import NAMESPACE
from tests.lab.baseline import NODE_ZONES
from tests.lab.controller import fleetlog
from tests.lab.fleet import Fleet
from tests.lab.recorder import Recorder


def test_each_incident_names_its_edit_and_the_tool_that_made_it(lab, tmp_path):
    log, workload = tmp_path / "log.db", f"statefulset/{plain.NAME}"

    def kubectl(*words):
        lab.kubectl(*words).check_returncode()

    def wait_until_rolled_out(generation):
        def rolled_out(state):
            found = state.cluster.get(StatefulSet, NAMESPACE, plain.NAME)
            return found and found.metadata.generation == generation and found.rolled_out

        recorder.wait_for(rolled_out, f"generation {generation} to be rolled out")

    def refused(state):
        pod = state.cluster.get(Pod, NAMESPACE, plain.MEMBERS[1])
        return pod and not pod.spec.node_name and pod.status.conditions

    with Recorder(lab, log, "-A") as recorder:
        lab.api.create(plain.statefulset())
        wait_until_rolled_out(1)
        kubectl("scale", workload, "--replicas=2")
        wait_until_rolled_out(2)
        kubectl("set", "env", workload, "TOKEN=hunter2-marker", "--field-manager=helm")
        wait_until_rolled_out(3)
        node = Fleet(lab.api).node(plain.MEMBERS[0])
        kubectl("drain", node, "--force", "--ignore-daemonsets", f"--pod-selector=app={plain.NAME}")
        recorder.wait_for(lambda state: _runs_elsewhere(state, node), "the evicted member to return")
        kubectl("set", "resources", workload, "--requests=cpu=500", "--field-manager=argocd-controller")
        recorder.wait_for(refused, "the scheduler to refuse the new Pod")

    output = fleetlog("timeline", log, plain.NAME, "-o", "json")
    assert "hunter2" not in output
    told = [
        (incident["kind"], trigger["summary"], sorted({it["member"] for it in incident["outages"]}))
        for incident in json.loads(output)["incidents"]
        for trigger in incident["triggers"]
    ]
    hidden = "helm changed the Pod template of StatefulSet kafka, in a field that the log does not show"
    assert [it[:2] for it in told[:1]] == [
        ("scaling", "kubectl scaled StatefulSet kafka from 3 to 2 members")
    ]
    assert told[1:] == [
        ("rollout", hidden, plain.MEMBERS[:2]),
        ("outage", f"kubectl cordoned node {node}", plain.MEMBERS[:1]),
        (
            "rollout",
            "argocd-controller changed the cpu request of StatefulSet kafka from 500m to 500",
            ["kafka-1"],
        ),
    ]


def _runs_elsewhere(state, node):
    pod = state.cluster.get(Pod, NAMESPACE, plain.MEMBERS[0])
    ready = pod and any(it.type == "Ready" and it.true for it in pod.status.conditions)
    return ready and pod.spec.node_name != node


def test_what_keeps_each_member_from_its_node_is_named_among_harmless_changes(lab, tmp_path):
    log, fleet, workload = tmp_path / "log.db", Fleet(lab.api), plain.statefulset()
    workload["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "db"}

    def kubectl(*words):
        lab.kubectl(*words).check_returncode()

    def zone_of(member):
        return [node for node, zone in NODE_ZONES.items() if zone == fleet.zone(member)]

    def place(name, node, cpu, **more):
        container = {"name": "main", "image": "example.com/main:1", "resources": {"requests": {"cpu": cpu}}}
        spec = {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container], **more}
        lab.api.create({"kind": "Pod", "metadata": {"name": name}, "spec": spec})

    def all_refused(state):
        pods = [state.cluster.get(Pod, NAMESPACE, member) for member in plain.MEMBERS]
        return all(pod and not pod.spec.node_name and pod.status.conditions for pod in pods)

    kubectl("label", "nodes", "--all", "pool=db")
    with Recorder(lab, log, "-A") as recorder:
        lab.api.create(workload)
        recorder.wait_for(lambda state: any(it.rolled_out for it in state.cluster.all(StatefulSet)), "kafka")
        tainted, relabelled, crowded = map(fleet.node, plain.MEMBERS)
        zones = list(map(zone_of, plain.MEMBERS))
        [other] = set(zones[2]) - {crowded}
        place("hog-beside", other, "3800m")
        recorder.wait_for(lambda state: _has_a_node(state, "hog-beside"), "the other node to be full")
        kubectl("create", "priorityclass", "hogs", "--value=1000")
        place("hog", crowded, "3800m", priorityClassName="hogs")
        recorder.wait_for(lambda state: _has_a_node(state, "hog"), "kafka-2 to be preempted")
        kubectl("delete", "priorityclass", "hogs")
        kubectl("label", "nodes", *zones[1], "pool=web", "--overwrite", "--field-manager=terraform")
        kubectl("label", "nodes", "--all", "team=data", "--field-manager=bystander")
        place("cron", relabelled, "1m")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": plain.MEMBERS[1]}}
        lab.api.request("POST", f"/api/v1/namespaces/{NAMESPACE}/pods/{plain.MEMBERS[1]}/eviction", eviction)
        kubectl("taint", "nodes", *zones[0], "gpu=yes:NoExecute", "--field-manager=node-tool")
        recorder.wait_for(all_refused, "the scheduler to refuse every member")

    outages = json.loads(fleetlog("timeline", log, plain.NAME, "-o", "json"))["outages"]
    told = {it["member"]: (it["trigger"]["summary"], (it["stopped_by"] or {}).get("kind")) for it in outages}
    assert told == {
        "kafka-0": (f"node-tool tainted node {tainted} with gpu=yes:NoExecute", None),
        "kafka-1": (f"terraform changed the label pool of node {relabelled} from db to web", "eviction"),
        "kafka-2": (f"Pod fleets/hog took the room on node {crowded} in {NODE_ZONES[crowded]}", "preemption"),
    }


def _has_a_node(state, name):
    return (pod := state.cluster.get(Pod, NAMESPACE, name)) and pod.spec.node_name
