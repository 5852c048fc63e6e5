"""What the Go operator leaves in a cluster, written out independently of our renderer."""

import hashlib
import json

import yaml

from tests.lab import extras
from tests.lab.api import KINDS, Api, Object, path
from tests.lab.checks import ANNOTATION, FINALIZER, LABEL
from tests.lab.examples import create_fleet, labelled
from tests.lab.fleet import claim_of
from tests.lab.lab import Lab
from tests.lab.objects import ZONE, is_ready, name, uid

FLEET_FINALIZER = "celld.eric.dev/lifecycle-protection"
_CRD = "celldfleets.celld.eric.dev"

# What it hashes for each example: the stored spec, with its own choice and order of keys.
_HASHED = {
    "ledger": '{"profile":"PersistentFleet","replicas":3,"serviceAccountName":"ledger-celld","storage":'
    '{"bucket":"example-ledger-cells","region":"eu-west-1","storageClassName":"gp3-zonal","sizeGiB":50},'
    '"placement":{"zones":["eu-west-1a","eu-west-1b","eu-west-1c"],"azCount":3,"mode":"Strict"}}',
    "chat": '{"profile":"Bucket","replicas":2,"serviceAccountName":"chat-celld","storage":'
    '{"bucket":"example-chat-cells","region":"us-west-2","sizeGiB":5},'
    '"placement":{"zones":["us-west-2a"],"azCount":1,"mode":"Relaxed"}}',
    "lobby": '{"bucketWorkload":"Ordered","profile":"Bucket","replicas":4,"serviceAccountName":"lobby-celld",'
    '"storage":{"bucket":"example-lobby-cells","region":"us-west-2","sizeGiB":10},'
    '"placement":{"zones":["us-west-2a","us-west-2b"],"azCount":2,"mode":"Strict"},'
    '"lifecycle":{"shutdownSeconds":45,"terminationGraceSeconds":60}}',
    "arena": '{"bucketWorkload":"Ordered","profile":"Bucket","replicas":2,"serviceAccountName":"arena-celld",'
    '"storage":{"bucket":"example-arena-cells","region":"us-west-2","sizeGiB":10},'
    '"placement":{"zones":["us-west-2a","us-west-2b"],"azCount":2,"mode":"Strict"},' + extras.TUNING + "}",
}

_SUPPORT = """
kind: NetworkPolicy
metadata: {name: $F}
spec:
  podSelector: &members {matchLabels: {celld.eric.dev/fleet-uid: $UID}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 8081}]
      from:
        - podSelector: *members
        - podSelector: {matchLabels: {app.kubernetes.io/name: celld-operator}}
          namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: celld-system}}
    - ports: [{protocol: TCP, port: 8080}]
      from: [{podSelector: {matchLabels: {celld.eric.dev/client-of: $F}}}]
  egress:
    - ports: [{protocol: TCP, port: 8081}]
      to: [{podSelector: *members}]
    - ports: [{protocol: TCP, port: 53}, {protocol: UDP, port: 53}]
      to:
        - podSelector: {matchLabels: {k8s-app: kube-dns}}
          namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
    - ports: [{protocol: TCP, port: 443}]
    - ports: [{protocol: TCP, port: 80}]
      to: [{ipBlock: {cidr: 169.254.170.23/32}}]
---
kind: PodDisruptionBudget
metadata: {name: $F}
spec: {maxUnavailable: 1, selector: {matchLabels: {celld.eric.dev/fleet-uid: $UID}}}
---
kind: Service
metadata: {name: $F}
spec:
  selector: {celld.eric.dev/fleet-uid: $UID}
  ports: [{name: application, port: 8080, targetPort: 8080}]
---
kind: Service
metadata: {name: $F-peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {celld.eric.dev/fleet-uid: $UID}
  ports: [{name: peer, port: 8081, targetPort: 8081, appProtocol: tcp}]
"""

_POD = """
serviceAccountName: $F-celld
automountServiceAccountToken: false
securityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
containers:
  - name: celld
    imagePullPolicy: IfNotPresent
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    volumeMounts: [{name: data, mountPath: /work}]
    resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 1Gi}}
    ports: [{name: application, containerPort: 8080}, {name: peer, containerPort: 8081}]
    readinessProbe:
      httpGet: {path: /.well-known/celld/health, port: 8080}
      periodSeconds: 2
      timeoutSeconds: 1
      failureThreshold: 3
      successThreshold: 1
"""


def install_crd(lab: Lab) -> None:
    """Turn our CRD into one that, like the Go operator's, has no `status.replacement`."""
    field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/replacement"
    url = path("CustomResourceDefinition", _CRD)
    lab.api.request("PATCH", url, [{"op": "remove", "path": field}], "application/json-patch+json")


