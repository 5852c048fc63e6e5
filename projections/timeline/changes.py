"""The changes in a log that can begin an outage, each with who made it. Nothing here says which one did."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.objects import (
    CelldFleet,
    Node,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    Ref,
    ResourceQuota,
    StatefulSet,
    meta,
)
from fleetlog.eventlog.objects.node import Taint
from fleetlog.eventlog.records import Decided, Deleted, Entry, Observed
from fleetlog.eventlog.records.actions import Patch
from fleetlog.projections.scheduling.amounts import amount
from fleetlog.projections.timeline import edits
from fleetlog.projections.timeline.edits import HIDDEN_EDIT, Edit

SLACK = timedelta(seconds=5)  # Each kind has its own watch, so a cause can be logged just after its effect.
_PROMPTLY = timedelta(seconds=2)
OURSELVES = "fleetlog"  # The field manager of the controller and the commands.
FOLLOWED_KINDS = frozenset(
    {"Node", "StatefulSet", "CelldFleet", "ResourceQuota", "PersistentVolume", "PersistentVolumeClaim"}
)
# Kubernetes adds these after the change that they stand for.
CORDON_TAINTS = ("node.kubernetes.io/unschedulable",)
LOSS_TAINTS = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
_NOT_OF_THE_TEMPLATE = ("replicas", "capacity", "maintenance.paused", "routing", "mesh")


class Trigger(Struct, frozen=True):
    """The record with which an outage began."""

    kind: str
    at: datetime
    position: int
    subject: Ref
    summary: str  # A clause, with its manager and without its time.
    manager: str = ""  # A tool's name for itself. Empty if it is not known, as for any deletion.
    late: bool = False  # It was found after a gap, so `at` is only the latest time that it can have had.


class ClusterChange(Struct, frozen=True):
    trigger: Trigger
    logged: datetime
    before: Object | None
    after: Object | None
    edits: tuple[Edit, ...] = ()
    earliest: datetime | None = None  # If it was found after a gap, when that began.
    version: int = 0  # The API server's, which orders writes however late they are logged.

    @property
    def kind(self) -> str:
        return self.trigger.kind


class _Version(Struct, frozen=True):
    """One record about an object, from which changes are made."""

    entry: Entry
    ref: Ref
    before: Object | None
    after: Object | None
    late: bool
    manager: str = ""
    written: datetime | None = None

    def happened(self, kind: str, summary: str) -> ClusterChange:
        trigger = Trigger(kind, self.entry.at, self.entry.position, self.ref, summary, late=self.late)
        return ClusterChange(trigger, self.entry.at, self.before, self.after)

    def made(self, kind: str, deed: str, edited: tuple[Edit, ...] = ()) -> ClusterChange:
        # A manager's time is cut to the second, which would put an edit before one that came first.
        at = self.written if self.written and self.entry.at - self.written > _PROMPTLY else self.entry.at
        summary = f"{self.manager or 'someone'} {deed}"
        trigger = Trigger(kind, at, self.entry.position, self.ref, summary, self.manager, self.late)
        return ClusterChange(trigger, self.entry.at, self.before, self.after, edited)

    def edited(self, kind: str, edited: tuple[Edit, ...]) -> ClusterChange:
        return self.made(kind, edits.told(edited, _named(self.ref)), edited)


class Changes:
    """A fold. Besides triggers it notes what ends them: `node-back`, `uncordon`, `untaint` and `settled`."""

    def __init__(self) -> None:
        self._by_subject: defaultdict[Ref, list[ClusterChange]] = defaultdict(list)
        self._ordered: dict[Ref, str] = {}  # The version that the controller last decided to patch.
        self._unexplained: dict[Ref, _Version] = {}  # Edits whose effect a later status shows.
        self._unsettled: set[Ref] = set()

    def of(self, subject: Ref, *kinds: str) -> list[ClusterChange]:
        return [it for it in self._by_subject.get(subject, ()) if it.kind in kinds]

    def of_nodes(self) -> list[ClusterChange]:
        return [it for ref, changes in self._by_subject.items() if ref.kind == "Node" for it in changes]

    def decision(self, decided: Decided) -> None:
        for action in decided.actions:
            if isinstance(action, Patch) and action.target.kind == "StatefulSet" and "spec" in action.patch:
                self._ordered[action.target] = action.resource_version

    def follow(
        self, entry: Entry, ref: Ref, before: Object | None, after: Object | None, heard: datetime | None
    ) -> list[ClusterChange]:
        """The entry took the object from `before` to `after`. Its feed was last current at `heard`."""
        late = found_by_a_list(entry)
        if before and after and before.metadata.uid != after.metadata.uid:
            return [
                *self.follow(entry, ref, before, None, heard),
                *self.follow(entry, ref, None, after, heard),
            ]
        changes = self._changes(self._with_manager(_Version(entry, ref, before, after, late)))
        found = [
            replace(it, earliest=heard) if late else replace(it, version=version_of(entry)) for it in changes
        ]
        if found:
            self._by_subject[ref] += found
        return found

    def origin(self, change: ClusterChange) -> ClusterChange:
        """The edit of its fleet that a change of a StatefulSet carries out, or else the change itself."""
        workload = change.trigger.subject
        if change.trigger.manager not in ("", OURSELVES):
            return change
        fleet = self.of(Ref("CelldFleet", workload.namespace, workload.name), change.kind)
        before = [it for it in fleet if it.trigger.position < change.trigger.position]
        # Fleets have a watch of their own, so the edit may be logged just after what it led to.
        just_after = [it for it in fleet[len(before) :][:1] if it.trigger.at <= change.logged + SLACK]
        return next((it for it in (*before[-1:], *just_after) if self._carries_out(change, it)), change)

    def _carries_out(self, change: ClusterChange, asked: ClusterChange) -> bool:
        since = range(asked.trigger.position, change.trigger.position)
        earlier = [it for it in self.of(change.trigger.subject, change.kind) if it.trigger.position in since]
        if change.kind != "scaling":
            return not earlier
        # The controller may take several steps to get there.
        wanted = replicas(asked.after)
        nearer = abs(replicas(change.after) - wanted) < abs(replicas(change.before) - wanted)
        return nearer and all(replicas(it.after) != wanted for it in earlier)

    def _with_manager(self, version: _Version) -> _Version:
        """Only a manager whose entry is new. One that merely removes a field leaves no trace."""
        before, after = version.before, version.after
        if after is None or version.late:
            return version
        new = set(after.metadata.writers).difference(before.metadata.writers if before else ())
        if not new and replicas(before) != replicas(after):  # These entries have no time to change.
            new = {it for it in after.metadata.writers if it.subresource == "scale"}
        if len(new) == 1:
            writer = new.pop()
            return replace(version, manager=writer.manager, written=writer.time)
        ordered = before and self._ordered.get(version.ref) == before.metadata.resource_version
        return replace(version, manager=OURSELVES) if ordered and not new else version

    def _changes(self, version: _Version) -> Iterator[ClusterChange]:
        before, after, named = version.before, version.after, _named(version.ref)
        going = before and not before.metadata.deleting and (after is None or after.metadata.deleting)
        match before, after:
            case Node(), None:
                yield version.happened("node-removed", f"{named} was removed from the cluster")
            case Node() as old, Node() as new:
                yield from _of_node(version, old, new)
            case None, Node():
                yield version.happened("node-back", f"{named} joined")
            case PersistentVolume(), None:
                yield version.happened("volume-lost", f"{named} was deleted")
            case PersistentVolumeClaim(), _ if going:
                yield version.happened("claim-deleted", f"{named} was deleted")
            case PersistentVolumeClaim() as old, PersistentVolumeClaim() as new:
                if (old.status.phase, new.status.phase) == ("Bound", "Lost"):
                    yield version.happened("volume-lost", f"{named} lost its volume")
            case StatefulSet() | CelldFleet(), _ if going:
                if not (after and "orphan" in after.metadata.finalizers):  # Its Pods run on.
                    yield version.happened("workload-deleted", f"{named} was deleted")
            case CelldFleet() as old, CelldFleet() as new:
                yield from _of_fleet(version, old, new)
            case StatefulSet() as old, StatefulSet() as new:
                yield from self._of_workload(version, old, new)
            case _, ResourceQuota() as quota:
                yield from self._of_quota(version, quota)

    def _of_workload(self, version: _Version, old: StatefulSet, new: StatefulSet) -> Iterator[ClusterChange]:
        ref, found = version.ref, []
        if old.metadata.generation != new.metadata.generation:
            if old.spec.replicas != new.spec.replicas:
                found.append(_scaled(version))
            if edited := _template_edits(old, new, late=version.late):
                found.append(version.edited("template", edited))
            if edited or not new.whole_spec:
                # Of two edits that its controller saw at once, either may have made the next revision.
                rival = self._unexplained.get(ref, version).manager != version.manager
                self._unexplained[ref] = replace(version, manager="") if rival else version
        revisions = old.status.update_revision, new.status.update_revision
        if all(revisions) and len(set(revisions)) > 1 and (edit := self._unexplained.pop(ref, None)):
            # A new revision is all that shows of an edit to the environment, say.
            known = {
                it.trigger.position for it in (*found, *self.of(ref, "template")) if it.kind == "template"
            }
            if edit.entry.position not in known:
                found.append(edit.edited("template", (HIDDEN_EDIT,)))
        if new.observed:
            self._unexplained.pop(ref, None)
        yield from found
        if found:
            self._unsettled.add(ref)
        if ref in self._unsettled and new.rolled_out:
            self._unsettled.remove(ref)
            yield version.happened("settled", "every member was updated and Ready")

    def _of_quota(self, version: _Version, quota: ResourceQuota) -> Iterator[ClusterChange]:
        """Only its status is kept, which follows the edit."""
        old = version.before.status.hard if isinstance(version.before, ResourceQuota) else {}
        if version.manager:
            self._unexplained[version.ref] = version
        if old != quota.status.hard and (version.before or not version.late):
            edit = self._unexplained.pop(version.ref, version)
            limits = (
                Edit(f"{name} limit", old.get(name, ""), new) for name, new in quota.status.hard.items()
            )
            if edited := tuple(it for it in limits if it.old != it.new):
                yield replace(version, manager=edit.manager, written=edit.written).edited("quota", edited)


def replicas(workload: Object | None) -> int:
    if isinstance(workload, CelldFleet):
        return wanted if isinstance(wanted := workload.spec_field("replicas"), int) else 0
    return workload.spec.replicas if isinstance(workload, StatefulSet) else 0


def new_taints(old: Node, new: Node) -> list[Taint]:
    added = (it for it in new.spec.taints if it not in old.spec.taints and it.effect != "PreferNoSchedule")
    return [it for it in added if it.key not in (*CORDON_TAINTS, *LOSS_TAINTS)]


def found_by_a_list(entry: Entry) -> bool:
    """If so, what led up to it went unseen."""
    record = entry.record
    if isinstance(record, Observed):
        return record.source == "list"
    return not isinstance(record, Deleted) or record.inferred


def version_of(entry: Entry) -> int:
    match entry.record:
        case Observed(object=found):
            return meta.version(found.metadata.resource_version)
        case Deleted(resource_version=written):
            return meta.version(written)
    return 0


def _spelled(taints: list[Taint]) -> str:
    return ", ".join(f"{it.key}{it.value and '='}{it.value}:{it.effect}" for it in taints)


def _named(ref: Ref) -> str:
    nouns = {
        "CelldFleet": "fleet",
        "Node": "node",
        "PersistentVolumeClaim": "claim",
        "PersistentVolume": "volume",
    }
    return f"{nouns.get(ref.kind, ref.kind)} {ref.name}"


def _scaled(version: _Version) -> ClusterChange:
    sizes = f"from {replicas(version.before)} to {replicas(version.after)} members"
    return version.made("scaling", f"scaled {_named(version.ref)} {sizes}")


def _template_edits(old: StatefulSet, new: StatefulSet, *, late: bool) -> tuple[Edit, ...]:
    known = old.spec.template.spec.containers and new.spec.template.spec.containers
    if known and (edited := edits.template_edits(old.spec.template, new.spec.template)):
        return edited
    wholes = [it.whole_spec.get("template") for it in (old, new)]
    before, after = edits.without_placeholders(wholes) if late else wholes
    return (HIDDEN_EDIT,) if before and after and before != after else ()


def _of_fleet(version: _Version, old: CelldFleet, new: CelldFleet) -> Iterator[ClusterChange]:
    if old.metadata.generation == new.metadata.generation:
        return
    if replicas(old) != replicas(new):
        yield _scaled(version)
    specs = edits.without_placeholders([old.spec, new.spec]) if version.late else (old.spec, new.spec)
    if edited := tuple(
        it for it in edits.fleet_edits(*specs) if not it.field.startswith(_NOT_OF_THE_TEMPLATE)
    ):
        yield version.edited("template", edited)


def _of_node(version: _Version, old: Node, new: Node) -> Iterator[ClusterChange]:
    named = _named(version.ref)
    if new.down and not old.down:
        lost = version.happened("node-lost", f"{named} stopped being Ready")
        since = next(it.last_transition_time for it in new.status.conditions if it.type == "Ready")
        yield replace(lost, trigger=replace(lost.trigger, at=since, late=False)) if since else lost
    if old.down and not new.down:
        yield version.happened("node-back", f"{named} was Ready again")
    if new.spec.unschedulable and not old.spec.unschedulable:
        yield version.made("cordon", f"cordoned {named}")
    if old.spec.unschedulable and not new.spec.unschedulable:
        yield version.happened("uncordon", f"{named} was uncordoned")
    if taints := new_taints(old, new):
        yield version.made("taint", f"tainted {named} with {_spelled(taints)}")
    if taints := new_taints(new, old):
        yield version.happened("untaint", f"the taint {_spelled(taints)} was taken off {named}")
    before, after = old.metadata.labels, new.metadata.labels
    if keys := sorted(key for key in before | after if before.get(key) != after.get(key)):
        labels = (Edit(f"label {key}", before.get(key, ""), after.get(key) or "nothing") for key in keys)
        yield version.edited("label", tuple(labels))
    had, has = old.status.allocatable, new.status.allocatable
    if less := [name for name in had if amount(has.get(name)) < amount(had[name])]:
        yield version.happened("node-shrank", f"{named} began to offer less {', '.join(less)}")
