"""The rights that the manual lists are enough to create, heal and delete a fleet."""

import json
from contextlib import closing
from pathlib import Path

from tests.lab import incidents
from tests.lab.checks import stop_and_replay
from tests.lab.controller import Controller, install_crds
from tests.lab.fleet import FLEET
from tests.lab.scene import Scene
from tests.lab.statuses import Statuses

MANUAL = Path(__file__).parents[2] / "docs/operating.md"
NAME = "documented-rights"


def documented_rules():
    section = MANUAL.read_text().partition("## Rights")[2].partition("##")[0].replace("`", "")
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return [
        {
            "apiGroups": ["" if group == "core" else group],
            "resources": resources.split(", "),
            "verbs": verbs.split(", "),
        }
        for group, resources, verbs in rows[1:]
    ]


def restricted_kubeconfig(lab, path):
    lab.api.create({"kind": "ServiceAccount", "metadata": {"name": NAME}})
    lab.api.apply({"kind": "ClusterRole", "metadata": {"name": NAME}, "rules": documented_rules()})
    lab.api.apply(
        {
            "kind": "ClusterRoleBinding",
            "metadata": {"name": NAME},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "namespace": "fleets", "name": NAME}],
        }
    )
    config = json.loads(lab.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = lab.kubectl("create", "token", NAME).stdout.strip()
    path.write_text(json.dumps(config))
    return path


def test_the_documented_rights_are_enough(lab, tmp_path):
    kubeconfig = restricted_kubeconfig(lab, tmp_path / "config")
    install_crds(lab)

    class Restricted(Controller):
        @property
        def command(self):
            return [*super().command, f"--kubeconfig={kubeconfig}"]  # The last one counts.

    log = tmp_path / "fleetlog.db"
    with (
        Restricted(lab, log, time_scale=60) as controller,
        closing(Statuses(lab, tmp_path / "s")) as statuses,
    ):
        scene = Scene(lab, controller, statuses, print)
        scene.fleet.create()
        scene.wait_until_provisioned()
        incidents.lost_volume(scene)
        lab.api.delete("CelldFleet", FLEET)
        scene.wait_for(lambda: scene.fleet.get() is None, "the fleet to go")
        stop_and_replay(scene)
    output = log.with_suffix(".stderr").read_text()
    assert "delete PersistentVolumeClaim/" in output
    assert "forbidden" not in output
