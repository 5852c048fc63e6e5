"""What a checkpoint holds. This is the stored format, apart from the shapes that the projections work with.

Add fields with defaults, and never rename one.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from fleetlog.eventlog.objects import Object, Ref
from fleetlog.eventlog.records import Decided, Outcome, Started
from fleetlog.eventlog.records.actions import Confirm, Purpose, Sample
from fleetlog.eventlog.records.readings import FleetLoad, FreshDisk


class _Object(Struct, gc=False):
    object: Object
    position: int
    at: datetime


class _Tombstone(Struct):
    ref: Ref
    version: int
    position: int
    at: datetime


class _Feed(Struct, omit_defaults=True):
    listed: bool = False
    broken_by: str = ""
    heard_at: datetime | None = None
    namespace: str = ""


class _Feeds(Struct):
    kinds: dict[str, _Feed] = {}


class _Since(Struct, gc=False):
    value: bool
    time: datetime | None
    stamp: datetime | None
    floor: datetime | None
    position: int


class _PodClocks(Struct, gc=False):
    ready: _Since
    unschedulable: _Since
    terminating: _Since


class _Clocks(Struct):
    pods: dict[str, _PodClocks] = {}


class _Volume(Struct, omit_defaults=True):
    id: str
    zone: str = ""


class _Vanished(Struct):
    by_claim: dict[str, _Volume] = {}


class _Attempt(Struct):
    fingerprint: str
    outcome: Outcome
    streak: int
    at: datetime
    position: int
    code: int = 0
    detail: str = ""


class _Confirmation(Struct):
    asked: Confirm
    began: datetime
    position: int


class _Progress(Struct):
    message: str
    at: datetime


class _Account(Struct, omit_defaults=True):
    decided: Decided | None = None
    position: int = 0
    awaiting: int | None = None
    attempts: dict[str, _Attempt] = {}
    confirmation: _Confirmation | None = None
    missing_volumes: tuple[str, ...] = ()
    unreadable_volumes: tuple[str, ...] = ()
    progress: _Progress | None = None


class _Ledger(Struct):
    accounts: dict[str, _Account] = {}
    wakes: dict[str, datetime] = {}
    changed: set[str] = set()


class _Sampling(Struct, omit_defaults=True):
    asked: Sample
    asked_at: datetime
    load: FleetLoad | None = None
    position: int = 0


class _Samples(Struct):
    fleets: dict[str, dict[Purpose, _Sampling]] = {}


class _FreshDiskSample(Struct):
    reading: FreshDisk
    at: datetime
    position: int


class _FreshDisks(Struct):
    by_claim: dict[str, _FreshDiskSample] = {}


class _Notice(Struct):
    member: str
    since: datetime
    position: int
    seconds_before_blindness: float = 0.0


class _Excuse(Struct):
    ended: datetime | None
    position: int


class _Notices(Struct):
    announced: dict[str, _Notice] = {}
    excuses: dict[str, dict[str, _Excuse]] = {}
    current: bool = False
    blind_since: datetime | None = None
    sighted_at: datetime | None = None


Deletion = Literal["cascading", "orphaning", "awaited", "missed"]


class _Deletions(Struct):
    by_uid: dict[str, Deletion] = {}


class StoredState(Struct):
    run: Started | None
    leading: bool
    objects: list[_Object]
    tombstones: list[_Tombstone]
    feeds: _Feeds
    clocks: _Clocks
    vanished: _Vanished
    ledger: _Ledger
    samples: _Samples = field(default_factory=_Samples)
    fresh_disks: _FreshDisks = field(default_factory=_FreshDisks, name="verdicts")
    notices: _Notices = field(default_factory=_Notices)
    deletions: _Deletions = field(default_factory=_Deletions)
