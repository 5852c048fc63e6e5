"""Phrases that the explanations share."""

from collections.abc import Iterable

from fleetlog.eventlog.objects import Pod

NAMED_AT_MOST = 5


def distinct(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))


def listed(items: Iterable[str], limit: int = NAMED_AT_MOST) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    names = list(distinct(items))
    if len(names) > limit + 1:
        names[limit:] = [f"{len(names) - limit} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."


def pod_name(other: Pod, viewer: Pod) -> str:
    """With its namespace, if that is not the viewer's."""
    namespace, name = other.metadata.namespace, other.metadata.name
    return name if namespace == viewer.metadata.namespace else f"{namespace}/{name}"


def spec_owner(pod: Pod) -> str:
    """Where a lasting change to the Pod's spec has to be made."""
    owner = pod.metadata.controller
    if owner is None:
        return "the Pod"
    revision = pod.metadata.labels.get("pod-template-hash")
    kind, name = owner.kind, owner.name
    if kind == "ReplicaSet" and revision:
        kind, name = "Deployment", name.removesuffix(f"-{revision}")
    return f"spec.execution of CelldFleet {name}" if pod.metadata.fleet_uid else f"{kind} {name}"
