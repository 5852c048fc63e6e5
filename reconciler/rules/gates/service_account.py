"""The members' ServiceAccount must exist."""

from fleetlog.eventlog.objects import ServiceAccount
from fleetlog.reconciler.render.spec import FleetSpec
from fleetlog.reconciler.rules.gates.unlisted import unlisted
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView


def service_account(view: FleetView, spec: FleetSpec) -> Step | None:
    if view.cluster.get(ServiceAccount, view.namespace, spec.service_account_name):
        return None
    message = f"ServiceAccount {spec.service_account_name} does not exist in namespace {view.namespace}"
    return unlisted(view, "ServiceAccount") or blocked("ServiceAccountMissing", message)
