"""The shortcuts, pressed in the real k9s. tmux is its terminal."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import binaries, plain
from tests.lab.api import NAMESPACE
from tests.lab.objects import condition
from tests.lab.process import Process
from tests.support.paths import ROOT

CONTEXT = 'it\'s "a" `touch ran`; $(touch ran) lab'
RETURN = "Press Enter to return to k9s."


class K9s:
    def __init__(self, lab, home):
        self._lab, self._tmux = lab, [shutil.which("tmux"), "-f", os.devnull, "-S", home / "tmux"]
        self.server = Process([*self._tmux, "-D"], home / "tmux.stderr")
        lab.wait_for((home / "tmux").exists, "tmux to listen")

    def tmux(self, *words):
        return subprocess.run([*self._tmux, *words], capture_output=True, text=True, check=True).stdout

    def showing(self, *texts, last=""):
        """The screen, once it has these."""
        screens = [""]

        def shown():
            screens[0] = self.tmux("capture-pane", "-pJ").rstrip()
            return all(text in screens[0] for text in texts) and screens[0].endswith(last)

        try:
            self._lab.wait_for(shown, f"k9s to show {texts}")
        finally:
            print(screens[0])
        return screens[0]

    def expect_answer(self, key, answer):
        self.tmux("send-keys", key)
        # The prompt alone proves nothing: k9s quotes the last command, and its answer may still be there.
        self.showing(answer, last=RETURN)
        self.tmux("send-keys", "Enter")
        self.showing("<shift-w>")


@pytest.fixture
def k9s(lab, tmp_path):
    """At the StatefulSets, in a context that is not the kubeconfig's current one."""
    if not shutil.which("tmux") and os.environ.get("CI") != "true":
        pytest.skip("tmux is not installed.")
    config = json.loads(lab.kubeconfig.read_text())
    config["contexts"][0]["name"], config["current-context"] = CONTEXT, ""
    (kubeconfig := tmp_path / "kube config").write_text(json.dumps(config))
    (plugins := tmp_path / ".config/k9s/plugins").mkdir(parents=True)
    shutil.copy(ROOT / "deploy/k9s/fleetlog.yaml", plugins)
    # Or it would ask GitHub for its latest release.
    (plugins.parent / "config.yaml").write_text("k9s: {skipLatestRevCheck: true}")
    env = [
        "env",
        "-i",
        f"HOME={tmp_path}",
        f"PATH={Path(sys.executable).parent}:{os.defpath}",
        "TERM=xterm",
        "LANG=C.UTF-8",
    ]
    flags = [
        f"--kubeconfig={kubeconfig}",
        f"--context={CONTEXT}",
        "--readonly",
        "--splashless",
        f"--logFile={tmp_path / 'k9s.log'}",
    ]
    started = K9s(lab, tmp_path)
    try:
        command = [*env, binaries.k9s(), *flags, "-n", NAMESPACE, "-c", "statefulsets"]
        started.tmux("new-session", "-d", "-x", "200", "-y", "80", "-c", tmp_path, *command)
        yield started
    finally:
        started.server.kill()


def test_why_answers_for_the_selected_row_and_timeline_asks_the_same_cluster(k9s, lab, tmp_path):
    workload = plain.statefulset()
    workload["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "none"}
    lab.api.create(workload)
    lab.wait_for(
        lambda: (
            [condition(pod, "PodScheduled").get("status") for pod in lab.api.items("Pod")] == ["False"] * 3
        ),
        "the scheduler to refuse the members",
    )

    k9s.showing("<shift-w>", "<shift-h>", "0/3")
    k9s.expect_answer("W", "3 Pods:")
    k9s.tmux("send-keys", "Enter")
    k9s.showing("<shift-w>", plain.MEMBERS[0], "Pending")
    k9s.expect_answer("W", "Pod:        fleets/kafka-0, unscheduled")
    k9s.expect_answer("H", "No release of fleetlog has a Pod in this cluster")
    assert not (tmp_path / "ran").exists()