def provision(lab: Lab, manifest: Object, extra_env: tuple[Object, ...] = ()) -> Object:
    """Create the fleet and all that the Go operator makes for it, and wait until its members are Ready."""
    api = lab.api
    manifest["metadata"]["finalizers"] = [FLEET_FINALIZER]
    fleet = create_fleet(api, manifest)
    objects = objects_of(fleet, name(api.create(_reservation(fleet))), extra_env)
    if name(fleet) == "arena":
        _add_extras(api, fleet, objects)
    start(lab, fleet, objects)
    return fleet


def objects_of(fleet: Object, reservation: str, extra_env: tuple[Object, ...]) -> list[Object]:
    """The NetworkPolicy is first, and the workload last."""
    return [*yaml.safe_load_all(_filled(_SUPPORT, fleet)), _workload(fleet, reservation, extra_env)]


def start(lab: Lab, fleet: Object, objects: list[Object]) -> None:
    api = lab.api
    for obj in objects:
        obj["metadata"]["labels"] = _label(fleet)
        api.create(obj)

    def running() -> bool:
        pods = labelled(api, "Pod", fleet)
        _release_gates(api, fleet, pods)
        workload = api.get("StatefulSet", name(fleet)) or api.get("Deployment", name(fleet))
        return (
            sum(map(is_ready, pods)) == workload["status"].get("readyReplicas") == fleet["spec"]["replicas"]
        )

    lab.wait_for(running, f"the members of {name(fleet)} to be Ready")
    api.request(
        "PATCH", f"{path('CelldFleet', name(fleet))}/status", _status(fleet), "application/merge-patch+json"
    )


def _add_extras(api: Api, fleet: Object, objects: list[Object]) -> None:
    added, policy, template = extras.expected(fleet), objects[0], objects[-1]["spec"]["template"]
    api.annotate("CelldFleet", name(fleet), {"celld.eric.dev/istio-control-plane": "istio-system"})
    policy["spec"]["egress"] += added["egress"]
    template["metadata"] = added["template"]
    template["spec"]["volumes"].append(added["volume"])
    template["spec"]["containers"][0]["env"] += added["env"]
    template["spec"]["containers"][0]["volumeMounts"].append(added["mount"])
    for kind in ("NetworkPolicy", "Ingress", "PeerAuthentication", "AuthorizationPolicy"):
        objects.append({"apiVersion": KINDS[kind][0], "kind": kind, **added[kind]})


def mark_for_replacement(api: Api, fleet: Object, member: str, *, committed: bool) -> None:
    claim = api.get("PersistentVolumeClaim", claim_of(member))["metadata"]
    record = {
        "fleetUID": uid(fleet),
        "claimUID": claim["uid"],
        "claimResourceVersion": claim["resourceVersion"],
        "committed": committed,
    }
    marks = {
        "finalizers": [FINALIZER],
        "labels": {LABEL: uid(fleet)},
        "annotations": {ANNOTATION: json.dumps(record)},
    }
    api.patch("Pod", member, {"metadata": marks})


def _reservation(fleet: Object) -> Object:
    spec = fleet["spec"]
    bucket = spec["storage"]["bucket"]
    tuning = {"lifecycle": spec["lifecycle"]} if "lifecycle" in spec else {}
    if "telemetry" in spec:
        tuning = json.loads(f"{{{extras.TUNING}}}")
    return {
        "apiVersion": "celld.eric.dev/v1alpha1",
        "kind": "CelldStorageReservation",
        "metadata": {
            "name": f"s3-{sha256(bucket)[:56]}",
            "annotations": {"celld.eric.dev/reserved-tuning": json.dumps(tuning, separators=(",", ":"))},
        },
        "spec": {
            "bucket": bucket,
            "fleetNamespace": "fleets",
            "fleetName": name(fleet),
            "fleetUID": uid(fleet),
            "specHash": sha256(_HASHED[name(fleet)]),
            "initialReplicas": spec["replicas"],
        },
    }


def _workload(fleet: Object, reservation: str, extra_env: tuple[Object, ...]) -> Object:
    spec, label = fleet["spec"], _label(fleet)
    template = {"metadata": {"labels": label}, "spec": _pod(fleet, extra_env)}
    if token := spec.get("maintenance", {}).get("restartToken"):
        template["metadata"]["annotations"] = {"celld.eric.dev/restart-token": token}
    common = {"replicas": spec["replicas"], "selector": {"matchLabels": label}, "template": template}
    if (spec["profile"], spec["bucketWorkload"]) == ("Bucket", "Deployment"):
        strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}
        return {
            "kind": "Deployment",
            "metadata": {"name": name(fleet)},
            "spec": common | {"strategy": strategy},
        }
    stateful = common | {
        "serviceName": f"{name(fleet)}-peers",
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
    }
    if spec["profile"] == "PersistentFleet":
        annotations = {"celld.eric.dev/storage-reservation": reservation}
        claim = {
            "accessModes": ["ReadWriteOncePod"],
            "storageClassName": spec["storage"]["storageClassName"],
            "resources": {"requests": {"storage": f"{spec['storage']['sizeGiB']}Gi"}},
        }
        metadata = {"name": "data", "labels": label, "annotations": annotations}
        stateful["volumeClaimTemplates"] = [{"metadata": metadata, "spec": claim}]
    return {"kind": "StatefulSet", "metadata": {"name": name(fleet)}, "spec": stateful}


