"""Sixty unlike workloads on real kubelets, recorded as each is created, rolled out once and deleted."""

import random
import time
from pathlib import Path

from tests.lab.api import Object
from tests.lab.baseline import STORAGE_CLASS
from tests.lab.kubelets.cluster import start_kubelets
from tests.lab.kubelets.images import SANDBOX
from tests.lab.objects import ZONE, is_ready
from tests.lab.recorder import Recorder

TEMPLATES = 60
STUCK = 0  # This one's rollout asks for more memory than any node has.
REPLICAS = 2
PAUSE_SECONDS = 2  # Between a workload's stages, so that a time in whole seconds tells which it is of.

_AT_ONCE = 6
_PATIENCE_SECONDS = 300
_TEAMS = (
    "billing",
    "catalog",
    "checkout",
    "identity",
    "ingest",
    "media",
    "orders",
    "risk",
    "search",
    "shipping",
)
_PARTS = ("store", "api", "gateway", "queue", "indexer", "worker")
_SIDECARS = ("istio-proxy", "metrics-exporter", "log-shipper", "config-reloader")


def name_of(number: int) -> str:
    """Also that of its namespace."""
    return f"{_TEAMS[number // len(_PARTS)]}-{_PARTS[number % len(_PARTS)]}"


def record_workloads(log: Path, templates: int = TEMPLATES) -> None:
    with start_kubelets() as lab, Recorder(lab, log, "--all-namespaces"):
        for first in range(0, templates, _AT_ONCE):
            _play(lab, range(first, min(first + _AT_ONCE, templates)))


def _play(lab, numbers):
    def stage(act, done, what):
        for number in numbers:
            act(number, name_of(number), _workload(number))
        lab.wait_for(lambda: all(map(done, numbers)), what, _PATIENCE_SECONDS)
        time.sleep(PAUSE_SECONDS)

    def pods(number):
        return lab.api.items("Pod", name_of(number))

    def runs(number, release):
        found = [it for it in pods(number) if it["metadata"]["labels"]["release"] == release]
        if (number, release) == (STUCK, "2"):
            return any(it["status"].get("conditions") for it in found)
        return len(pods(number)) == sum(map(is_ready, found)) == REPLICAS

    def create(_, name, workload):
        lab.api.create({"kind": "Namespace", "metadata": {"name": name}})
        lab.wait_for(lambda: lab.api.get("ServiceAccount", "default", name), "a ServiceAccount")
        lab.api.create(workload)

    def roll(number, name, workload):
        template = workload["spec"]["template"]
        template["metadata"]["labels"]["release"] = "2"
        if number == STUCK:
            template["spec"]["containers"][0]["resources"] = {"requests": {"memory": "512Gi"}}
        lab.api.patch(workload["kind"], name, {"spec": {"template": template}}, name)

    def gone(number):
        return not pods(number) and not lab.api.items("PersistentVolumeClaim", name_of(number))

    stage(create, lambda number: runs(number, "1"), "the workloads to run")
    stage(roll, lambda number: runs(number, "2"), "their rollouts")
    stage(lambda _, name, workload: lab.api.delete(workload["kind"], name, name), gone, "them to go")


def _workload(number: int) -> Object:
    """A third are StatefulSets with a disk."""
    choose, name = random.Random(number), name_of(number)
    selector = {"matchLabels": {"app.kubernetes.io/name": name}}
    optional = {
        "app.kubernetes.io/instance": f"{name}-prod",
        "app.kubernetes.io/version": f"{choose.randrange(9)}.{choose.randrange(30)}.{choose.randrange(9)}",
        "app.kubernetes.io/managed-by": choose.choice(("Helm", "kustomize")),
        "helm.sh/chart": f"{name}-{choose.randrange(20)}.{choose.randrange(9)}.0",
        "team": name.partition("-")[0],
        "commit": f"{choose.getrandbits(48):012x}",
    }
    labels = dict(choose.sample(sorted(optional.items()), choose.randint(2, 6)))
    containers = [name.partition("-")[2], *choose.sample(_SIDECARS, choose.choice((0, 0, 1, 2)))]
    spread = {
        "maxSkew": 2,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    }
    pod = {
        "containers": [_container(it, choose) for it in containers],
        "initContainers": [_container("init", choose, ends=True)] * (choose.random() < 0.25),
        "topologySpreadConstraints": [spread] * (choose.random() < 0.5),
        "tolerations": [{"key": "dedicated", "value": optional["team"]}] * (choose.random() < 0.3),
        "nodeSelector": {"kubernetes.io/os": "linux"} if choose.random() < 0.5 else {},
        "volumes": [{"name": f"scratch-{it}", "emptyDir": {}} for it in range(choose.randrange(4))],
        "terminationGracePeriodSeconds": 1,
    }
    template = {"metadata": {"labels": labels | selector["matchLabels"] | {"release": "1"}}, "spec": pod}
    spec = {"replicas": REPLICAS, "selector": selector, "template": template}
    if stateful := number % 3 == 0:
        disk = {"requests": {"storage": f"{choose.randint(1, 500)}Gi"}}
        claim = {"storageClassName": STORAGE_CLASS, "accessModes": ["ReadWriteOnce"], "resources": disk}
        pod["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
        spec["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": "Delete"}
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet" if stateful else "Deployment",
        "metadata": {"name": name, "namespace": name, "labels": labels},
        "spec": spec,
    }


def _container(name: str, choose: random.Random, ends: bool = False) -> Object:
    requests = {"cpu": f"{choose.randint(1, 20)}m", "memory": f"{choose.randint(8, 96)}Mi"}
    container = {"name": name, "image": SANDBOX, "resources": {"requests": requests}}
    if ends:
        return container | {"command": ["true"]}
    probe = {"exec": {"command": ["true"]}, "periodSeconds": choose.choice((2, 3, 5))}
    return container | ({"readinessProbe": probe} if choose.random() < 0.6 else {})
