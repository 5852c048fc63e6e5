"""The objects that a run begins with."""

from functools import cache

import yaml

from fleetlog.eventlog.objects import names
from fleetlog.reconciler.subjects.celld.render.reservation import reservation_name
from tests.sim.cluster import ZONES
from tests.sim.plan import Setup
from tests.sim.plane.nodes import new_csi_node, new_node
from tests.sim.plane.volumes import DRIVER
from tests.sim.store import merged, uid
from tests.support.paths import ROOT

NAMESPACE = "fleets"
NEIGHBOURS = "batch"  # The namespace of other people's Pods.
FLEETS = ("ledger", "orders")
PREVIEW = "preview"
PLAIN = ("db", "cache", "queue")
ACCOUNT = {"kind": "ServiceAccount", "metadata": {"namespace": NAMESPACE, "name": "celld"}}
CRD = {"kind": "CustomResourceDefinition", "metadata": {"name": names.FLEET_CRD}}
STORAGE_CLASS = {
    "kind": "StorageClass",
    "metadata": {"name": "gp3-zonal"},
    "provisioner": DRIVER,
    "reclaimPolicy": "Delete",
    "volumeBindingMode": "WaitForFirstConsumer",
}


def install(store, setup):
    for name in (NAMESPACE, NEIGHBOURS):
        store.create({"kind": "Namespace", "metadata": {"name": name}})
    for obj in (*[CRD] * bool(setup.fleets), ACCOUNT, STORAGE_CLASS):
        store.create(obj)
    for zone in ZONES[: setup.zones]:
        for number in range(setup.nodes_per_zone):
            store.create(new_node(f"node-{zone}-{number}", zone))
            store.create(new_csi_node(f"node-{zone}-{number}"))
    for name in FLEETS[: setup.fleets]:
        store.create(fleet(setup, name, f"{name}-cells"))
    for name, plain in zip(PLAIN, setup.plain, strict=False):
        store.create(_statefulset(name, plain, setup.replicas))


def workloads(setup):
    return (*PLAIN[: len(setup.plain)], *FLEETS[: setup.fleets])


def fleet(setup, name, bucket):
    placement = {
        "mode": "Strict" if setup.strict else "Relaxed",
        "azCount": setup.zones,
        "zones": list(ZONES[: setup.zones]),
    }
    spec = {
        "replicas": setup.replicas,
        "serviceAccountName": ACCOUNT["metadata"]["name"],
        "placement": placement,
        "storage": {"bucket": bucket, "region": "eu-west-1"},
    }
    return merged(_example(setup.example), {"metadata": {"name": name}, "spec": spec})


def preview(parent):
    """The reservation of a bucket for this fleet's previews, and a preview that waits for its seed."""
    name, bucket = parent["metadata"]["name"], f"previews-{uid(parent)}"
    parent_ref = {"name": name, "uid": uid(parent)}
    holder = {"fleetNamespace": NAMESPACE, "fleetName": name, "fleetUID": uid(parent)}
    pool = {
        "kind": "CelldStorageReservation",
        "metadata": {"name": reservation_name(bucket)},
        "spec": {"bucket": bucket, "ownerKind": "FleetPreviews"} | holder,
    }
    seed = {
        "executor": "copier",
        "deadline": "2026-01-02T00:00:00Z",
        "sourceFleet": {"namespace": NAMESPACE} | parent_ref,
        "selection": {"source": name, "objects": []},
        "target": {
            "previewName": "one",
            "previewUID": "uid-one",
            "fleetName": PREVIEW,
            "previewFleetRef": parent_ref,
            "storageURL": f"s3://{bucket}/one",
        },
    }
    storage = {"prefix": "one", "previewFleetRef": parent_ref, "initialization": seed}
    return pool, merged(fleet(Setup("bucket-ordered"), PREVIEW, bucket), {"spec": {"storage": storage}})


def _statefulset(name, plain, replicas):
    labels = {"app": name}
    selector = {"matchLabels": labels}
    spread = {"topologyKey": names.ZONE_LABEL, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    resources = {"requests": {"memory": "1Gi"}}
    container = {"name": "main", "image": name, "resources": resources, "readinessProbe": {}}
    pod = {"containers": [container], "topologySpreadConstraints": [spread | {"labelSelector": selector}]}
    claim = {
        "storageClassName": STORAGE_CLASS["metadata"]["name"],
        "accessModes": ["ReadWriteOncePod"],
        "resources": {"requests": {"storage": "50Gi"}},
    }
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "OrderedReady" if plain.ordered else "Parallel",
        "selector": selector,
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "volumeClaimTemplates": [
            {"metadata": {"name": each, "labels": labels}, "spec": claim}
            for each in ("data", "wal")[: plain.claims]
        ],
    }
    annotations = {names.HEAL: "auto"} if plain.consent else {}
    metadata = {"namespace": NAMESPACE, "name": name, "annotations": annotations}
    return {"kind": "StatefulSet", "metadata": metadata, "spec": spec}


@cache
def _example(name):
    return yaml.safe_load((ROOT / "docs" / "examples" / f"{name}.yaml").read_text())
