"""The Containerfile's install and entry command, with no container: a clean venv outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.lab import chart
from tests.lab.controller import fleetlog, install_crds
from tests.lab.fleet import Fleet
from tests.lab.replica import Replica
from tests.support.paths import ROOT

CONTAINERFILE = ROOT / "deploy/Containerfile"
PREFIX = "/opt/fleetlog"
INSTALL_SECONDS = 600


def instruction(keyword):
    (found,) = re.findall(rf"^{keyword} (.*)$", CONTAINERFILE.read_text(), re.M)
    return found


def copy_build_context(destination):
    lines = CONTAINERFILE.with_suffix(".dockerignore").read_text().splitlines()
    for allowed in (line[1:] for line in lines if line.startswith("!")):
        if (ROOT / allowed).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / allowed, destination / allowed, ignore=ignore)
        else:
            shutil.copy(ROOT / allowed, destination)


def files_under(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".pyc", ".md"))
    return {path.relative_to(folder) for path in found}


@pytest.fixture
def venv(tmp_path_factory):
    """What the build stage leaves in PREFIX, from a context that is deleted afterwards."""
    context, prefix = tmp_path_factory.mktemp("context"), tmp_path_factory.mktemp("opt")
    copy_build_context(context)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIP_COMPILE": "false",  # Byte-compiling the Kubernetes client takes most of the time.
    }
    command = instruction("RUN").replace(PREFIX, str(prefix))
    subprocess.run(command, shell=True, cwd=context, env=environment, timeout=INSTALL_SECONDS, check=True)

    (installed,) = prefix.glob("lib/*/site-packages/fleetlog")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for folder in project["tool"]["setuptools"]["package-dir"].values():
        assert files_under(installed / folder) == files_under(context / folder)
    shutil.rmtree(context)
    return prefix


def test_the_image_runs_the_charts_arguments_and_exports_its_live_log(lab, venv, tmp_path):
    (executable,) = json.loads(instruction("ENTRYPOINT"))
    entry = [venv / "bin" / executable]
    objects = chart.render(
        "metrics.serviceMonitor.enabled=true,metrics.prometheusRule.enabled=true", "healStatefulSets=true"
    )
    install_crds(lab)
    fleet, recording = Fleet(lab.api), tmp_path / "incident.jsonl"

    with Replica(lab, objects, tmp_path, entry) as replica:
        assert replica.passes("startupProbe")
        assert replica.passes("livenessProbe")
        fleet.create()
        lab.wait_for(lambda: lab.api.items("Pod"), "the controller to be at work")
        with recording.open("wb") as output:
            subprocess.run([*entry, "export", replica.log, "-"], stdout=output, check=True)
        lab.wait_for(fleet.is_provisioned, "the fleet to be Provisioned")
        metrics = replica.get("metrics", "/metrics")

    replay = json.loads(fleetlog("replay", recording, "-o", "json"))
    assert replay["identical"]
    assert "StatefulSet/ledger" in {action["target"] for action in replay["actions"]}

    (alerts,) = chart.of_kind(objects, "PrometheusRule")
    alerted = set(re.findall(r"(?:celld_fleet|fleetlog)_\w+", json.dumps(alerts)))
    assert len(alerted) == 11
    assert alerted <= set(re.findall(r"^# TYPE (\w+)", metrics, re.M))
