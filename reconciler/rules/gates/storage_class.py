"""C7: healing relies on a fresh disk following its Pod, and on an old one going with its claim."""

from fleetlog.eventlog.objects import StorageClass
from fleetlog.reconciler.render.spec import FleetSpec
from fleetlog.reconciler.rules.gates.unlisted import unlisted
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.settings import Settings

_LOCAL_TEST_DRIVER = "hostpath.csi.k8s.io"


def storage_class(view: FleetView, spec: FleetSpec, settings: Settings) -> Step | None:
    name = spec.storage.storage_class_name
    if name is None:
        return None
    found = view.cluster.get(StorageClass, "", name)
    if found is None:
        missing = blocked("StorageClassMissing", f"StorageClass {name} does not exist", "C7")
        return unlisted(view, "StorageClass") or missing
    drivers = (*settings.csi_drivers, _LOCAL_TEST_DRIVER) if settings.local_test else settings.csi_drivers
    for field, value, allowed in (
        ("provisioner", found.provisioner, drivers),
        ("reclaimPolicy", found.reclaim_policy, ("Delete",)),
        ("volumeBindingMode", found.volume_binding_mode, ("WaitForFirstConsumer",)),
    ):
        if value not in allowed:
            message = f"StorageClass {name} has {field} {value}; it must be {' or '.join(allowed)}"
            hint = "--csi-driver allows another driver" if field == "provisioner" else ""
            return blocked("InvalidStorageClass", message, "C7", view.cluster.positions(found)).noting(hint)
    return None
