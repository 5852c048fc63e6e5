"""The fold: every projection, advanced one record at a time. Rules only read it."""

from collections.abc import Iterable
from datetime import datetime
from types import SimpleNamespace
from typing import TypeVar, assert_never

import msgspec

from fleetlog.eventlog import records
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import (
    CelldFleet,
    Node,
    Object,
    PersistentVolume,
    Pod,
    Ref,
    StatefulSet,
    VolumeAttachment,
)
from fleetlog.eventlog.objects.fleet import FleetStatus
from fleetlog.eventlog.objects.healing import Healing, published_on
from fleetlog.eventlog.objects.meta import version
from fleetlog.eventlog.objects.names import workload_name
from fleetlog.eventlog.records import Checkpoint, Deleted, Entry, Observed, Started, subject_key
from fleetlog.eventlog.records.checkpoint import StoredState
from fleetlog.eventlog.records.readings import FreshDisk
from fleetlog.projections.capacity import Samples
from fleetlog.projections.cluster import Cluster, Known, Tombstone, has_handoff_mark
from fleetlog.projections.deletions import Deletions
from fleetlog.projections.feeds import Feeds
from fleetlog.projections.interest import affected_subjects, every_subject, fleet_key
from fleetlog.projections.ledger import Ledger
from fleetlog.projections.members.clocks import Clocks
from fleetlog.projections.members.disk import VanishedVolumes
from fleetlog.projections.members.fresh_disks import FreshDisks
from fleetlog.projections.members.notices import Notices

T = TypeVar("T")

_decode_checkpoint = msgspec.json.Decoder(StoredState).decode