def _pod(fleet: Object, extra_env: tuple[Object, ...]) -> Object:
    spec, pod = fleet["spec"], yaml.safe_load(_filled(_POD, fleet))
    container = pod["containers"][0]
    container |= {"image": spec["runtimeImage"], "env": [*_environment(fleet), *extra_env]}
    pod["terminationGracePeriodSeconds"] = spec.get("lifecycle", {}).get("terminationGraceSeconds", 30)
    if spec["profile"] == "Bucket":
        size = f"{spec['storage']['sizeGiB']}Gi"
        pod["volumes"] = [{"name": "data", "emptyDir": {"sizeLimit": size}}]
        for amounts in container["resources"].values():
            amounts["ephemeral-storage"] = size
    return pod | _placement(fleet)


def _environment(fleet: Object) -> list[Object]:
    spec, bucket = fleet["spec"], fleet["spec"]["profile"] == "Bucket"
    fields = {"POD_IP": "status.podIP", "CELLD_NODE": "metadata.uid" if bucket else "metadata.name"}
    values = {
        "CELLD_ADVERTISE": "$(POD_IP):8081"
        if bucket
        else f"$(CELLD_NODE).{name(fleet)}-peers.fleets.svc:8081",
        "CELLD_BUCKET": f"s3://{spec['storage']['bucket']}",
        "AWS_REGION": spec["storage"]["region"],
        "CELLD_DURABILITY": "bucket" if bucket else "fleet",
        "CELLD_ADDR": "0.0.0.0:8080",
        "CELLD_INTERNAL_ADDR": "0.0.0.0:8081",
        "CELLD_WATCH": "/work",
        "CELLD_TTL_MS": "10000",
        "CELLD_SHUTDOWN_TOTAL_MS": f"{spec.get('lifecycle', {}).get('shutdownSeconds', 20)}000",
        "CELLD_TOKIO_THREADS": "2",
    }
    return [
        *({"name": key, "valueFrom": {"fieldRef": {"fieldPath": field}}} for key, field in fields.items()),
        *({"name": key, "value": value} for key, value in values.items()),
    ]


def _placement(fleet: Object) -> Object:
    placement, members = fleet["spec"]["placement"], {"labelSelector": {"matchLabels": _label(fleet)}}
    allowed = [
        {"key": ZONE, "operator": "In", "values": placement["zones"]},
        {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]},
    ]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    host = members | {"topologyKey": "kubernetes.io/hostname"}
    spread = members | {
        "topologyKey": ZONE,
        "maxSkew": 1,
        "nodeAffinityPolicy": "Honor",
        "nodeTaintsPolicy": "Honor",
    }
    if placement["mode"] == "Strict":
        apart = {required: [host]}
        spread |= {"whenUnsatisfiable": "DoNotSchedule", "minDomains": placement["azCount"]}
    else:
        apart = {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": host}]
        }
        spread |= {"whenUnsatisfiable": "ScheduleAnyway"}
    nodes = {required: {"nodeSelectorTerms": [{"matchExpressions": allowed}]}}
    affinity = {"affinity": {"nodeAffinity": nodes, "podAntiAffinity": apart}}
    if fleet["spec"]["bucketWorkload"] == "Ordered":
        affinity |= {"schedulingGates": [{"name": "celld.eric.dev/bucket-zone"}]}
        if placement["mode"] == "Strict":
            return affinity
    return affinity | {"topologySpreadConstraints": [spread]}


def _release_gates(api: Api, fleet: Object, pods: list[Object]) -> None:
    zones = fleet["spec"]["placement"]["zones"]
    for pod in pods:
        if pod["spec"].get("schedulingGates"):
            zone = zones[int(name(pod).rpartition("-")[2]) % len(zones)]
            api.patch("Pod", name(pod), {"spec": {"schedulingGates": None, "nodeSelector": {ZONE: zone}}})


def _status(fleet: Object) -> Object:
    since = "2026-01-01T00:00:00Z"
    conditions = [
        {"type": type_, "status": "True", "reason": reason, "message": "", "lastTransitionTime": since}
        for type_, reason in (
            ("Ready", "Provisioned"),
            ("ApplicationConverged", "Converged"),
            ("OperationSizeWarning", "BoundedOperation"),
        )
    ]
    counts = {"replicas": 0, "desiredReplicas": fleet["spec"]["replicas"]}
    return {"status": {"observedGeneration": 1, **counts, "conditions": conditions}}


def _label(fleet: Object) -> dict[str, str]:
    return {"celld.eric.dev/fleet-uid": uid(fleet)}


def _filled(text: str, fleet: Object) -> str:
    return text.replace("$F", name(fleet)).replace("$UID", uid(fleet))


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
