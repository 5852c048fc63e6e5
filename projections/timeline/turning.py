"""The change after which an unschedulable Pod fitted nowhere.

Changes are taken back on a copy of the cluster, the latest first, until the Pod fits. So one is named only
if the Pod would have had a node without it.
"""

from bisect import bisect_left
from collections.abc import Generator, Sequence
from datetime import timedelta

from msgspec.structs import replace

from fleetlog.eventlog.objects import Node, Object, Pod, Ref, Resource, StatefulSet
from fleetlog.eventlog.objects.pod import PodSpec, PodStatus
from fleetlog.projections.scheduling.what_if import fits_somewhere
from fleetlog.projections.scheduling.world import World
from fleetlog.projections.timeline.changes import CORDON_TAINTS, LOSS_TAINTS, ClusterChange, new_taints
from fleetlog.projections.timeline.past import Past, Stop

_LOOK_BACK = timedelta(hours=2)  # Its checkpoints are only read, and one stretch at most is folded.
_OF_SCHEDULING = ("node_selector", "affinity", "topology_spread_constraints", "tolerations", "resources")


def turning_point(
    pod: Pod, past: Past, edits: Sequence[ClusterChange], of_its_node: Sequence[ClusterChange]
) -> Generator[Stop, Past, ClusterChange | None]:
    """`edits` are those of the template that the Pod was made from. Its node is the one that it ran on."""
    world = past.world()
    if fits_somewhere(pod, world):
        return None
    # If its own edit or its own node is enough to explain it, whatever came later is beside the point.
    for changes in (edits, of_its_node, [*edits, *past.changes]):
        if found := _latest_needed(pod, world, changes):
            return None if found.kind == "pod-left" else found
    now = past.state.at
    while now and (stretch := past.stretch_before()) and now - stretch[1].at <= _LOOK_BACK:
        first, last = stretch
        past = yield first
        if first.position == 1 or fits_somewhere(pod, past.world().edited({pod.ref: None})):
            past = yield last
            found = _latest_needed(pod, past.world().edited({pod.ref: None}), past.changes)
            return None if found and found.kind == "pod-left" else found
    return None


def _latest_needed(pod: Pod, world: World, changes: Sequence[ClusterChange]) -> ClusterChange | None:
    others = [it for it in changes if it.trigger.subject != pod.ref]
    latest_first = sorted(others, key=lambda it: it.trigger.position)[::-1]

    def fits_without(count: int) -> bool:
        return fits_somewhere(*_taken_back(latest_first[:count], pod, world))

    too_few, enough = 0, 1
    while too_few < len(latest_first):
        if fits_without(enough):
            return latest_first[bisect_left(range(enough), True, too_few + 1, key=fits_without) - 1]
        too_few, enough = enough, min(2 * enough, len(latest_first))
    return None


def _taken_back(changes: Sequence[ClusterChange], pod: Pod, world: World) -> tuple[Pod, World]:
    undone: dict[Ref, Resource | None] = {}
    for change in changes:
        ref, before, after = change.trigger.subject, change.before, change.after
        if isinstance(before, StatefulSet) and isinstance(after, StatefulSet):
            pod = replace(
                pod, spec=_spec_without(pod.spec, before.spec.template.spec, after.spec.template.spec)
            )
        elif ref.kind == "Pod":
            undone[ref] = _running(before) if isinstance(before, Pod) else None
        elif isinstance(before, Node):
            undone[ref] = _node_without(change.kind, undone.get(ref, world.find(ref)), before, after)
    return pod, world.edited(undone)


def _running(pod: Pod) -> Pod:
    return Pod(replace(pod.metadata, deletion_timestamp=None), pod.spec, PodStatus("Running"))


def _spec_without(spec: PodSpec, old: PodSpec, new: PodSpec) -> PodSpec:
    """Only what the edit touched, because admission adds to a Pod what no template has."""
    edited = {name: getattr(old, name) for name in _OF_SCHEDULING if getattr(old, name) != getattr(new, name)}
    for name in ("containers", "init_containers"):
        before, after = ({it.name: it for it in getattr(template, name)} for template in (old, new))
        edited[name] = tuple(
            it if before.get(it.name) == after.get(it.name) else before[it.name]
            for it in getattr(spec, name)
            if it.name in before or it.name not in after
        )
    return replace(spec, **edited)


def _node_without(kind: str, node: Resource | None, before: Node, after: Object | None) -> Resource | None:
    if kind == "node-removed":
        return node or before
    if not (isinstance(node, Node) and isinstance(after, Node)):
        return node
    spec, taints = node.spec, node.spec.taints
    match kind:
        case "cordon":
            taints = tuple(it for it in taints if it.key not in CORDON_TAINTS)
            spec = replace(spec, unschedulable=False)
        case "node-lost":
            taints = tuple(it for it in taints if it.key not in LOSS_TAINTS)
        case "taint":
            taints = tuple(it for it in taints if it not in new_taints(before, after))
        case "label":
            node = replace(node, metadata=replace(node.metadata, labels=before.metadata.labels))
        case "node-shrank":
            node = replace(node, status=replace(node.status, allocatable=before.status.allocatable))
    return replace(node, spec=replace(spec, taints=taints))
