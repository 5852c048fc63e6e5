"""A zonal provisioner that waits for the first consumer, and the controller that marks claims Lost."""

from fleetlog.eventlog.objects import names
from tests.sim.cluster import provision
from tests.sim.store import deleting, key, uid

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def provision_claims(store):
    for claim in store.list("PersistentVolumeClaim"):
        node = selected_node(claim)
        if node and not claim["spec"].get("volumeName") and not deleting(claim):
            provision(store, claim, zone_of(store.get("Node", "", node)), uid(claim).removeprefix("uid-"))


def notice_losses(store):
    for claim in store.list("PersistentVolumeClaim"):
        if claim["spec"].get("volumeName"):
            phase = "Bound" if volume_of(store, claim) else "Lost"
            store.patch(key(claim), {"status": {"phase": phase}}, status=True)


def selected_node(claim):
    return claim["metadata"].get("annotations", {}).get(SELECTED_NODE)


def volume_of(store, claim):
    return store.find("PersistentVolume", "", claim["spec"].get("volumeName"))


def zone_of(node):
    return node["metadata"]["labels"][names.ZONE_LABEL]
