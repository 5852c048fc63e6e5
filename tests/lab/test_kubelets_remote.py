"""`cluster:` through a real API server, kubelet and runtime, on the chart's Pods.

A script stands in for fleetlog there, and sends a simulated log. `make image` has the real one.
"""

import json
import random

import pytest

from fleetlog.eventlog.capture import execute
from fleetlog.eventlog.capture.api import ClusterChoice, Silent
from fleetlog.eventlog.capture.client import Client
from fleetlog.eventlog.files.recording import write_recording
from tests.lab import chart
from tests.lab.baseline import OPERATOR_NAMESPACE
from tests.lab.kubelets import images
from tests.lab.kubelets.cluster import start_kubelets
from tests.sim.plan import Fault
from tests.support.cli import fleetlog
from tests.support.replicas import CORRUPT_DISK, simulated

PODS = ["fleetlog-0", "fleetlog-1"]
NOISE = random.Random(0).randbytes(3 * 2**20)
SCRIPT = """#!/bin/sh
[ "$1" = export ] && exec cat "/$(hostname).jsonl.gz"
exec sleep 9999
"""


@pytest.fixture(scope="module")
def kubelet(kubelets_can_run):
    with start_kubelets("a") as lab:
        root = lab.layout.directory / "stand-in"
        images.add_busybox(lab.programs, root)
        (root / "bin/fleetlog").write_text(SCRIPT)
        (root / "bin/fleetlog").chmod(0o755)
        (root / "noise").write_bytes(NOISE)
        restart = Fault("restart", at=60, seconds=200, when="after commit pod")
        for pod, entries in zip(PODS, simulated(CORRUPT_DISK, restart), strict=True):
            write_recording(root / f"{pod}.jsonl.gz", entries)
        lab.load(lab.pack("localhost/stand-in:latest", root, ["fleetlog"]).archive)
        objects = chart.render("image.repository=localhost/stand-in,image.tag=latest,log.persistent=false")
        for found in chart.of_kind(objects, "ServiceAccount", "StatefulSet"):
            lab.api.apply(found)

        def running():
            return [it["status"]["phase"] for it in lab.api.items("Pod", OPERATOR_NAMESPACE)] == 2 * [
                "Running"
            ]

        lab.wait_for(running, "both replicas to run")
        yield lab


def run(lab, *command, timeout_seconds=None):
    client, output = Client(ClusterChoice(str(lab.kubeconfig), timeout_seconds=timeout_seconds)), bytearray()
    return client.execute(OPERATOR_NAMESPACE, PODS[0], "fleetlog", command, output.extend), output


def test_the_role_that_a_refusal_names_is_enough_to_read_the_history(kubelet):
    def timeline():
        window = ["--since=2026-01-01T10:00:00Z", "--until=2026-01-01T10:20:00Z", "-ojson"]
        user = [f"--kubeconfig={kubelet.kubeconfig}", "--as=jo"]
        return fleetlog("timeline", f"cluster:{OPERATOR_NAMESPACE}", *window, *user)

    def kubectl(*words, stdin=""):
        kubelet.kubectl("-n", OPERATOR_NAMESPACE, *words, stdin=stdin).check_returncode()

    assert f"You may not list Pods in namespace {OPERATOR_NAMESPACE}." in timeline().stderr
    kubectl("create", "role", "lister", "--verb=list", "--resource=pods")
    kubectl("create", "rolebinding", "lister", "--role=lister", "--user=jo")
    said = kubelet.wait_for(
        lambda: "may not list" not in (it := timeline().stderr) and it, "the right to list"
    )
    assert 'User "jo" cannot get resource "pods/exec"' in said

    kubectl("delete", "rolebinding", "lister")
    kubectl("apply", "-f-", stdin=said[said.index("apiVersion") :])
    kubectl("create", "rolebinding", "fleetlog-history", "--role=fleetlog-history", "--user=jo")
    result = kubelet.wait_for(
        lambda: "missing" not in (it := timeline()).stderr and not it.exit_code and it, "the role"
    )
    marks = [mark["message"] for member in json.loads(result.stdout)["members"] for mark in member["marks"]]
    assert {"delete Pod/ledger-1", "delete PersistentVolumeClaim/data-ledger-1"} <= set(marks)


@pytest.mark.parametrize("protocol", ["v5.channel.k8s.io", "v4.channel.k8s.io"])  # 1.29 has only the second.
def test_any_bytes_arrive_whole_and_a_failure_is_known(kubelet, protocol, monkeypatch):
    monkeypatch.setattr(execute, "PROTOCOLS", protocol)
    ended, output = run(kubelet, "cat", "/noise")
    assert ended.succeeded and output == NOISE

    ended, output = run(kubelet, "sh", "-c", "echo half; echo 'no room' >&2; exit 2")
    assert (ended, output) == (execute.Exit(False, "no room"), b"half\n")
    ended, _ = run(kubelet, "sh", "-c", "kill -9 $$")
    assert not ended.succeeded and "137" in ended.errors
    ended, _ = run(kubelet, "absent")
    assert not ended.succeeded and "executable file not found" in ended.errors


def test_a_silent_command_is_given_up_on(kubelet):
    with pytest.raises(Silent):
        run(kubelet, "sleep", "9999", timeout_seconds=0.5)
