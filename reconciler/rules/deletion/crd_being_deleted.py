"""B13: deleting the CRD deletes every fleet, which is far more often an accident than meant."""

from fleetlog.eventlog.objects import Ref, names
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView

CRD = Ref("CustomResourceDefinition", "", names.FLEET_CRD)


def crd_being_deleted(view: FleetView) -> Step | None:
    if not (view.crd and view.crd.metadata.deleting):
        return None
    message = (
        f"The CRD {names.FLEET_CRD} is being deleted, so no workload or disk is. To keep them, save this "
        f"fleet's manifest and UID, then let it go: kubectl patch celldfleet {view.name} -n {view.namespace} "
        """--type=merge -p '{"metadata":{"finalizers":null}}'. To remove them too, delete by the label """
        f"{names.FLEET_LABEL}={view.uid}"
    )
    return blocked("DeletionBlocked", message, "B13", view.cluster.positions(view.crd))
