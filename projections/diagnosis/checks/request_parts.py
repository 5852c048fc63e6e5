"""Where a Pod's request comes from, when that may surprise, and how to make it smaller (D8)."""

from collections.abc import Iterator
from typing import Any

from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.pod import Container
from fleetlog.projections.diagnosis.checks.check import Finding
from fleetlog.projections.diagnosis.model.amounts import (
    amount,
    container_request,
    is_extended,
    is_sidecar,
    request,
    shown,
)
from fleetlog.projections.diagnosis.words import listed


def makeup(pod: Pod, resource: str) -> Iterator[Finding]:
    spec = pod.spec

    def share(container: Container) -> str:
        return f"{container.name} ({shown(container_request(container, resource), resource)})"

    if overhead := spec.overhead.get(resource):
        yield _note(
            f"the {resource} request includes {overhead} of overhead from its RuntimeClass", "overhead"
        )
    if resource in spec.resources.requests:
        yield _note(f"the {resource} request is set for the whole Pod, in spec.resources", "spec.resources")
        return
    counted = _counted(pod, resource)
    for container in (c for c in counted if c in spec.init_containers):
        if is_sidecar(container):
            yield _note(f"sidecar {share(container)} adds to the {resource} request", container.name)
        else:
            yield _note(
                f"init container {share(container)} decides the {resource} request: it asks for more than"
                " the other containers together",
                container.name,
            )
    if len(regular := [c for c in counted if c in spec.containers]) > 1:
        yield _note(f"the {resource} request adds up containers {listed(map(share, regular))}")
    at_limit = [
        c.name for c in counted if container_request(c, resource) == amount(c.resources.limits.get(resource))
    ]
    if at_limit and not _limit_must_equal(resource):
        yield _note(
            f"the {resource} request of {listed(at_limit)} equals its limit, and may have been defaulted"
            " from it: a limit with no request becomes the request",
            "limits",
        )


def lowered(pod: Pod, ceilings: dict[str, int]) -> tuple[str, dict[str, Any]] | None:
    """Words and a patch that cut the largest share of each request. None if nothing would be left of it."""
    steps = []
    spec: dict[str, Any] = {}
    for resource, ceiling in ceilings.items():
        excess = request(pod, resource) - ceiling
        if resource in pod.spec.resources.requests:
            owner, own, target = "the Pod", amount(pod.spec.resources.requests[resource]), spec
            if own - excess < sum(container_request(c, resource) for c in _counted(pod, resource)):
                return None  # The API refuses a Pod that requests less than its containers do.
        elif counted := _counted(pod, resource):
            largest = max(counted, key=lambda container: container_request(container, resource))
            owner, own = f"container {largest.name}", container_request(largest, resource)
            patches = spec.setdefault(
                "containers" if largest in pod.spec.containers else "initContainers", []
            )
            if all(patch["name"] != largest.name for patch in patches):
                patches.append({"name": largest.name})
            target = next(patch for patch in patches if patch["name"] == largest.name)
        else:
            return None
        if own <= excess:
            return None
        quantity = shown(own - excess, resource)
        for field in ("requests", "limits") if _limit_must_equal(resource) else ("requests",):
            target.setdefault("resources", {}).setdefault(field, {})[resource] = quantity
        steps.append(f"the {resource} request of {owner} to {quantity} or less")
    return f"lower {listed(steps)}", spec


def _counted(pod: Pod, resource: str) -> list[Container]:
    """The containers that run together at the stage that needs the most."""
    sidecars: list[Container] = []
    stages = []
    for container in pod.spec.init_containers:
        if is_sidecar(container):
            sidecars.append(container)
        else:
            stages.append([*sidecars, container])
    stages.insert(0, [*pod.spec.containers, *sidecars])
    peak = max(stages, key=lambda stage: sum(container_request(c, resource) for c in stage))
    return [container for container in peak if container_request(container, resource)]


def _limit_must_equal(resource: str) -> bool:
    return is_extended(resource) or resource.startswith("hugepages-")


def _note(text: str, *culprits: str) -> Finding:
    return Finding("", culprits, (text,))
