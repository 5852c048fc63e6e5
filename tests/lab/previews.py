"""A seeded preview as the Go operator leaves it, written out independently of our renderer."""

import json

import yaml

from tests.lab import go_operator
from tests.lab.api import Api, Object
from tests.lab.examples import create_fleet, example
from tests.lab.go_operator import sha256
from tests.lab.lab import Lab
from tests.lab.objects import name, uid

PREVIEW = "review-7"
_BUCKET = "example-previews"
_STORE = "http://store.fleets.svc:9000"

# The child's spec is in the order in which the Go operator hashes it.
_PARTS = """
spec:
  bucketWorkload: Ordered
  profile: Bucket
  replicas: 1
  serviceAccountName: $CHILD-celld
  storage:
    initialization:
      executor: copier
      sourceFleet: {namespace: fleets, name: chat, uid: $PARENT}
      target:
        previewName: review-7
        previewUID: $PREVIEW
        fleetName: $CHILD
        previewFleetRef: &parent {name: chat, uid: $PARENT}
        storageURL: s3://example-previews/$CHILD
      selection: {source: main, objects: [{class: Room, id: a}], alarms: Clear}
      deadline: "2026-01-02T00:00:00Z"
    prefix: $CHILD
    previewFleetRef: *parent
    endpoint: {url: "$STORE", credentialsSecretName: store, egress: {podLabels: {app: store}}}
    scratch: {request: 64Mi, limit: 512Mi}
    bucket: example-previews
    region: us-west-2
    sizeGiB: 10
  placement: {zones: [us-west-2a], azCount: 1, mode: Relaxed}
  execution:
    {cpuRequest: 25m, memoryRequest: 64Mi, memoryLimit: 256Mi, maxResidentCells: 8, idleEvictSeconds: 30}
  env:
    - &requests {name: CELLD_MAX_REQUESTS, value: "8"}
    - &cache {name: CELLD_LOCAL_CACHE_MAX_BYTES, value: "134217728"}
env:
  - {name: CELLD_MAX_RESIDENT_CELLS, value: "8"}
  - {name: CELLD_IDLE_EVICT_S, value: "30"}
  - {name: S3_ENDPOINT, value: "$STORE"}
  - {name: AWS_ALLOW_HTTP, value: "true"}
  - {name: AWS_ACCESS_KEY_ID, valueFrom: {secretKeyRef: {name: store, key: accessKeyId}}}
  - {name: AWS_SECRET_ACCESS_KEY, valueFrom: {secretKeyRef: {name: store, key: secretAccessKey}}}
  - *requests
  - *cache
resources:
  requests: {cpu: 25m, memory: 64Mi, ephemeral-storage: 64Mi}
  limits: {memory: 256Mi, ephemeral-storage: 512Mi}
egress: {ports: [{protocol: TCP, port: 9000}], to: [{podSelector: {matchLabels: {app: store}}}]}
"""


def provision(lab: Lab) -> Object:
    """The preview, the reservation of its parent's previews, and its fleet, which is returned."""
    api, parent = lab.api, "uid-of-chat"
    finalizers = ["celld.eric.dev/preview"]
    preview = api.apply({"kind": "CelldPreview", "metadata": {"name": PREVIEW, "finalizers": finalizers}})
    child = f"p-{uid(preview).replace('-', '')}"
    text = _PARTS.replace("$CHILD", child).replace("$PREVIEW", uid(preview))
    parts = yaml.safe_load(text.replace("$PARENT", parent).replace("$STORE", _STORE))
    pool = {"ownerKind": "FleetPreviews", "fleetName": "chat", "fleetUID": parent, "specHash": "0" * 64}
    _reserve(api, {"name": f"s3-{sha256(_BUCKET)[:56]}"}, pool)

    owner = {key: preview[key] for key in ("apiVersion", "kind")} | {"name": PREVIEW, "uid": uid(preview)}
    manifest = example("bucket")
    manifest["metadata"] = {
        "name": child,
        "finalizers": [go_operator.FLEET_FINALIZER],
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": False}],
    }
    manifest["spec"] = parts["spec"] | {"runtimeImage": manifest["spec"]["runtimeImage"]}
    fleet = create_fleet(api, manifest)
    scope = {
        "name": "s3-scope-" + sha256(f"{_BUCKET}\0{child}")[:54],
        "annotations": {"celld.eric.dev/seed-gate": f"ready:{uid(preview)}:{'0' * 64}"},
    }
    held = {
        "initialization": parts["spec"]["storage"]["initialization"],
        "prefix": child,
        "fleetName": child,
        "fleetUID": uid(fleet),
        "initialReplicas": 1,
        "specHash": sha256(json.dumps(parts["spec"], separators=(",", ":"))),
    }
    objects = go_operator.objects_of(fleet, _reserve(api, scope, held), tuple(parts["env"]))
    objects[0]["spec"]["egress"].append(parts["egress"])
    pod = objects[-1]["spec"]["template"]["spec"]
    pod["volumes"][0]["emptyDir"]["sizeLimit"] = "512Mi"
    pod["containers"][0]["resources"] = parts["resources"]
    pod["containers"][0]["env"][3]["value"] += f"/{child}"
    go_operator.start(lab, fleet, objects)
    return fleet


def _reserve(api: Api, metadata: Object, spec: Object) -> str:
    shared = {"bucket": _BUCKET, "endpoint": _STORE, "fleetNamespace": "fleets"}
    return name(api.apply({"kind": "CelldStorageReservation", "metadata": metadata, "spec": shared | spec}))
