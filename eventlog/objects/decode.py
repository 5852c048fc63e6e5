"""API JSON to slim objects. The allowlist is applied here, before anything can be stored."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import Object, Pod
from fleetlog.eventlog.objects.kinds import Kind
from fleetlog.eventlog.objects.rendered import Rendered
from fleetlog.eventlog.objects.trimming import trimmed

T = TypeVar("T")


class Undecodable(FleetlogError):
    def __init__(self, what: str, problem: Exception) -> None:
        super().__init__(
            f"Cannot read {what}: {problem}.",
            "Check that it comes from a Kubernetes API server. If it does, report this as a bug.",
        )


class _WholeSpec(Struct):
    spec: dict[str, Any] = {}


def decode_object(kind: Kind, raw: bytes | Raw) -> Object:
    """One object of a known kind. Its `kind` field may be absent, as it is in a list's items."""
    what = f"this {kind.name}"
    decoded = decode(raw, kind.type, what)
    if isinstance(decoded, Pod):
        return trimmed(decoded)
    if not isinstance(decoded, Rendered):
        return decoded
    # Always overwritten, so that input cannot bring a `wholeSpec` past the allowlist.
    labelled = decoded.metadata.fleet_uid is not None
    return replace(decoded, whole_spec=decode(raw, _WholeSpec, what).spec if labelled else {})


def decode(raw: bytes | Raw, shape: type[T], what: str) -> T:
    """Typed JSON, where null means absent: Go writes it for an empty list, map or time."""
    try:
        try:
            return msgspec.json.decode(raw, type=shape)
        except msgspec.ValidationError:
            stripped = _without_nulls(msgspec.json.decode(raw))
            return msgspec.json.decode(msgspec.json.encode(stripped), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as problem:
        raise Undecodable(what, problem) from problem


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
