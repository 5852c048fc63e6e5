"""Argo CD's own CLI runs the health check, on fleets as the controller leaves them."""

import json
import subprocess

import pytest

from tests.lab import binaries, faults
from tests.lab.changes import wait_for_reason
from tests.lab.examples import example
from tests.lab.fleet import FLEET, MANIFEST, MEMBERS
from tests.lab.objects import condition
from tests.support.paths import ROOT

ROUTING = example("extras")["spec"]["routing"]


@pytest.fixture
def health(lab, tmp_path):
    """The file is applied as its first lines say."""
    labels = {"app.kubernetes.io/part-of": "argocd"}
    settings, fleet = tmp_path / "argocd-cm.json", tmp_path / "fleet.json"
    metadata = {"name": "argocd-cm", "labels": labels}
    settings.write_text(json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
    patch = f"--patch-file={ROOT / 'deploy/argocd/health.yaml'}"
    settings.write_text(lab.kubectl("patch", "--local", f"--filename={settings}", patch, "-o=json").stdout)

    def assess(obj):
        fleet.write_text(json.dumps(obj))
        words = ["admin", "settings", "resource-overrides", "health", fleet, f"--argocd-cm-path={settings}"]
        env = {"HOME": str(tmp_path), "KUBECONFIG": str(lab.kubeconfig)}
        said = subprocess.run(
            [binaries.argocd(), *words], env=env, capture_output=True, text=True, check=True
        )
        return " ".join(line.partition(": ")[2] for line in said.stdout.splitlines())

    return assess


def test_a_fleets_health_follows_its_status(scene, health):
    def edit(**spec):
        return scene.api.patch("CelldFleet", FLEET, {"spec": spec})

    def after(reason):
        wait_for_reason(scene, reason)
        return health(scene.fleet.get())

    def after_routing(reason):
        scene.wait_for(lambda: condition(scene.fleet.get(), "RoutingReady").get("reason") == reason, reason)
        return after("Provisioned")

    unseen = "Progressing Waiting for the controller to see the latest spec"
    assert health(MANIFEST) == unseen
    assert after("Provisioned") == "Healthy Provisioned: All members are updated and ready"

    assert health(edit(maintenance={"paused": True})) == unseen
    assert after("MaintenancePaused").startswith("Suspended MaintenancePaused: ")

    edit(maintenance=None, routing=ROUTING)
    assert after_routing("AwaitingAddress").startswith("Progressing AwaitingAddress: ")
    scene.api.patch("Ingress", f"{FLEET}-routing", {"metadata": {"labels": None, "ownerReferences": None}})
    assert after_routing("RoutingError").startswith("Degraded RoutingError: ")
    edit(routing=None)
    assert after_routing("Disabled").startswith("Healthy ")

    faults.make_unready(scene, MEMBERS[0])
    assert after("Provisioning").startswith("Progressing Provisioning: ")

    scene.api.delete("ServiceAccount", MANIFEST["spec"]["serviceAccountName"])
    assert after("ServiceAccountMissing").startswith("Degraded ServiceAccountMissing: ")