class State:
    def __init__(self) -> None:
        self.position = 0
        self.at: datetime | None = None
        self.run: Started | None = None
        self.leading = False
        self.cluster = Cluster()
        self.feeds = Feeds()
        self.clocks = Clocks()
        self.vanished = VanishedVolumes()
        self.ledger = Ledger()
        self.samples = Samples()
        self.fresh_disks = FreshDisks()
        self.notices = Notices()
        self.deletions = Deletions()
        self.due: list[str] = []  # The fleets that the latest tick decides.

    def apply(self, entry: Entry) -> None:
        record = entry.record
        match record:
            case Observed():
                self._observe(entry, record)
            case Deleted():
                self._delete(entry, record)
            case records.Tick():
                self.due = self.ledger.take_due(entry.at)
            case records.Decided():
                if "replace" in (it.intent for it in (self.ledger[record.subject].decided, record) if it):
                    self._wake_troubled_statefulsets(but=record.subject)
                self.ledger.decide(entry, record)
                self.samples.decide(entry, record)
                self.notices.decide(entry, record)
            case records.Acted():
                self.ledger.act(entry, record)
            case records.Confirmed():
                self.ledger.confirm(entry, record)
            case records.Sampled():
                self._sample(entry, record)
            case records.Listed(kind=kind) | records.Alive(kind=kind):
                self._wake_for_feed(kind)
                self.feeds.heard(kind, entry.at, listed=isinstance(record, records.Listed))
                if isinstance(record, records.Listed):
                    self.feeds[kind].namespace = record.namespace
                self.cluster.forget_tombstones(kind, version(record.resource_version), entry.at)
                self._check_view(entry.at)
            case records.Interrupted(kind=kind):
                self.feeds.broke(kind, record.cause)
                self._wake_for_feed(kind)
                # A silence is noticed only long after it began.
                self._check_view((record.cause == "silent" and self.feeds[kind].heard_at) or entry.at)
            case Started():
                if self.run and self.run.rules_version != record.rules_version:
                    self.notices, self.deletions = Notices(), Deletions()  # Its checkpoints lack them.
                self.run = record
                self.feeds.restart()
                self._check_view(self.at or entry.at)
                self.fresh_disks = FreshDisks()
                self.clocks.resume(entry, self.at)
                self._lead(False)
            case records.Leadership():
                self._lead(record.held)
            case records.ClockStepped():
                self.fresh_disks = FreshDisks()
                self.notices.clock_stepped(entry)
                self.clocks.restart(entry)
                self.feeds.clock_stepped(entry.at)
                self.ledger.start_afresh()
                self.samples.forget_answers()
                self._wake_all()
            case Checkpoint():
                if self.position == 0 or record.replica:  # Otherwise it says what has just been folded.
                    self._restore(entry.position, record)
                    self._check_view(entry.at)  # Format 1 does not say.
            case _:
                assert_never(record)
        self.position, self.at = entry.position, entry.at

    def is_late(self, record: Observed | Deleted) -> bool:
        """Whether this would move an object back, or revive a deleted one."""
        if isinstance(record, Observed):
            return self._is_superseded(record, record.object.ref)
        return not record.inferred and version(record.resource_version) < self.cluster.latest(record.ref)[0]

    def checkpoint(self) -> Checkpoint:
        objects, tombstones = self.cluster.contents()
        stored = _reshaped(SimpleNamespace(**vars(self), objects=objects, tombstones=tombstones), StoredState)
        return Checkpoint(msgspec.Raw(msgspec.json.encode(stored, order="deterministic")))

    def _restore(self, position: int, checkpoint: Checkpoint) -> None:
        try:
            saved = _decode_checkpoint(checkpoint.state)
        except (msgspec.DecodeError, RecursionError) as error:
            raise FleetlogError(
                f"The checkpoint at position {position} cannot be read: {error}.",
                "The file is damaged or was edited. Copy or export it again.",
            ) from error
        self.run, self.leading = saved.run, saved.leading
        objects = self._worth_restoring(_reshaped(saved.objects, list[Known]))
        self.cluster = Cluster(objects, _reshaped(saved.tombstones, list[Tombstone]))
        self.feeds = _reshaped(saved.feeds, Feeds)
        self.clocks = _reshaped(saved.clocks, Clocks)
        self.vanished = _reshaped(saved.vanished, VanishedVolumes)
        self.ledger = _reshaped(saved.ledger, Ledger)
        self.samples = _reshaped(saved.samples, Samples)
        self.fresh_disks = _reshaped(saved.fresh_disks, FreshDisks)
        self.notices = _reshaped(saved.notices, Notices)
        self.deletions = _reshaped(saved.deletions, Deletions)

    def _worth_restoring(self, objects: Iterable[Known]) -> Iterable[Known]:
        return objects

    def _is_superseded(self, observed: Observed, ref: Ref) -> bool:
        if observed.source in ("list", "read"):
            return False
        return version(observed.object.metadata.resource_version) <= self.cluster.latest(ref)[0]

    def _observe(self, entry: Entry, observed: Observed) -> None:
        after, ref = observed.object, observed.object.ref
        if observed.source == "watch":
            self.feeds.delivered(ref.kind, entry.at)
        if how := self.deletions.news_in(observed):
            self.deletions.by_uid[after.metadata.uid] = how
            self._wake(after)
        if self._is_superseded(observed, ref):
            return
        known = self.cluster.known(ref)
        before = known.object if known else None
        # Most records are of this sort, and a Pod's metadata alone says which fleets it affects.
        filed_alike = (
            isinstance(before, Pod)
            and isinstance(after, Pod)
            and before.spec.node_name == after.spec.node_name
            and before.metadata.same_but_version(after.metadata)
        )
        if before and before.metadata.uid != after.metadata.uid:
            self._forget(before)
            before = None
        elif before and not filed_alike:
            self._wake(before)
        watched_until = self.feeds.watched_until(ref, entry.at)
        known_until = max(watched_until or known.at, known.at) if known else watched_until
        if filed_alike:
            self.cluster.refresh(ref, Known(after, entry.position, entry.at))
        else:
            self.cluster.put(Known(after, entry.position, entry.at))
        self._follow(before, after, entry, known_until)
        self._wake(after)

    def _follow(
        self, before: Object | None, after: Object, entry: Entry, known_until: datetime | None
    ) -> None:
        """`before` is the same object's last state, which the log knew to hold up to `known_until`."""
        if isinstance(after, Pod):
            if self.clocks.observe(after, entry, known_until) and self.notices.announced:
                namespace, name = after.metadata.namespace, after.metadata.name
                for kind in ("CelldFleet", "StatefulSet"):
                    self.notices.new_outage(
                        subject_key(Ref(kind, namespace, workload_name(name))), name, entry
                    )
            if self.ledger.troubled and any(map(_bears_on_others, (before, after))):
                self._wake_troubled_statefulsets()
        elif isinstance(after, StatefulSet):
            was = published_on(before) if isinstance(before, StatefulSet) else Healing()
            self.notices.observe(subject_key(after.ref), was, published_on(after), entry)
        elif isinstance(after, CelldFleet):
            said = before.status if isinstance(before, CelldFleet) else FleetStatus()
            self.notices.observe(fleet_key(after), said, after.status, entry)
        elif isinstance(after, Node) and not (isinstance(before, Node) and before.down == after.down):
            self._wake_for_node()
        elif isinstance(after, VolumeAttachment) and after.status.attached:
            was_attached = isinstance(before, VolumeAttachment) and before.status.attached
            if not was_attached and (before or self.feeds["VolumeAttachment"].listed):
                self._disk_attached(after, entry)

    def _disk_attached(self, attachment: VolumeAttachment, entry: Entry) -> None:
        for claim in self.cluster.claims_of(attachment.spec.source.persistent_volume_name):
            for subject in affected_subjects(claim, self.cluster):
                self.notices.disk_attached(subject, claim.metadata.name, entry)

    def _delete(self, entry: Entry, deleted: Deleted) -> None:
        if not deleted.inferred:
            self.feeds.delivered(deleted.ref.kind, entry.at)
        if self.is_late(deleted):
            return
        if known := self.cluster.known(deleted.ref):
            self._forget(known.object)
        self.cluster.bury(Tombstone(deleted.ref, version(deleted.resource_version), entry.position, entry.at))

    def _sample(self, entry: Entry, sampled: records.Sampled) -> None:
        if isinstance(sampled.reading, FreshDisk):  # Taken only for a fleet that is about to be decided.
            self.fresh_disks.receive(entry, sampled.reading)
        else:
            self.samples.receive(entry, sampled.subject, sampled.reading)
            self.ledger.changed.add(sampled.subject)

    def _forget(self, obj: Object) -> None:
        self._wake(obj)
        self.clocks.forget(obj.metadata.uid)
        self.fresh_disks.by_claim.pop(obj.metadata.uid, None)
        self.vanished.removed(obj, self.cluster)
        if isinstance(obj, CelldFleet):
            self.notices.forget(fleet_key(obj))
            self.deletions.by_uid.pop(obj.metadata.uid, None)
        elif isinstance(obj, StatefulSet):
            self.notices.forget(subject_key(obj.ref))
        elif isinstance(obj, Node):
            self._wake_for_node()
        elif isinstance(obj, PersistentVolume):
            self._wake_troubled()
        elif _bears_on_others(obj):
            self._wake_troubled_statefulsets()

    def _check_view(self, changed_at: datetime) -> None:
        if self.run and self.run.settings:
            fleets = self.run.settings.get("fleets") is not False
        else:  # A recording may be of a cluster that has no CRD.
            fleets = self.feeds["CelldFleet"].heard_at is not None
        if self.feeds.current_for_healing(fleets) != self.notices.current:
            (self.notices.go_blind if self.notices.current else self.notices.see_again)(changed_at)

    def _lead(self, leading: bool) -> None:
        self.leading = leading
        self.samples.forget_answers()
        self.ledger.close_all()
        self.ledger.start_afresh()
        self._wake_all()

    def _wake(self, obj: Object) -> None:
        self.ledger.changed.update(self._requested or affected_subjects(obj, self.cluster))

    @property
    def _requested(self) -> list[str]:
        """A command's run has one subject, and anything may bear on it."""
        request = self.run.settings.get("request") if self.run else None
        return [str(request.get("subject"))] if isinstance(request, dict) else []

    def _wake_all(self) -> None:
        self.ledger.changed.update(self.ledger.accounts)
        self.ledger.changed.update(self._requested or every_subject(self.cluster))

    def _wake_troubled(self) -> None:
        """For what matters only to a fleet that has something wrong with a member."""
        self.ledger.changed.update(self.ledger.troubled)

    def _wake_for_node(self) -> None:
        """A fleet that is waiting for its members names a node that is down."""
        self._wake_troubled()
        decisions = (account.decided for account in self.ledger.accounts.values())
        self.ledger.changed.update(it.subject for it in decisions if it and it.reason == "Provisioning")

    def _wake_troubled_statefulsets(self, but: str = "") -> None:
        """They take turns, and hold back while many are stranded."""
        self.ledger.changed.update(
            key for key in self.ledger.troubled if "/StatefulSet/" in key and key != but
        )

    def _wake_for_feed(self, kind: str) -> None:
        if not self.feeds[kind].readable:
            self._wake_all()
        elif self.feeds[kind].broken_by:
            self._wake_troubled()


def _bears_on_others(obj: Object | None) -> bool:
    return isinstance(obj, Pod) and (not obj.spec.node_name or has_handoff_mark(obj))


def _reshaped(value: object, shape: type[T]) -> T:
    """Between a projection and its stored shape, by the names of their fields. A test holds those alike."""
    return msgspec.convert(value, shape, from_attributes=True)
