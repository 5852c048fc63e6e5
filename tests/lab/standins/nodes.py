"""The kubelet's reports about its Node: conditions and heartbeats."""

from datetime import UTC, datetime

from tests.lab.api import STRATEGIC, Api, Object, path
from tests.lab.objects import annotation, name
from tests.lab.standins.conditions import changed_conditions, now

SILENT = "lab/silent"
HEALTHY = {"Ready": True, "MemoryPressure": False, "DiskPressure": False, "PIDPressure": False}


def live_nodes(api: Api) -> list[Object]:
    return [node for node in api.items("Node") if not annotation(node, SILENT)]


def sync(api: Api) -> None:
    for node in live_nodes(api):
        if changed := changed_conditions(node, HEALTHY):
            status = {"conditions": [found | {"lastHeartbeatTime": now()} for found in changed]}
            api.request("PATCH", f"{path('Node', name(node))}/status", {"status": status}, STRATEGIC)


def renew_leases(api: Api) -> None:
    for node in live_nodes(api):
        renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        api.apply(
            {
                "kind": "Lease",
                "metadata": {"name": name(node), "namespace": "kube-node-lease"},
                "spec": {"holderIdentity": name(node), "leaseDurationSeconds": 40, "renewTime": renewed},
            }
        )
