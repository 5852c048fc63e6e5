"""The CSI provisioner: a zonal volume for each claim that the scheduler has placed."""

from tests.lab.api import Api, Object
from tests.lab.objects import ZONE, annotation, is_deleting, name, uid

DRIVER = "ebs.csi.aws.com"


def sync(api: Api) -> None:
    volumes = {name(volume): volume for volume in api.items("PersistentVolume")}
    for claim in api.items("PersistentVolumeClaim", namespace=None):
        if not claim["spec"].get("volumeName") and f"pvc-{uid(claim)}" not in volumes:
            _provision(api, claim)
    for volume in volumes.values():
        released = volume["status"].get("phase") == "Released"
        if (
            released
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
            and not is_deleting(volume)
        ):
            api.delete("PersistentVolume", name(volume))


def _provision(api: Api, claim: Object) -> None:
    spec, node_name = claim["spec"], annotation(claim, "volume.kubernetes.io/selected-node")
    if not node_name:
        return
    node, storage_class = api.get("Node", node_name), api.get("StorageClass", spec["storageClassName"])
    if not node or not storage_class or storage_class["provisioner"] != DRIVER:
        return
    in_zone = {"key": ZONE, "operator": "In", "values": [node["metadata"]["labels"][ZONE]]}
    api.create(
        {
            "kind": "PersistentVolume",
            "metadata": {
                "name": f"pvc-{uid(claim)}",
                "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER},
            },
            "spec": {
                "accessModes": spec["accessModes"],
                "capacity": {"storage": spec["resources"]["requests"]["storage"]},
                "claimRef": {
                    "apiVersion": "v1",
                    "kind": "PersistentVolumeClaim",
                    "namespace": claim["metadata"]["namespace"],
                    "name": name(claim),
                    "uid": uid(claim),
                },
                "csi": {"driver": DRIVER, "volumeHandle": f"vol-{uid(claim).replace('-', '')[:17]}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}},
                "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
                "storageClassName": name(storage_class),
            },
        }
    )
