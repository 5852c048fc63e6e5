"""A command that fleetlog prints must reach the cluster that the user chose."""

import json
import socket
import subprocess

import pytest
from msgspec.structs import replace

from fleetlog.cli.moment import Where
from fleetlog.eventlog.capture.api import ClusterChoice
from tests.support.cli import FLEETLOG, fleetlog
from tests.support.diagnosis_cases import make, node
from tests.support.forecast_cases import budget, deployment, dumped, statefulset

CONTEXT = "--context=prod"
PODS = deployment("web", ["a1"])
SPENT = budget("web", 1, 2)
BLOCKED_DRAIN = [node("a1"), *PODS, replace(SPENT, status=replace(SPENT.status, expected_pods=2))]
LET_GO = "To let it go: kubectl patch celldfleet cells -n shop"
FLEET = make(
    "CelldFleet",
    "cells",
    "shop",
    status={
        "conditions": [{"type": "Ready", "status": "False", "reason": "DeletionBlocked", "message": LET_GO}],
        "capacity": {"reason": "IncompleteMetrics"},
    },
)


@pytest.mark.parametrize(
    ("words", "objects", "expected"),
    [
        ("check --drain=a1", BLOCKED_DRAIN, f"fleetlog why {CONTEXT} -n shop"),
        ("check --drain=a1 -o json", BLOCKED_DRAIN, f"fleetlog why {CONTEXT} -n shop"),
        ("check", PODS, f"kubectl {CONTEXT} get nodes -A"),
        (
            "check",
            [node("a1"), *statefulset("db", ["a1"])[:2]],
            f"kubectl {CONTEXT} get persistentvolumeclaims",
        ),
        ("check --drain=typo", [node("a1"), *PODS], f"kubectl {CONTEXT} get nodes"),
        ("why", [node("a1")], f"kubectl {CONTEXT} get pods -A"),
        ("disks", PODS, f"kubectl {CONTEXT} get pv,pvc"),
        ("status", [FLEET], f"kubectl {CONTEXT} patch celldfleet"),
        ("status", [FLEET], f"kubectl {CONTEXT} top pods"),
    ],
)
def test_advice_and_errors_carry_the_flags_once(words, objects, expected, tmp_path):
    output = fleetlog(*words.split(), "-f", dumped(tmp_path, *objects), CONTEXT).output
    assert expected in " ".join(output.split())
    assert f"{CONTEXT} {CONTEXT}" not in output


@pytest.mark.parametrize("command", ["why", "heal db-0", "run"])
def test_a_cluster_that_does_not_answer_is_checked_in_the_same_context(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        cluster = {"server": f"https://127.0.0.1:{unanswered.getsockname()[1]}"}
        config = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "contexts": [{"name": "prod", "context": {"cluster": "c"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        command = [*FLEETLOG, *command.split(), "--kubeconfig=config", CONTEXT]
        said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert f"kubectl --kubeconfig=config {CONTEXT} version" in said


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kubectl get pv", "kubectl --as=me get pv"),
        ("fleetlog crds | kubectl apply -f -", "fleetlog crds | kubectl --as=me apply -f -"),
        ("run fleetlog disks restore pv-1, so", "run fleetlog disks restore --as-user=me pv-1, so"),
        ("`fleetlog disks -A`", "`fleetlog disks --as=me -A`"),
        ("fleetlog timeline cluster: db", "fleetlog timeline --as=me cluster: db"),
        ("fleetlog heal db-0 --as=me", None),
        ("fleetlog timeline fleetlog.db", None),
        ("Only kubectl output can be read, as fleetlog checks.", None),
    ],
)
def test_only_a_command_that_reaches_a_cluster_and_lacks_the_flags_gets_them(text, expected):
    assert Where(cluster=ClusterChoice(as_user="me")).in_prose(text) == (expected or text)
