"""Read the few fields that the lab cares about from plain API objects."""

from datetime import datetime

from tests.lab.api import Object

ZONE = "topology.kubernetes.io/zone"


def name(obj: Object) -> str:
    return obj["metadata"]["name"]


def uid(obj: Object) -> str:
    return obj["metadata"]["uid"]


def created(obj: Object) -> datetime:
    return datetime.fromisoformat(obj["metadata"]["creationTimestamp"])


def annotation(obj: Object, key: str) -> str | None:
    return obj["metadata"].get("annotations", {}).get(key)


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def condition(obj: Object | None, type_: str) -> Object:
    """The condition of that type; empty if it, or the object, is missing."""
    conditions = (obj or {}).get("status", {}).get("conditions") or []
    return next((found for found in conditions if found["type"] == type_), {})


def is_ready(obj: Object | None) -> bool:
    return obj is not None and condition(obj, "Ready").get("status") == "True" and not is_deleting(obj)
