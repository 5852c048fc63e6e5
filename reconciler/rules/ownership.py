"""C6: what is a fleet's own. Nothing else is ever adopted or changed."""

from fleetlog.eventlog.objects import Resource, names


def owns(fleet_uid: str, obj: Resource) -> bool:
    return obj.metadata.fleet_uid == fleet_uid and not obj.metadata.owner_references


def manages(fleet_uid: str, obj: Resource) -> bool:
    return owns(fleet_uid, obj) and not obj.metadata.deleting


def why_not_managed(fleet_uid: str, obj: Resource) -> str:
    if obj.metadata.fleet_uid != fleet_uid:
        return f"{obj.ref.kind} {obj.ref.name} lacks the label {names.FLEET_LABEL}={fleet_uid}"
    problem = "has owner references" if obj.metadata.owner_references else "is being deleted"
    return f"{obj.ref.kind} {obj.ref.name} {problem}"
