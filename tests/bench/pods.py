"""An ordinary StatefulSet Pod of about 6 KB, as an API server serves it. Every row uses this one."""

import hashlib
import uuid
from datetime import UTC, datetime, timedelta

from tests.lab.api import NAMESPACE, Object

REPLICAS = 10  # Pods of one workload share a template. No two workloads do.
NODES = 300
CREATED = datetime(2026, 1, 5, 9, tzinfo=UTC)


def pod(number: int, change: int = 0) -> Object:
    """The Pod after so many changes, each of which flips its readiness."""
    whole = manifest(number) | {"status": status(number, change)}
    whole["metadata"] |= {
        "uid": _uid("pod", number),
        "resourceVersion": str(1_000_000 * (change + 1) + number),
        "generation": 1,
        "creationTimestamp": _time(number),
        "managedFields": [
            _managed("kube-controller-manager", _time(number), manifest(number), ("metadata", "spec")),
            _managed("kubelet", _time(number, change), whole, ("status",)) | {"subresource": "status"},
        ],
    }
    return whole


def manifest(number: int) -> Object:
    """What the Pod's controller creates."""
    workload, ordinal = divmod(number, REPLICAS)
    app = f"orders-{workload}"
    name = f"{app}-{ordinal}"
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": app, "uid": _uid("set", workload)}
    toleration = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "generateName": f"{app}-",
            "namespace": NAMESPACE,
            "labels": {
                "app.kubernetes.io/name": app,
                "app.kubernetes.io/part-of": "shop",
                "apps.kubernetes.io/pod-index": str(ordinal),
                "controller-revision-hash": f"{app}-{_hash('revision', workload)[:10]}",
                "statefulset.kubernetes.io/pod-name": name,
            },
            "annotations": {"checksum/config": _hash("config", workload), "prometheus.io/scrape": "true"},
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        },
        "spec": {
            "nodeName": f"ip-10-0-{number % NODES // 100}-{number % NODES}.eu-west-1.compute.internal",
            "hostname": name,
            "subdomain": app,
            "containers": [_container(workload)],
            "volumes": [
                {"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}},
                {"name": "config", "configMap": {"name": app, "defaultMode": 420}},
            ],
            "tolerations": [
                {"key": f"node.kubernetes.io/{state}", **toleration} for state in ("not-ready", "unreachable")
            ],
            "securityContext": {"fsGroup": 1000, "runAsNonRoot": True},
            "serviceAccountName": "default",
            "automountServiceAccountToken": False,
            "restartPolicy": "Always",
            "terminationGracePeriodSeconds": 30,
            "dnsPolicy": "ClusterFirst",
            "schedulerName": "default-scheduler",
            "enableServiceLinks": True,
            "preemptionPolicy": "PreemptLowerPriority",
            "priority": 0,
        },
    }


def status(number: int, change: int = 0) -> Object:
    """What the Pod's kubelet reports."""
    ready, workload = change % 2 == 0, number // REPLICAS
    steady = [(kind, True, 0) for kind in ("PodReadyToStartContainers", "Initialized", "PodScheduled")]
    flipping = [(kind, ready, change + 1) for kind in ("Ready", "ContainersReady")]
    unready = {"reason": "ContainersNotReady", "message": "containers with unready status: [app]"}
    host, address = (
        f"10.0.{number % NODES // 100}.{number % 100}",
        f"10.64.{number // 250 % 250}.{number % 250}",
    )
    return {
        "phase": "Running",
        "conditions": [
            {
                "type": kind,
                "status": str(true),
                "lastProbeTime": None,
                "lastTransitionTime": _time(number, at),
            }
            | ({} if true else unready)
            for kind, true, at in steady + flipping
        ],
        "hostIP": host,
        "hostIPs": [{"ip": host}],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": _time(number),
        "qosClass": "Burstable",
        "containerStatuses": [
            {
                "name": "app",
                "state": {"running": {"startedAt": _time(number, 1)}},
                "lastState": {},
                "ready": ready,
                "started": True,
                "restartCount": 0,
                "image": _container(workload)["image"],
                "imageID": f"registry.example.com/shop/orders-{workload}@sha256:{_hash('image', workload)}",
                "containerID": f"containerd://{_hash('container', number)}",
            }
        ],
    }


def _container(workload: int) -> Object:
    probe = {"httpGet": {"path": "/ready", "port": "http", "scheme": "HTTP"}, "timeoutSeconds": 1}
    own_name = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}
    return {
        "name": "app",
        "image": f"registry.example.com/shop/orders-{workload}:1.{workload % 40}.0",
        "imagePullPolicy": "IfNotPresent",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [
            {"name": "POD_NAME", "valueFrom": own_name},
            {"name": "DATABASE_URL", "value": f"postgres://orders-{workload}.db.svc:5432/orders"},
        ],
        "resources": {
            "requests": {"cpu": f"{100 + 50 * (workload % 7)}m", "memory": f"{256 * (1 + workload % 5)}Mi"},
            "limits": {"memory": "2Gi"},
        },
        "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "config", "mountPath": "/etc/app"}],
        "readinessProbe": probe | {"periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }


def _managed(manager: str, time: str, whole: Object, parts: tuple[str, ...]) -> Object:
    entry = {"manager": manager, "operation": "Update", "apiVersion": "v1", "time": time}
    return entry | {"fieldsType": "FieldsV1", "fieldsV1": _fields({part: whole[part] for part in parts})}


def _fields(value: object) -> Object:
    """Close to the API server's own field set, for the rows that have no server."""
    if isinstance(value, dict):
        return {f"f:{key}": _fields(item) for key, item in value.items()}
    if isinstance(value, list):
        keyed = ((key, item) for item in value for key in ("name", "type") if key in item)
        return {f'k:{{"{key}":"{item[key]}"}}': {".": {}} | _fields(item) for key, item in keyed}
    return {}


def _time(number: int, change: int = 0) -> str:
    return f"{CREATED + timedelta(seconds=number + 20 * change):%Y-%m-%dT%H:%M:%SZ}"


def _hash(what: str, number: int) -> str:
    return hashlib.sha256(f"{what} {number}".encode()).hexdigest()


def _uid(what: str, number: int) -> str:
    return str(uuid.UUID(_hash(what, number)[:32], version=4))
