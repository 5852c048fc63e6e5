"""What must be true of a cluster before a log is begun for it."""

from fleetlog.eventlog.capture.api import Api
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.kinds import KINDS

ANSWER_SECONDS = 10.0


class CrdMissing(FleetlogError):
    pass


def check_cluster(api: Api, namespace: str = "") -> None:
    """Raise unless the cluster answers, accepts our credentials and serves both custom resources."""
    for kind in (KINDS["CelldFleet"], KINDS["CelldStorageReservation"]):
        reply = api.request("GET", kind.path(namespace), {"limit": "1"}, timeout_seconds=ANSWER_SECONDS)
        if reply.code == 404:
            raise CrdMissing(
                f"The cluster does not serve {kind.plural}.{names.GROUP}.",
                "Install the CRDs: fleetlog crds | kubectl apply -f -",
            )
        if reply.code != 429:  # A new CRD answers so while its cache fills.
            reply.accepted()
