"""Which part of a sighting is news, and so becomes records. This is where deletes are inferred."""

from collections.abc import Iterator

from msgspec.structs import replace

from fleetlog.eventlog.capture.sightings import Listing, Lookup, Sighting
from fleetlog.eventlog.objects import CelldFleet, CelldStorageReservation, Object, Pod, Ref
from fleetlog.eventlog.objects.meta import version
from fleetlog.eventlog.records import Deleted, Listed, Observed, Record, Via
from fleetlog.projections.cluster import has_handoff_mark
from fleetlog.projections.state import State


def news(sighting: Sighting, state: State) -> Iterator[Record]:
    """The records to append. Fold each one before taking the next."""
    match sighting:
        case Listing():
            yield from _listed(sighting, state)
        case Lookup(object=found):
            if found:
                yield from _present(found, "read", sighting.after, state)
            else:
                yield from _absent(sighting.ref, sighting.resource_version, sighting.after, state)
        case Observed() if state.deletions.is_settled_by(sighting) and state.is_late(sighting):
            yield sighting
        case Observed() | Deleted() if state.is_late(sighting):
            pass
        case Observed():
            yield from _changed(sighting, state)
        case _:
            yield sighting


def _listed(listing: Listing, state: State) -> Iterator[Record]:
    present = {obj.ref for obj in listing.objects} | set(listing.undecodable)
    for ref in state.cluster.refs(listing.kind):
        if ref not in present and listing.namespace in ("", ref.namespace):
            yield from _absent(ref, listing.resource_version, listing.after, state)
    for obj in listing.objects:
        yield from _present(obj, "list", listing.after, state)
    if listing.whole:
        yield Listed(listing.kind, listing.resource_version, listing.namespace)


def _absent(ref: Ref, resource_version: str, after: int, state: State) -> Iterator[Record]:
    if not _overtaken(ref, resource_version, after, state):
        known = state.cluster.known(ref)
        yield Deleted(ref, known.object.metadata.uid if known else "", resource_version, inferred=True)


def _present(obj: Object, source: Via, after: int, state: State) -> Iterator[Record]:
    observed = Observed(obj, source)
    if not _overtaken(obj.ref, obj.metadata.resource_version, after, state):
        yield from _changed(observed, state)
    elif source == "list" and state.deletions.is_settled_by(observed):
        yield observed  # Or its watch, which brings the later version again, would seem to have seen it all.


def _overtaken(ref: Ref, resource_version: str, after: int, state: State) -> bool:
    """Whether something newer was logged while a consistent read was on its way."""
    latest_version, position = state.cluster.latest(ref)
    return position > after and latest_version > version(resource_version)


def _changed(observed: Observed, state: State) -> Iterator[Record]:
    new = observed.object
    known = state.cluster.known(new.ref)
    if known is None:
        yield observed
    elif known.object.metadata.uid != new.metadata.uid:
        # It was gone by the version before its successor's.
        gone_by = str(version(new.metadata.resource_version) - 1)
        yield Deleted(new.ref, known.object.metadata.uid, gone_by, inferred=True)
        yield observed
    elif _differs(known.object, new, observed.source) or state.deletions.news_in(observed):
        yield observed


def _differs(old: Object, new: Object, source: Via) -> bool:
    old_version = old.metadata.resource_version
    # What is read or written by name is about to be written, and its version is the guard.
    if (
        source in ("read", "write")
        or _may_be_written(new)
        or version(new.metadata.resource_version) < version(old_version)
    ):
        return old != new
    return old != replace(new, metadata=replace(new.metadata, resource_version=old_version))


def _may_be_written(obj: Object) -> bool:
    """A write is guarded by the object's version, so for these a new version is news by itself."""
    return (
        obj.metadata.fleet_uid is not None
        or obj.metadata.annotations.heal is not None
        or obj.metadata.annotations.kept is not None
        or isinstance(obj, CelldFleet | CelldStorageReservation)
        or (isinstance(obj, Pod) and has_handoff_mark(obj))
    )
