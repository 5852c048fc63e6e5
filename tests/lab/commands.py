"""`heal` and `disks` as a person runs them: in a shell, on a plain StatefulSet whose zone has gone."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.lab import plain
from tests.lab.api import NAMESPACE
from tests.lab.objects import ZONE, condition, is_ready, name, uid
from tests.lab.waiting import TIMEOUT_SECONDS

VICTIM = plain.VICTIM
CLAIM = f"data-{VICTIM}"


class Terminal:
    def __init__(self, lab, directory):
        self.lab, self.api, self.directory = lab, lab.api, directory
        # It is given as a flag, with a name that needs quoting, so a printed command must carry it.
        config = json.loads(lab.kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = NAMESPACE
        (directory / "the lab's").write_text(json.dumps(config))

    def paste(self, line, status=0):
        path = os.pathsep.join((str(Path(sys.executable).parent), str(self.lab.plane.bin), os.defpath))
        result = subprocess.run(
            line,
            shell=True,
            cwd=self.directory,
            env={"PATH": path, "HOME": str(self.directory), "KUBECONFIG": os.devnull},
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        print(f"$ {line}\n{result.stdout}{result.stderr}")
        assert result.returncode == status
        return Output(result)

    def fleetlog(self, words, status=0):
        return self.paste(f'fleetlog {words} --kubeconfig "the lab\'s"', status)

    def start_statefulset(self, *more_claims):
        workload = plain.statefulset()
        templates = workload["spec"]["volumeClaimTemplates"]
        templates += [templates[0] | {"metadata": {"name": claim}} for claim in more_claims]
        self.api.create(workload)
        pods = lambda: (self.api.get("Pod", member) for member in plain.MEMBERS)  # noqa: E731
        self.lab.wait_for(lambda: all(pod and is_ready(pod) for pod in pods()), "the members to be Ready")

    def strand(self):
        """Remove the nodes of the victim's zone, and return them."""
        zone = self.api.get("Node", self.api.get("Pod", VICTIM)["spec"]["nodeName"])["metadata"]["labels"][
            ZONE
        ]
        nodes = [node for node in self.api.items("Node") if node["metadata"]["labels"][ZONE] == zone]
        for node in nodes:
            self.api.delete("Node", name(node))
        self.evict()
        return nodes

    def evict(self):
        """Delete the victim's Pod, whose successor can have no node."""
        self.api.delete("Pod", VICTIM, gracePeriodSeconds=0)

        def refused():
            pod = self.api.get("Pod", VICTIM)
            return pod and condition(pod, "PodScheduled").get("reason") == "Unschedulable"

        self.lab.wait_for(refused, "the scheduler to refuse the Pod")

    def bring_back(self, nodes):
        for node in nodes:
            metadata = {"name": name(node), "labels": node["metadata"]["labels"]}
            size = {key: node["status"][key] for key in ("capacity", "allocatable")}
            self.api.create({"kind": "Node", "metadata": metadata, "status": size})
        usable = lambda node: is_ready(node) and not node["spec"].get("taints")  # noqa: E731
        self.lab.wait_for(lambda: all(map(usable, self.api.items("Node"))), "the nodes to be Ready")

    def volume(self, claim=CLAIM):
        return self.api.get("PersistentVolumeClaim", claim)["spec"]["volumeName"]

    def policy(self, volume):
        return self.api.get("PersistentVolume", volume)["spec"]["persistentVolumeReclaimPolicy"]

    def snapshot(self):
        """All that a command could change."""
        kinds = ("Pod", "PersistentVolumeClaim", "PersistentVolume")
        marks = lambda it: sorted(k for k in it["metadata"].get("annotations", ()) if "fleetlog" in k)  # noqa: E731
        return {uid(it): (it["spec"], marks(it)) for kind in kinds for it in self.api.items(kind)}


class Output:
    def __init__(self, result):
        self.stdout = result.stdout
        self.said, self.told = (" ".join(text.split()) for text in (result.stdout, result.stderr))

    def command(self, beginning):
        """The last one that was printed to be pasted."""
        return re.findall(rf"^ +({re.escape(beginning)}.*)", self.stdout, re.M)[-1]
