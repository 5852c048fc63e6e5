"""Each CSI driver attaches only so many volumes to a node (D10)."""

from collections import Counter
from collections.abc import Iterator

from fleetlog.eventlog.objects import CSINode, Node, PersistentVolume, Pod
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.fixes.remedy import Remedy, is_evictable, removals
from fleetlog.projections.diagnosis.model.mounts import Mount, mounts_of
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import distinct, listed

# Volumes of the built-in plugins count against the drivers that replaced them.
_MIGRATED = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}

_Disk = tuple[str, str]  # Driver and handle.


def _disk(mount: Mount, namespace: str) -> _Disk | None:
    spec = mount.volume.spec if mount.volume else None
    if spec and spec.csi:
        return spec.csi.driver, spec.csi.volume_handle
    if spec and spec.aws_elastic_block_store:
        return _MIGRATED["kubernetes.io/aws-ebs"], spec.aws_elastic_block_store.volume_id
    provisioner = mount.storage_class.provisioner if mount.storage_class else ""
    if not provisioner or (spec and provisioner not in _MIGRATED):
        return None
    return _MIGRATED.get(provisioner, provisioner), f"{namespace}/{mount.name}"


class VolumeLimits(Check):
    plugin = "NodeVolumeLimits"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        self._wanted = self._disks(pod)

    def _disks(self, pod: Pod) -> set[_Disk]:
        return {disk for m in mounts_of(pod, self.world) if (disk := _disk(m, pod.metadata.namespace))}

    def _exceeded(self, node: Node) -> list[tuple[str, int, int, int]]:
        """Each driver that lacks room, with how many volumes it has, would get, and allows."""
        csi_node = self.world.get(CSINode, "", node.metadata.name) if self._wanted else None
        drivers = csi_node.spec.drivers if csi_node else ()
        limits = {d.name: d.allocatable.count for d in drivers if d.allocatable.count is not None}
        if not any(driver in limits for driver, _ in self._wanted):
            return []
        rivals = self.world.rivals(self.pod, node)
        attachments = self.world.attachments_on(node)
        # Resolving every claim of every Pod is slow, and most nodes are nowhere near a limit.
        at_most = sum(bool(v.persistent_volume_claim or v.ephemeral) for p in rivals for v in p.spec.volumes)
        if at_most + len(attachments) + len(self._wanted) <= min(limits.values()):
            return []
        in_use = {disk for other in rivals for disk in self._disks(other)}
        new = Counter(driver for driver, _ in self._wanted - in_use)
        for attachment in attachments:
            volume = self.world.get(PersistentVolume, "", attachment.spec.source.persistent_volume_name)
            if volume and volume.spec.csi:
                in_use.add((attachment.spec.attacher, volume.spec.csi.volume_handle))
        held = Counter(driver for driver, _ in in_use)
        return [
            (driver, held[driver], new[driver], limit)
            for driver, limit in limits.items()
            if new[driver] and held[driver] + new[driver] > limit
        ]

    def refusals(self, node: Node) -> list[Refusal]:
        return [
            Refusal(
                "volume-limit",
                "node(s) exceed max volume count",
                f"{driver} has {held} volumes of {limit} allowed, and the Pod adds {new}",
                held + new - limit,
            )
            for driver, held, new, limit in self._exceeded(node)
        ]

    def explain(self, code: str, scope: Scope) -> Finding:
        drivers = distinct(driver for node in scope.nodes for driver, *_ in self._exceeded(node))
        first = scope.nodes[0]
        return Finding(
            f"its volumes would pass the attachment limit of driver {listed(drivers)} on {scope}",
            drivers,
            (f"on {first.metadata.name}, {self.refusals(first)[0].detail}",),
        )

    def remedies(self, node: Node) -> Iterator[Remedy]:
        driver, held, new, limit = self._exceeded(node)[0]
        excess, victims = held + new - limit, []
        pods = sorted(self.world.pods_on(node), key=lambda p: (not p.metadata.deleting, p.metadata.name))
        for other in pods:
            freed = sum(name == driver for name, _ in self._disks(other))
            if excess > 0 and freed and (other.metadata.deleting or is_evictable(other, self.pod)):
                victims.append(other)
                excess -= freed
        return removals(self.pod, victims)
