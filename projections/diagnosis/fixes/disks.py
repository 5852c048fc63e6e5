"""Remedies that make or replace a claim or a volume."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from fleetlog.eventlog.objects import (
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    Ref,
    Resource,
    StorageClass,
)
from fleetlog.eventlog.objects.meta import Annotations, Metadata
from fleetlog.eventlog.objects.pod import Resources
from fleetlog.eventlog.objects.storage import ClaimSpec, Phase
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, plain
from fleetlog.projections.diagnosis.model.mounts import DELAYED_BINDING, SHARED_MODES, Mount, provisions
from fleetlog.projections.diagnosis.model.selectors import HOSTNAME, labels_to_meet, requirements_of
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.verdict import Change
from fleetlog.projections.diagnosis.words import listed


def own_disks(mounts: Sequence[Mount]) -> list[Mount]:
    """Leaves out shared file systems, which nobody replaces for one Pod's sake."""
    return [m for m in mounts if m.claim and SHARED_MODES.isdisjoint(m.claim.spec.access_modes)]


def fresh_disks(pod: Pod, mounts: Sequence[Mount], world: World) -> Remedy:
    claims = [mount.claim for mount in mounts if mount.claim]
    loses_data = any(mount.volume for mount in mounts)
    warning = "the data on the old disk is lost" if loses_data else "it starts empty"
    owner = pod.metadata.controller
    remade = "so that they come back" if owner and owner.kind == "StatefulSet" else "and create them again"
    return Remedy(
        "fresh-disk",
        Cost.LOSE_DATA if loses_data else Cost.ADJUST,
        f"delete claim {listed(m.name for m in mounts)} and the Pod, {remade} on a fresh disk ({warning})",
        (
            *(Change("recreate", claim.ref, {"spec": {"volumeName": None}}) for claim in claims),
            Change("recreate", pod.ref),
        ),
        tuple(new for claim in claims for new in _made(claim.metadata, claim.spec, world)),
    )


def new_claim(ref: Ref, world: World) -> Remedy:
    spec = ClaimSpec(access_modes=("ReadWriteOnce",), resources=Resources({"storage": "1Gi"}))
    metadata = Metadata(ref.name, ref.namespace)
    text = f"create claim {ref.name} in namespace {ref.namespace}"
    if storage_class := usual_class(world):
        spec = replace(spec, storage_class_name=storage_class.metadata.name)
        text += f", for example of class {storage_class.metadata.name}"
        follows = _made(metadata, spec, world)
    else:
        text += ", with a volume for it to bind to"
        follows = _bound(PersistentVolumeClaim(metadata, spec))
    return Remedy("claim", Cost.RESTORE, text, (Change("create", ref, {"spec": plain(spec)}),), follows)


def class_remedies(claim: PersistentVolumeClaim, world: World) -> Iterator[Remedy]:
    """For an unbound claim whose class is absent. It holds no data, so making it again loses none."""
    usual = usual_class(world)
    if usual is None:
        return
    if wanted := claim.spec.storage_class_name:
        body = {"provisioner": usual.provisioner, "volumeBindingMode": DELAYED_BINDING}
        text = f"create StorageClass {wanted}, for example with provisioner {usual.provisioner}"
        yield Remedy("class", Cost.RESTORE, text, (Change("create", Ref("StorageClass", "", wanted), body),))
    name = usual.metadata.name
    yield Remedy(
        "other-class",
        Cost.ADJUST,
        f"create claim {claim.metadata.name} again with storageClassName {name}",
        (Change("recreate", claim.ref, {"spec": {"storageClassName": name}}),),
        _made(claim.metadata, replace(claim.spec, storage_class_name=name), world),
    )


def new_volume(claim: PersistentVolumeClaim, node: Node | None) -> Remedy:
    """A volume made by hand: on that node, or with None one that the claim binds to at once."""
    wanted, size = claim.spec, claim.spec.resources.requests.get("storage", "1Gi")
    spec: dict[str, Any] = {
        "capacity": {"storage": size},
        "accessModes": list(wanted.access_modes),
        "volumeMode": wanted.volume_mode,
        "storageClassName": wanted.storage_class_name or "",
    }
    text = f"create a PersistentVolume of at least {size} that matches claim {claim.metadata.name}"
    if node and (host := node.metadata.labels.get(HOSTNAME)):
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [host]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        text += f" on {node.metadata.name}"
    labels = labels_to_meet(requirements_of(wanted.selector) or ())
    body = {"metadata": {"labels": labels}, "spec": spec, "status": {"phase": "Available"}}
    change = Change("create", Ref("PersistentVolume", "", _volume_name(claim)), body)
    return Remedy("volume", Cost.ADD_NODE, text, (change,), () if node else _bound(claim))


def usual_class(world: World) -> StorageClass | None:
    return min(
        filter(provisions, world.all(StorageClass)),
        key=lambda c: (
            c.metadata.annotations.default_class != "true",
            c.volume_binding_mode != DELAYED_BINDING,
        ),
        default=None,
    )


def _made(old: Metadata, spec: ClaimSpec, world: World) -> tuple[Resource, ...]:
    """A new claim, as the scheduler will find it."""
    metadata = replace(old, uid=f"{old.uid}-new", deletion_timestamp=None, annotations=Annotations())
    claim = PersistentVolumeClaim(metadata, replace(spec, volume_name=""))
    storage_class = world.get(StorageClass, "", spec.storage_class_name or "")
    if storage_class and provisions(storage_class) and storage_class.volume_binding_mode != DELAYED_BINDING:
        return _bound(claim)
    return (claim,)


def _bound(claim: PersistentVolumeClaim) -> tuple[Resource, ...]:
    name = _volume_name(claim)
    return (
        replace(claim, spec=replace(claim.spec, volume_name=name), status=Phase("Bound")),
        PersistentVolume(Metadata(name), status=Phase("Bound")),
    )


def _volume_name(claim: PersistentVolumeClaim) -> str:
    return claim.spec.volume_name or f"volume-for-{claim.metadata.name}"
