"""What capture hands to the loop. Only the part that is news becomes records.

`after` is a log position that was reached before the read was sent. The read is consistent, so it
outranks everything logged up to there, whatever the versions say: etcd may have been restored.
"""

from msgspec import Struct

from fleetlog.eventlog.objects import Object, Ref
from fleetlog.eventlog.records import Record


class Listing(Struct, frozen=True):
    """Every object of one kind, from all pages of one consistent list."""

    kind: str
    objects: tuple[Object, ...]
    resource_version: str
    after: int
    undecodable: tuple[Ref, ...] = ()  # These exist, so their absence above is no delete.
    namespace: str = ""  # If set, the list says nothing about any other.
    whole: bool = True  # If not, other namespaces are watched too, and a `Listed` follows them all.


class Lookup(Struct, frozen=True):
    """One name, read consistently: its object, or None as of the version."""

    ref: Ref
    object: Object | None
    resource_version: str
    after: int


Sighting = Listing | Lookup | Record
