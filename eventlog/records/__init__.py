"""The record union. Tags and field names are the stored format: add to them, never rename them."""

from typing import Any, Literal

from msgspec import Raw, Struct, field

from fleetlog.eventlog.objects import Object, Ref
from fleetlog.eventlog.objects.healing import Replacement
from fleetlog.eventlog.objects.meta import Time
from fleetlog.eventlog.records.actions import Action
from fleetlog.eventlog.records.readings import FleetLoad, FreshDisk
from fleetlog.eventlog.records.verdicts import Verdict

FORMAT_VERSION = 2

# A list or a read is consistent, so it says what is true now. The others can arrive late.
Via = Literal["watch", "write", "list", "read"]
Outcome = Literal["done", "conflict", "refused", "unknown"]


class _Record(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Started(_Record, frozen=True, tag="started"):
    """A run begins. Nothing was seen between the previous record and this one."""

    release: str
    rules_version: int
    settings: dict[str, Any]


class Leadership(_Record, frozen=True, tag="leadership"):
    held: bool


class ClockStepped(_Record, frozen=True, tag="clock-stepped"):
    """The wall clock jumped against the monotonic one."""

    seconds: float


class Observed(_Record, frozen=True, tag="observed"):
    object: Object
    source: Via = "watch"


class Deleted(_Record, frozen=True, tag="deleted"):
    """No object had this name as of the version. `uid` is empty if the log knew of none."""

    ref: Ref
    uid: str
    resource_version: str
    inferred: bool = False  # From its absence in a consistent list or read.


class Listed(_Record, frozen=True, tag="listed"):
    """The kind's complete state ends here."""

    kind: str
    resource_version: str
    namespace: str = ""  # If set, no other was listed or is watched.


class Interrupted(_Record, frozen=True, tag="interrupted"):
    """The kind's feed broke, so changes may be missed until it is listed or alive again."""

    kind: str
    cause: Literal["expired", "silent", "unreachable", "unauthorized", "forbidden", "not-served", "error"]
    detail: str = ""


class Alive(_Record, frozen=True, tag="alive"):
    """The kind's feed is current: a bookmark came, or a watch ended at its timeout."""

    kind: str
    resource_version: str


class Confirmed(_Record, frozen=True, tag="confirmed"):
    """A consistent re-read of one fleet ends here."""

    subject: str = field(name="fleet")
    began: Time
    missing_volumes: tuple[str, ...] = ()  # Asked for after the claims, and not there.
    unreadable_volumes: tuple[str, ...] = ()


class Sampled(_Record, frozen=True, tag="sampled"):
    """Something about one fleet that no watch reports."""

    subject: str = field(name="fleet")
    reading: FleetLoad | FreshDisk


class Tick(_Record, frozen=True, tag="tick"):
    """The only record that makes the engine decide. Its time is the rules' `now`."""


class Withheld(Struct, frozen=True, omit_defaults=True):
    """A step that a dry run would have taken. Nothing ever sends it."""

    intent: str
    actions: tuple[Action, ...]
    rule: str = ""
    facts: dict[str, str] = {}


class Decided(_Record, frozen=True, tag="decided"):
    subject: str = field(name="fleet")  # See `subject_key`.
    intent: str
    rule: str = ""
    reason: str = ""  # With `message`, the fleet's status. Empty leaves the status alone.
    message: str = ""
    replacement: Replacement | None = None
    actions: tuple[Action, ...] = ()  # Sent in order. A failure drops the rest, unless it is an Event's.
    wake: Time | None = None
    facts: dict[str, str] = {}  # Each condition that the rule weighed, and its value.
    evidence: tuple[int, ...] = ()  # Positions of the records that it rests on.
    withheld: tuple[Withheld, ...] = ()  # In a dry run, in place of `actions`.
    verdicts: tuple[Verdict, ...] | None = None  # None if the members were not judged.


class Acted(_Record, frozen=True, tag="acted"):
    subject: str = field(name="fleet")
    decision: int  # Its position.
    action: int  # An index into its actions.
    outcome: Outcome
    code: int = 0  # The HTTP status, if there was a reply.
    detail: str = ""


class Checkpoint(_Record, frozen=True, tag="checkpoint"):
    """All fold state as of this position, so that the records before it are not needed."""

    state: Raw
    replica: str = (
        ""  # If set, a joined history goes on in this one's log, and the state replaces the fold's.
    )


Record = (
    Started
    | Leadership
    | ClockStepped
    | Observed
    | Deleted
    | Listed
    | Interrupted
    | Alive
    | Confirmed
    | Sampled
    | Tick
    | Decided
    | Acted
    | Checkpoint
)


class Entry(Struct, frozen=True):
    """A record in its place. Positions only grow, may have gaps, and are never renumbered."""

    position: int
    at: Time
    record: Record


def type_of(record: Record) -> str:
    return str(record.__struct_config__.tag)


def subject_key(ref: Ref) -> str:
    """How records name what a decision is about: NAMESPACE/NAME for a fleet, else NAMESPACE/KIND/NAME."""
    return (
        f"{ref.namespace}/{ref.name}"
        if ref.kind == "CelldFleet"
        else f"{ref.namespace}/{ref.kind}/{ref.name}"
    )


def subject_ref(key: str) -> Ref:
    namespace, _, rest = key.partition("/")
    kind, _, name = rest.rpartition("/")
    return Ref(kind or "CelldFleet", namespace, name)
