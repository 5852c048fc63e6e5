"""API JSON to slim objects. The allowlist is applied here, before anything can be stored."""

import gc
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import fields, replace

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import Ingress, Object
from fleetlog.eventlog.objects.kinds import Kind
from fleetlog.eventlog.objects.meta import Metadata, Writer
from fleetlog.eventlog.objects.pod import ContainerState, ContainerStatus, Pod, PodSpec, Running
from fleetlog.eventlog.objects.rendered import Rendered

T = TypeVar("T")
S = TypeVar("S", bound=Struct)


class Undecodable(FleetlogError):
    def __init__(self, what: str, problem: Exception) -> None:
        super().__init__(
            f"Cannot read {what}: {problem}.",
            "Check that it comes from a Kubernetes API server. If it does, report this as a bug.",
        )


class _AllAnnotations(Struct):
    annotations: dict[str, str] = {}


class _Whole(Struct):
    metadata: _AllAnnotations
    spec: dict[str, Any] = {}


class _ManagedFields(Struct, rename="camel"):
    managed_fields: tuple[Writer, ...] = ()


class _Managed(Struct):
    metadata: _ManagedFields


_KEEP_THEIR_WRITERS = frozenset({"CelldFleet", "StatefulSet", "Node", "ResourceQuota"})


def decode_object(kind: Kind, raw: bytes | Raw) -> Object:
    """One object of a known kind. Its `kind` field may be absent, as it is in a list's items."""
    what = f"this {kind.name}"
    decoded = decode(raw, kind.type, what)
    if isinstance(decoded, Pod):
        return trimmed(decoded)
    if kind.name in _KEEP_THEIR_WRITERS:
        managed = decode(raw, _Managed, what).metadata.managed_fields
        # A status is written all the time, and each new time would make a record.
        writers = tuple(it for it in managed if it.subresource != "status")
        decoded = replace(decoded, metadata=replace(decoded.metadata, writers=writers))
    if not isinstance(decoded, Rendered):
        return decoded
    # Always overwritten, so that input cannot bring a `wholeSpec` past the allowlist.
    whole = _Whole(_AllAnnotations()) if decoded.metadata.fleet_uid is None else decode(raw, _Whole, what)
    if isinstance(decoded, Ingress):
        keys, present = decoded.own_annotation_keys or (), whole.metadata.annotations
        own = {key: present[key] for key in keys if key in present}
        return replace(decoded, whole_spec=whole.spec, own_annotations=own)
    return replace(decoded, whole_spec=whole.spec)


def decode(raw: bytes | Raw, shape: type[T], what: str) -> T:
    """Typed JSON, where null means absent: Go writes it for an empty list, map or time."""
    try:
        try:
            return msgspec.json.decode(raw, type=shape)
        except msgspec.ValidationError:
            stripped = without_nulls(msgspec.json.decode(raw))
            return msgspec.json.decode(msgspec.json.encode(stripped), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as problem:
        raise Undecodable(what, problem) from problem


def without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value


# Once a Pod has started, its `Ready` condition says all that these do.
_STAGES_OF_A_START = frozenset({"PodReadyToStartContainers", "Initialized", "ContainersReady"})
_RUNNING = ContainerState(running=Running())
_NO_STATE = ContainerState()


def trimmed(pod: Pod) -> Pod:
    """Without what is needed of some Pods only. It would be a quarter of every other Pod's record."""
    status, spec, conditions = pod.status, pod.spec, pod.status.conditions
    if status.phase != "Pending":
        conditions = tuple([found for found in conditions if found.type not in _STAGES_OF_A_START])
    # Only a fleet's member is sampled, at its address and for one run of its container.
    sampled = pod.metadata.fleet_uid is not None
    trim = _unless_resizing if sampled else _of_any_run
    inits = status.init_container_statuses
    status = replace(
        status,
        conditions=conditions,
        pod_ip=status.pod_ip if sampled else "",
        container_statuses=tuple([trim(it, spec) for it in status.container_statuses]),
        init_container_statuses=inits and tuple([trim(it, spec) for it in inits]),
    )
    return Pod(pod.metadata, spec, status)


def _of_any_run(status: ContainerStatus, spec: PodSpec) -> ContainerStatus:
    state = _RUNNING if status.state.running else status.state
    if _is_resizing(status, spec):
        return replace(status, state=state, container_id="")
    if status.last_state == _NO_STATE:  # Left to its default, it is not stored.
        return ContainerStatus(status.name, state, status.restart_count)
    return ContainerStatus(status.name, state, status.restart_count, last_state=status.last_state)


def _unless_resizing(status: ContainerStatus, spec: PodSpec) -> ContainerStatus:
    return status if _is_resizing(status, spec) else replace(status, resources=None, allocated_resources=None)


def _is_resizing(status: ContainerStatus, spec: PodSpec) -> bool:
    """A container's status repeats the requests of its spec, except during a resize."""
    if status.resources is None:
        return False
    for container in spec.containers + spec.init_containers:
        if container.name == status.name:
            asked = container.resources.requests
            return not asked == status.resources.requests == (status.allocated_resources or asked)
    return True


_NO_ANNOTATIONS = Metadata("").annotations


@lru_cache(maxsize=1024)
def _template(text: bytes) -> PodSpec:
    """By its JSON, because a spec holds dicts and so has no hash."""
    return _with_own_defaults(msgspec.json.decode(text, type=PodSpec))


def _with_own_defaults(part: S) -> S:
    """An equal one. The encoder leaves a default out only if it is the very same object."""
    changes = {}
    for name, default in _defaults(type(part)):
        value = getattr(part, name)
        if value is default:
            continue
        if value == default:
            changes[name] = default
        elif name in ("containers", "init_containers", "ports"):
            changes[name] = tuple([_with_own_defaults(it) for it in value])
    return replace(part, **changes)


@cache  # `fields` evaluates the annotations each time.
def _defaults(shape: type[Struct]) -> list[tuple[str, object]]:
    return [(field.name, field.default) for field in fields(shape)]


@lru_cache(maxsize=8192)
def _first(value: Hashable) -> Any:
    """The equal value that came first."""
    return value


def with_shared_parts(pod: Pod) -> Pod:
    """An equal Pod. Those of one workload are mostly alike, and sharing parts halves their memory."""
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    template = _template(msgspec.json.encode(replace(spec, node_name="", volumes=())))
    owners = _first(metadata.owner_references)
    annotations = _NO_ANNOTATIONS if metadata.annotations == _NO_ANNOTATIONS else metadata.annotations
    conditions = [replace(it, type=_first(it.type), status=_first(it.status)) for it in status.conditions]
    return Pod(
        replace(
            metadata, namespace=_first(metadata.namespace), owner_references=owners, annotations=annotations
        ),
        replace(template, node_name=_first(spec.node_name), volumes=spec.volumes),
        replace(status, phase=_first(status.phase), conditions=tuple(conditions)),
    )


@contextmanager
def collector_paused() -> Iterator[None]:
    """Objects hold no cycles, and looking for some among millions costs more than decoding them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
