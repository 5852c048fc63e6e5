"""Which subjects a change to an object can affect, so that a tick need decide no others."""

from collections.abc import Iterator, Sequence

from fleetlog.eventlog import objects
from fleetlog.eventlog.objects import CelldFleet, Object, Pod, Resource
from fleetlog.eventlog.objects.names import fleet_name, workload_name
from fleetlog.eventlog.objects.rendered import Rendered
from fleetlog.eventlog.records import subject_key
from fleetlog.projections.cluster import Cluster, handoff_subject, has_handoff_mark
from fleetlog.projections.uses import key_of_used


def fleet_key(fleet: Resource) -> str:
    return f"{fleet.metadata.namespace}/{fleet.metadata.name}"


def every_subject(cluster: Cluster) -> list[str]:
    """Every one that exists, or that has left a handoff mark behind."""
    return [*map(subject_key, cluster.subjects()), *cluster.marked_subjects()]


def affected_subjects(obj: Object, cluster: Cluster) -> Iterator[str]:
    metadata = obj.metadata
    if (uid := metadata.fleet_uid) and (labelled := cluster.fleet_with_uid(uid)):
        yield fleet_key(labelled)
    if isinstance(obj, Pod):  # Most changes are.
        # A foreign Pod with a member's name counts, and marks must go even if their owner has gone.
        yield from map(subject_key, cluster.subjects(f"{metadata.namespace}/{workload_name(metadata.name)}"))
        if has_handoff_mark(obj):
            yield handoff_subject(obj)
        return
    if key := key_of_used(obj):
        yield from map(fleet_key, cluster.fleets_using(key))
    if (volume := _volume_of(obj, cluster)) and volume.metadata.annotations.kept:
        yield subject_key(volume.ref)
    named: Sequence[Object] = [obj]
    if isinstance(obj, objects.VolumeAttachment):  # The claim leads to it even where volumes cannot be read.
        named = cluster.claims_of(obj.spec.source.persistent_volume_name)
    for workload in (name for it in named for name in _named_after(it)):
        yield from map(subject_key, cluster.subjects(workload))


def _volume_of(obj: Object, cluster: Cluster) -> objects.PersistentVolume | None:
    match obj:
        case objects.PersistentVolume():
            return obj
        case objects.PersistentVolumeClaim():
            return cluster.get(objects.PersistentVolume, "", obj.spec.volume_name)
        case objects.VolumeAttachment():
            return cluster.get(objects.PersistentVolume, "", obj.spec.source.persistent_volume_name)
    return None


def _named_after(obj: Object) -> list[str]:
    """The workloads that would give an object this name. A foreign object there affects them too."""
    namespace, name = obj.metadata.namespace, obj.metadata.name
    if isinstance(obj, Rendered | CelldFleet):
        return [f"{namespace}/{name}", f"{namespace}/{fleet_name(name)}"]
    if isinstance(obj, objects.Event) and obj.reason == "FailedCreate":
        return [f"{namespace}/{obj.involved_object.name}"]
    if isinstance(obj, objects.PersistentVolume) and obj.spec.claim_ref:
        namespace, name = obj.spec.claim_ref.namespace, obj.spec.claim_ref.name
    elif not isinstance(obj, objects.PersistentVolumeClaim):
        return []
    words = workload_name(name).split("-")  # A claim's name begins with that of its template.
    return [f"{namespace}/{'-'.join(words[first:])}" for first in range(1, len(words))]
