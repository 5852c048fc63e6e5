"""One step that might clear one refusal, and how to try it on a copy of the world."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any

import msgspec
from msgspec import Struct

from fleetlog.eventlog.objects import Pod, Ref, Resource
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.verdict import Change
from fleetlog.projections.diagnosis.words import listed, pod_name, spec_owner

_MERGED_BY_NAME = ("containers", "initContainers")


class Cost(IntEnum):
    """How much a step disturbs. The fix with the lowest sum is offered first."""

    WAIT = 0
    RESTORE = 2  # Put back what was evidently meant to be there.
    ADJUST = 3
    ADD_NODE = 4
    RELAX = 5  # Give up something that the Pod's author asked for.
    EVICT = 7
    LOSE_DATA = 20


class Remedy(Struct, frozen=True):
    kind: str
    """Remedies of one kind are the same advice, about different nodes."""
    cost: Cost
    text: str
    changes: tuple[Change, ...]
    follows: tuple[Resource, ...] = ()
    """What controllers would then bring about, such as a bound claim."""


def respecify(pod: Pod, kind: str, cost: Cost, text: str, spec: dict[str, Any], price: str = "") -> Remedy:
    """`price` is what the Pod's author gives up by it."""
    text = f"{text} in {spec_owner(pod)}{price and f' ({price})'}"
    return Remedy(kind, cost, text, (Change("recreate", pod.ref, {"spec": spec}),))


def would_last(remedy: Remedy, pod: Pod) -> bool:
    """A fleet's controller writes its members' spec, and of what places them only the size can change."""
    respecifies = any(change.target == pod.ref and change.body for change in remedy.changes)
    return not (pod.metadata.fleet_uid and respecifies) or remedy.kind == "shrink"


def removals(pod: Pod, others: Sequence[Pod]) -> Iterator[Remedy]:
    """Getting these Pods out of the way, unless one would come straight back or outranks this one."""
    staying = [other for other in others if not other.metadata.deleting]
    if not others or not all(is_evictable(other, pod) for other in staying):
        return
    names = listed(pod_name(other, pod) for other in others)
    changes = tuple(Change("delete", other.ref) for other in others)
    if staying:
        yield Remedy("evict", Cost.EVICT, f"move or delete {names}", changes)
    else:
        yield Remedy("wait", Cost.WAIT, f"let {names} finish terminating", changes)


def is_fixture(pod: Pod) -> bool:
    """Whether the Pod comes with its node or the cluster, and so cannot give way."""
    owner = pod.metadata.controller
    return pod.metadata.namespace == "kube-system" or (
        owner is not None and owner.kind in ("DaemonSet", "Node")
    )


def is_evictable(other: Pod, pod: Pod) -> bool:
    owner = other.metadata.controller
    # Trading one replica's place for another's gains nothing.
    sibling = owner is not None and owner == pod.metadata.controller
    return (
        bool(other.spec.node_name)
        and not (is_fixture(other) or sibling)
        and other.spec.priority <= pod.spec.priority
    )


def tried(remedy: Remedy, world: World) -> World:
    edits: dict[Ref, Resource | None] = {}
    for change in remedy.changes:
        target = change.target
        if change.action == "delete":
            edits[target] = None
            continue
        old = None if change.action == "create" else world.find(target)
        before = plain(old) if old else {"metadata": {"name": target.name, "namespace": target.namespace}}
        edits[target] = msgspec.convert(_merged(before, change.body), KINDS[target.kind].type)
    return world.edited(edits | {new.ref: new for new in remedy.follows})


def plain(value: object) -> Any:
    """As the API spells it in JSON."""
    return msgspec.json.decode(msgspec.json.encode(value))


def _merged(old: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif key in _MERGED_BY_NAME and key in merged:
            by_name = {item["name"]: item for item in value}
            merged[key] = [_merged(item, by_name.get(item.get("name", ""), {})) for item in merged[key]]
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged
