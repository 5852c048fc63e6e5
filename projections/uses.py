"""What fleets use without owning it. A fleet and an object that it uses have a key in common."""

from fleetlog.eventlog import objects
from fleetlog.eventlog.objects import CelldFleet, Object


def keys_used_by(fleet: CelldFleet) -> tuple[str, ...]:
    namespace = fleet.metadata.namespace
    return (
        f"account {namespace}/{fleet.spec_field('serviceAccountName')!r}",
        f"class {fleet.spec_field('storage', 'storageClassName')!r}",
        f"bucket {fleet.spec_field('storage', 'bucket')!r}",
        f"namespace {namespace}",
        "definition",
    )


def key_of_used(obj: Object) -> str | None:
    match obj:
        case objects.ServiceAccount():
            return f"account {obj.metadata.namespace}/{obj.metadata.name!r}"
        case objects.StorageClass():
            return f"class {obj.metadata.name!r}"
        case objects.CelldStorageReservation():
            return f"bucket {obj.spec.get('bucket')!r}"
        case objects.Namespace():
            return f"namespace {obj.metadata.name}"
        case objects.CustomResourceDefinition():
            return "definition"
    return None
