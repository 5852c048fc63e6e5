"""Who holds a disk that a Pod's node needs (D2)."""

from collections.abc import Iterator

from fleetlog.eventlog.objects import PersistentVolume, PersistentVolumeClaim, Pod, VolumeAttachment
from fleetlog.projections.cluster import Cluster
from fleetlog.projections.diagnosis.model.mounts import SHARED_MODES, claim_name, claims_of
from fleetlog.projections.diagnosis.verdict import Cause

_IF_DEAD = "If {0} is shut down for good, taint it node.kubernetes.io/out-of-service=nodeshutdown:NoExecute."


def held_disks(pod: Pod, cluster: Cluster, *, reported: bool) -> Iterator[Cause]:
    """Unless a Multi-Attach error was `reported`, only volumes that are likely to attach are considered."""
    for claim in claims_of(pod, cluster):
        volume = cluster.get(PersistentVolume, "", claim.spec.volume_name)
        modes = volume.spec.access_modes if volume else claim.spec.access_modes
        attaches = reported or volume is None or volume.spec.csi or volume.spec.aws_elastic_block_store
        exclusive = claim.spec.volume_name and attaches and SHARED_MODES.isdisjoint(modes)
        if exclusive and (cause := _holder(pod, claim, cluster)):
            yield cause


def _holder(pod: Pod, claim: PersistentVolumeClaim, cluster: Cluster) -> Cause | None:
    name, volume, here = claim.metadata.name, claim.spec.volume_name, pod.spec.node_name
    attached = sorted(
        attachment.spec.node_name
        for attachment in cluster.all(VolumeAttachment)
        if attachment.spec.source.persistent_volume_name == volume and attachment.status.attached
    )
    if here in attached:
        return None
    users = (
        other
        for other in cluster.all(Pod)
        if other.metadata.namespace == pod.metadata.namespace
        and other.spec.node_name not in ("", here)
        and not other.finished
        and (other.spec.node_name in attached if attached else other.status.phase != "Pending")
        and any(claim_name(other, used) == name for used in other.spec.volumes)
    )
    if user := min(users, key=lambda other: other.metadata.name, default=None):
        other, there = user.metadata.name, user.spec.node_name
        summary = f"Pod {other}, on node {there}, holds the disk of its claim {name}."
        fix = (
            f"Wait for {other}, which is terminating. {_IF_DEAD.format(there)}"
            if user.metadata.deleting
            else f"Stop {other}. A Deployment with such a disk needs `strategy: Recreate`."
        )
        passes = None if user.metadata.deleting else False
        summary += f" Volume {volume} attaches to one node at a time."
        return Cause("volume-attach", summary, (other, there, name, volume), (here,), fix, passes)
    if attached:
        there = attached[0]
        summary = f"The disk of its claim {name} is still attached to node {there}. No Pod there uses it."
        fix = f"Wait: it is normally detached within 6 minutes. {_IF_DEAD.format(there)}"
        return Cause("volume-attach", summary, (there, name, volume), (here,), fix, passes=True)
    return None
