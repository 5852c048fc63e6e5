"""`make image`: the chart runs the built image on real kubelets. Its name keeps it out of `make test`."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.lab import chart, plain
from tests.lab.api import NAMESPACE
from tests.lab.baseline import OPERATOR_NAMESPACE, STORAGE_CLASS
from tests.lab.checks import assert_kept
from tests.lab.controller import LEASE, fleetlog
from tests.lab.credentials import RELEASE
from tests.lab.image.build import REPOSITORY, TAG, build_image
from tests.lab.kubelets import incidents
from tests.lab.kubelets.images import SANDBOX
from tests.lab.kubelets.provisioner import DRIVER
from tests.lab.kubelets.stage import Stage
from tests.lab.objects import is_ready, uid

REPLICAS = [f"{RELEASE}-0", f"{RELEASE}-1"]
TIME_SCALE = 20
START_SECONDS = 300  # The runtime copies the whole image for each container.
VALUES = {
    "image.repository": REPOSITORY,
    "image.tag": TAG,
    "networkPolicyEnforced": "true",
    "log.storageClassName": STORAGE_CLASS,
    "healStatefulSets": "true",
    "csiDrivers": f"{{{DRIVER}}}",
    "extraArgs": f"{{--unsafe-time-scale={TIME_SCALE}}}",
}


class Release:
    def __init__(self, lab):
        self.lab = lab

    def helm(self, *arguments):
        return chart.helm(*arguments, f"--kubeconfig={self.lab.kubeconfig}", "-n", OPERATOR_NAMESPACE)

    def kubectl(self, *arguments):
        result = self.lab.kubectl(f"--namespace={OPERATOR_NAMESPACE}", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def pods(self):
        return self.lab.api.items("Pod", OPERATOR_NAMESPACE)

    def holder(self):
        lease = self.lab.api.get("Lease", LEASE, OPERATOR_NAMESPACE)
        return lease and lease["spec"]["holderIdentity"].partition("_")[0]

    def check(self):
        for pod in self.pods():
            for status in pod["status"].get("containerStatuses", []):
                assert status["restartCount"] == 0, status["lastState"]

    def wait_until_ready(self, other_than=()):
        def ready():
            self.check()
            return len([pod for pod in self.pods() if is_ready(pod) and uid(pod) not in other_than]) == 2

        self.lab.wait_for(ready, "both replicas to be Ready", START_SECONDS)
        return self.lab.wait_for(self.holder, "a replica to lead")

    def fail_over(self):
        leader = self.holder()
        old = uid(self.lab.api.get("Pod", leader, OPERATOR_NAMESPACE))
        self.kubectl("delete", "pod", leader)
        self.wait_until_ready(other_than=[old])
        self.lab.wait_for(lambda: self.holder() not in ("", leader), "the other replica to lead")

    def fleetlog(self, *arguments):
        return fleetlog(*arguments, f"--kubeconfig={self.lab.kubeconfig}")

    def deletions(self, replica, recording):
        """Export its log with kubectl alone, and replay that here."""
        command = ["fleetlog", "export", "/var/lib/fleetlog/fleetlog.db", "-"]
        recording.write_text(self.kubectl("exec", replica, "--", *command))
        replay = json.loads(fleetlog("replay", recording, "-o", "json"))
        assert replay["identical"]
        return {action["target"] for action in replay["actions"] if action["type"] == "delete"}


@pytest.fixture(scope="module")
def release(kubelets, tmp_path_factory):
    kubelets.load(build_image(tmp_path_factory.mktemp("image")), kubelets.nodes[:2])
    kubelets.api.patch("Node", kubelets.nodes[2], {"spec": {"unschedulable": True}})
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    kubelets.api.patch("Namespace", OPERATOR_NAMESPACE, {"metadata": {"labels": labels}})
    release = Release(kubelets)
    release.helm("install", RELEASE, chart.CHART, *(f"--set={key}={value}" for key, value in VALUES.items()))
    release.wait_until_ready()
    kubelets.api.patch("Node", kubelets.nodes[2], {"spec": {"unschedulable": False}})
    return release


def start_kafka_in_one_zone(lab):
    """Return the spread that it lacks."""
    workload = plain.statefulset()
    workload["metadata"]["annotations"] = {"fleetlog/heal": "auto"}
    workload["spec"]["updateStrategy"] = {"rollingUpdate": {"partition": 2}}  # An edit restarts one member.
    spec, mounts = workload["spec"]["template"]["spec"], [{"name": "data", "mountPath": "/data"}]
    spec["containers"] = [{"name": "broker", "image": SANDBOX, "volumeMounts": mounts}]
    spec["terminationGracePeriodSeconds"] = 1
    spread = spec.pop("topologySpreadConstraints")
    lab.kubectl("cordon", *lab.nodes[1:]).check_returncode()
    lab.api.create(workload)
    lab.wait_for(lambda: all(is_ready(lab.api.get("Pod", it)) for it in plain.MEMBERS), "kafka to run")
    lab.kubectl("uncordon", *lab.nodes[1:]).check_returncode()
    return spread


def test_after_a_failover_the_report_on_the_cluster_tells_the_whole_incident(release, kubelets, tmp_path):
    api, claim = kubelets.api, f"data-{plain.VICTIM}"
    spread = start_kafka_in_one_zone(kubelets)
    volume = api.get("PersistentVolumeClaim", claim)["spec"]["volumeName"]
    edit = json.dumps({"spec": {"template": {"spec": {"topologySpreadConstraints": spread}}}})
    manager = "--field-manager=argocd-controller"
    kubelets.kubectl("patch", "statefulset", plain.NAME, "--patch", edit, manager).check_returncode()

    def announced():
        return any(event["reason"] == "MemberReplacementScheduled" for event in api.items("Event"))

    def healed():
        fresh = (api.get("PersistentVolumeClaim", claim) or {}).get("spec", {}).get("volumeName", volume)
        return fresh != volume and is_ready(api.get("Pod", plain.VICTIM))

    kubelets.wait_for(announced, "the announcement")
    stranded = datetime.now(UTC)
    release.fail_over()
    kubelets.wait_for(healed, "the new leader to heal the member", START_SECONDS)
    deleter = release.holder()
    release.fail_over()
    assert_kept(kubelets, volume)

    release.fleetlog("report", "cluster:", tmp_path / "incident.html")
    page = (tmp_path / "incident.html").read_text()
    assert "argocd-controller changed the topologySpreadConstraints of StatefulSet kafka" in page
    assert f"deleted claim {claim}" in page
    assert volume in page.partition("Kept disks")[2]
    assert f"deleted claim {claim}" in release.fleetlog("timeline", "cluster:", plain.NAME, "--since=-1h")

    why = release.fleetlog("why", plain.VICTIM, "-n", NAMESPACE, f"--at={stranded.isoformat()}")
    assert "argocd-controller" in why
    replicas = json.loads(release.fleetlog("replay", "cluster:", "-o", "json"))["replicas"]
    assert {pod for pod, it in replicas.items() if it["identical"] and it["decisions"]} == set(REPLICAS)
    deletion = {"type": "delete", "target": f"PersistentVolumeClaim/{claim}"}
    assert any(deletion.items() <= action.items() for action in replicas[deleter]["actions"])

    release.fleetlog("export", "cluster:", tmp_path / "joined.jsonl.gz")
    joined = json.loads(fleetlog("replay", tmp_path / "joined.jsonl.gz", "-o", "json"))
    assert joined["identical"]
    assert joined["decisions"] == sum(it["decisions"] for it in replicas.values())


def test_the_charts_pod_heals_a_member_and_keeps_its_log_through_an_upgrade(release, kubelets, tmp_path):
    leader = release.holder()
    controller = SimpleNamespace(time_scale=TIME_SCALE, check=release.check, log=tmp_path / "commands.db")
    incidents.corrupt_disk(Stage(kubelets, controller))

    healed = {"Pod/corrupt-2", "PersistentVolumeClaim/data-corrupt-2"}
    assert release.deletions(leader, tmp_path / "before.jsonl") == healed
    for replica in REPLICAS:
        lines = list(map(json.loads, release.kubectl("logs", replica).splitlines()))
        warnings = [line["msg"] for line in lines if line["level"].lower() != "info"]
        print(replica, *warnings, sep="\n")
        assert "fleetlog_leader" in release.kubectl(
            "exec", replica, "--", "wget", "-qO-", "localhost:8080/metrics"
        )

    old = set(map(uid, release.pods()))
    release.helm("upgrade", RELEASE, chart.CHART, "--reset-then-reuse-values", "--set=logFormat=text")
    release.wait_until_ready(other_than=old)
    assert release.deletions(leader, tmp_path / "after.jsonl") == healed

    release.helm("uninstall", RELEASE)
    kubelets.wait_for(lambda: not release.pods(), "the replicas to stop")
    print("After uninstall:", release.holder())
    assert kubelets.api.get("CelldFleet", "corrupt")
