"""Whether a Pod would fit anywhere if it were made again with new claims (B2)."""

from collections.abc import Collection

from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.pod import PodStatus
from fleetlog.projections.diagnosis.blind_spots import needed_kinds, not_evaluated
from fleetlog.projections.diagnosis.evaluation import Evaluation
from fleetlog.projections.diagnosis.fixes.disks import fresh_disks, own_disks
from fleetlog.projections.diagnosis.fixes.remedy import tried
from fleetlog.projections.diagnosis.model.mounts import DELAYED_BINDING, Binding, mounts_of, provisions
from fleetlog.projections.diagnosis.model.world import World


def fresh_disk_fits(pod: Pod, world: World, missing: Collection[str]) -> bool | None:
    """None when unknown. False is sure, because it may keep a member down; so is True, for it costs data."""
    mounts = mounts_of(pod, world)
    disks = own_disks(mounts)
    needed = {"Node", "Pod", "PersistentVolumeClaim", "StorageClass"}
    if "Namespace" in needed_kinds(pod, world):
        needed.add("Namespace")
    if not all(provisions(disk.storage_class) for disk in disks):
        needed.add("PersistentVolume")
    unseen = any(
        mount.binding in (Binding.MISSING, Binding.UNKNOWN) for mount in mounts if mount not in disks
    )
    if not disks or unseen or not needed.isdisjoint(missing) or not_evaluated(pod):
        return None
    classes = [disk.storage_class for disk in disks]
    again = replace(pod, spec=replace(pod.spec, node_name=""), status=PodStatus())
    world = tried(fresh_disks(pod, disks, world), world.edited({pod.ref: again}))
    # An Immediate class picks the zone without regard to the Pod.
    delayed = all(found and found.volume_binding_mode == DELAYED_BINDING for found in classes)
    if _fits(again, world):
        return True if delayed else None
    return False if all(classes) and not _might_preempt(again, world) else None


def _fits(pod: Pod, world: World) -> bool:
    evaluation = Evaluation(pod, world)
    return any(not any(evaluation.failures(node)) for node in world.nodes.values())


def _might_preempt(pod: Pod, world: World) -> bool:
    if pod.spec.preemption_policy == "Never":
        return False
    lower = [other.ref for other in world.placed_pods() if other.spec.priority < pod.spec.priority]
    return bool(lower) and _fits(pod, world.edited(dict.fromkeys(lower)))
