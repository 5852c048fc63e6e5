"""Which change began an outage. Each is tied to it by the objects, never by its time alone."""

import re
from collections.abc import Generator
from datetime import timedelta
from itertools import takewhile

from fleetlog.eventlog.objects import Node, Pod, Ref, ResourceQuota, StatefulSet
from fleetlog.eventlog.objects.node import Taint
from fleetlog.projections.scheduling.amounts import amount
from fleetlog.projections.scheduling.filters.nodes import LEAVING
from fleetlog.projections.timeline.changes import OURSELVES, SLACK, ClusterChange, Trigger, new_taints
from fleetlog.projections.timeline.chart import MemberHistory, Span, overlaps
from fleetlog.projections.timeline.edits import HIDDEN_EDIT
from fleetlog.projections.timeline.fold import Timeline
from fleetlog.projections.timeline.marks import CLAIM, POD
from fleetlog.projections.timeline.outages import Outage
from fleetlog.projections.timeline.past import Inquiry, Past, Stop
from fleetlog.projections.timeline.symptoms import Symptom
from fleetlog.projections.timeline.turning import turning_point

_RESYNC = timedelta(seconds=20)  # Kubernetes checks each claim's volume every 15 s.
_DISRUPTIONS = {
    "EvictionByEvictionAPI": ("eviction", "was evicted through the Eviction API"),
    "PreemptionByScheduler": ("preemption", "was preempted for a Pod of higher priority"),
    "TerminationByKubelet": ("eviction", "was evicted by its kubelet"),
    "DeletionByTaintManager": ("eviction", "was evicted for a taint of its node"),
}
_FOLLOW_UPS = {
    "cordon": "uncordon",
    "taint": "untaint",
    "node-lost": "node-back",
    "node-removed": "node-back",
    **{kind: kind for kind in ("label", "quota", "template")},
}
_OVER_QUOTA = re.compile(r"exceeded quota: ([^,\s]+), requested: (\S+), used: (\S+), limited")


def trigger_searches(found: list[Outage], timeline: Timeline) -> list[Inquiry]:
    """They give each outage its trigger. Only those of unschedulable Pods need the log to be read again."""
    members = {(it.namespace, it.name): it for it in timeline.histories()}
    return [_Case(it, members, timeline).search() for it in found]


class _Case:
    """One outage. Its member went down for one reason, and another may have kept its new Pod from a node."""

    def __init__(
        self, outage: Outage, members: dict[tuple[str, str], MemberHistory], timeline: Timeline
    ) -> None:
        member = members[outage.namespace, outage.member]
        self._outage, self._member, self._members = outage, member, members
        self._timeline, self._changes = timeline, timeline.changes
        self._workload = Ref(member.kind, member.namespace, member.workload)
        self._pod = Ref(POD, member.namespace, member.name)
        self._spans, self._first = outage.spans(member), outage.spans(member)[0]
        health = member.track("health")
        index = next(index for index, span in enumerate(health) if span is self._first)
        self._last_up = health[index - 1] if index and health[index - 1].state == "ready" else None
        self._node = Ref("Node", "", self._last_up.node if self._last_up else "")
        self._unseen = self._symptom(self._first).listed

    def search(self) -> Inquiry:
        outage = self._outage
        if self._member.down_since and self._first is self._member.track("health")[0]:
            return  # It began before the file did.
        if any(self._symptom(it).rewound for it in self._spans[: 1 + self._unseen]):
            return
        change = self._lost_volume() or self._lost_node() or self._arrival()
        deletion = self._deletion() if self._went else None
        stop = self._changes.origin(deletion).trigger if deletion else self._own_account()
        if change is None:
            change = (yield from self._obstacle()) or self._quota()
            change = change or (self._bad_image() if self._went and not deletion else None)
            if change and stop and stop != self._changes.origin(change).trigger:
                outage.stopped_by = stop
        if change := change or deletion:
            change = self._changes.origin(change)
            outage.follow_up = self._follow_up(change)
        outage.trigger = change.trigger if change else stop

    def _follow_up(self, change: ClusterChange) -> Trigger | None:
        """The next change of the same thing, if the member was still down."""
        fields, end = {edit.field for edit in change.edits}, self._outage.end
        later = (
            it.trigger
            for it in self._changes.of(change.trigger.subject, _FOLLOW_UPS.get(change.kind, ""))
            if it.trigger.position > change.trigger.position
            and (not fields or fields.intersection(edit.field for edit in it.edits))
        )
        found = next(later, None)
        return (
            found if found and self._first.start <= found.at <= (end + SLACK if end else found.at) else None
        )

    def _obstacle(self) -> Generator[Stop, Past, ClusterChange | None]:
        """What kept its new Pod from every node."""
        refusal = self._first_refusal()
        if refusal is None:
            return None
        past = yield self._when_in_view(refusal)
        pod = past.state.cluster.get(Pod, self._pod.namespace, self._pod.name)
        if pod is None or pod.metadata.uid != refusal.uid:
            return None
        born = self._born(self._member, refusal.uid)
        edits = [it for it in self._changes.of(self._workload, "template") if it.trigger.position < born]
        known = (it for it in self._changes.of_nodes() if it.trigger.position <= past.state.position)
        of_its_node = [it for it in known if it.trigger.subject == self._node]
        return (yield from turning_point(pod, past, edits, of_its_node))

    def _first_refusal(self) -> Span | None:
        """The first that lasted, if the outage began with the need for a new Pod, and none had a node yet."""
        if self._last_up and not self._went:
            return None
        new = {it.uid for it in self._spans} - {"", self._old_uid}
        spans = (it for it in self._member.track("schedule") if it.uid in new)
        unplaced = takewhile(lambda it: it.state != "scheduled", spans)
        # Our clock may have been put back meanwhile.
        lasting = (it for it in unplaced if it.end is None or abs(it.end - it.start) >= SLACK)
        found = next((it for it in lasting if it.state == "unschedulable"), None)
        # What stands in the way of a fresh disk did not begin the outage.
        replaced = (
            it.position for it in self._outage.steps if it.reason in ("delete-claim", "MemberReplaced")
        )
        return None if found is None or any(it < found.position for it in replaced) else found

    def _when_in_view(self, refusal: Span) -> Stop:
        """The record by which the log had what the scheduler saw. Nodes have a watch of their own."""
        spans = self._member.track("schedule")
        over = (it for it in spans if it.position > refusal.position and it.state != "unschedulable")
        last = next((it.position for it in over), self._timeline.state.position + 1)
        unseen = (
            it
            for it in self._changes.of_nodes()
            if abs(it.logged - refusal.start) <= SLACK or (it.earliest and it.earliest <= refusal.start)
        )
        stops = (Stop(it.logged, it.trigger.position) for it in unseen if it.trigger.position < last)
        return max([Stop(refusal.start, refusal.position), *stops], key=lambda it: it.position)

    @property
    def _old_uid(self) -> str:
        return self._last_up.uid if self._last_up else ""

    @property
    def _went(self) -> bool:
        """Whether it began with the end of a Ready Pod."""
        gone = self._first.state != "down" or self._first.uid != self._old_uid
        return self._last_up is not None and (gone or bool(self._symptom(self._first).disruption))

    def _symptom(self, span: Span) -> Symptom:
        return self._timeline.symptoms.get((span.uid, span.position), Symptom())

    def _latest(self, subject: Ref, *kinds: str) -> ClusterChange | None:
        """Before the outage, or failing that, logged in the moment after its start."""
        changes = self._changes.of(subject, *kinds)
        before = list(filter(self._came_before, changes))
        just_after = list(filter(self._is_at_its_start, changes[len(before) :]))
        return next(iter((*just_after[:1], *before[-1:])), None)

    def _in_force(self, subject: Ref, end: str, *kinds: str) -> ClusterChange | None:
        """One that no `end` had followed when the outage began, or that was logged in that moment."""
        changes = self._changes.of(subject, end, *kinds)
        before = list(filter(self._came_before, changes))
        near = [it for it in changes if self._is_at_its_start(it)]
        return next((it for it in (*before[-1:], *near) if it.kind != end), None)

    def _came_before(self, change: ClusterChange) -> bool:
        return change.trigger.position <= self._first.position and not self._was_written_later(change)

    def _was_written_later(self, change: ClusterChange) -> bool:
        """Whatever the order in the log, as one watch may lag far behind another."""
        return change.version > self._symptom(self._first).version > 0

    def _is_at_its_start(self, change: ClusterChange) -> bool:
        if self._symptom(self._first).delayed and self._was_written_later(change):
            return False  # While watches catch up, minutes are logged in one moment.
        return any(abs(it - self._first.start) <= SLACK for it in (change.trigger.at, change.logged))

    def _lost_volume(self) -> ClusterChange | None:
        workload = self._deleted_workload()
        start, disks = self._first.start, self._member.track("disk")
        for disk in self._disks_at_its_start():
            if disk.state not in ("bound", "lost"):  # Its volume goes because the claim does.
                continue
            volume = Ref("PersistentVolume", "", self._timeline.volumes.get(disk.uid, ""))
            change = self._latest(volume, "volume-lost")
            if workload and not (change and change.trigger.position < workload.trigger.position):
                continue  # Its volumes go after it.
            claim = Ref(CLAIM, self._pod.namespace, disk.subject)
            deletions = (it.trigger.position for it in self._changes.of(claim, "claim-deleted"))
            if change and not any(disk.position < it < change.trigger.position for it in deletions):
                # The claim is marked Lost a little later, and is Bound again if the volume is put back.
                lost = (it for it in disks if it.uid == disk.uid and it.state == "lost")
                until = self._outage.end or self._timeline.state.at or start
                seen_going = self._is_at_its_start(change) and not change.trigger.late
                if seen_going or disk.state == "lost" or any(overlaps(it, start, until) for it in lost):
                    return change
            for change in self._changes.of(claim, "volume-lost"):
                if disk.position == change.trigger.position or start <= change.logged <= start + _RESYNC:
                    return change  # Volumes are not in view, and only the claim tells.
        return None

    def _lost_node(self) -> ClusterChange | None:
        change = self._in_force(self._node, "node-back", "node-lost", "node-removed")
        if change is None:
            return None
        # A Pod that failed or was deleted just before its node was missed has its own reason.
        symptom = self._symptom(self._first)
        own_reason = symptom.kind or (self._went and change.kind == "node-lost")
        return None if own_reason and change.trigger.at > self._first.start else change

    def _quota(self) -> ClusterChange | None:
        """A quota's edit, if the Pod was within the old limits and the others have used no more since."""
        if not any(span.state == "missing" for span in self._spans[:2]):
            return None
        end = self._outage.end
        marks = (it for it in self._member.marks if it.at >= self._first.start and (not end or it.at <= end))
        refusal = next(filter(None, (_OVER_QUOTA.search(it.message) for it in marks)), None)
        change = refusal and self._latest(Ref("ResourceQuota", self._pod.namespace, refusal[1]), "quota")
        if not (refusal and change and isinstance(change.after, ResourceQuota)):
            return None
        asked, used = (
            dict(it.partition("=")[::2] for it in part.split(",")) for part in refusal.groups()[1:]
        )
        old = change.before.status.hard if isinstance(change.before, ResourceQuota) else {}
        for name in asked:
            needed = amount(asked[name]) + amount(used.get(name))
            then = amount(change.after.status.used.get(name))
            if needed > then or (name in old and needed > amount(old[name])):
                return None
        return change

    def _deletion(self) -> ClusterChange | None:
        """What made Kubernetes or the controller delete the Pod."""
        node, disruption = self._node, self._symptom(self._first).disruption
        if disruption == "DeletionByTaintManager":
            taints = filter(_evicts, self._changes.of(node, "taint"))
            return next(
                (it for it in reversed([*taints]) if it.trigger.at <= self._first.start + SLACK), None
            )
        if disruption == "EvictionByEvictionAPI":
            # An autoscaler drains a node behind a taint of its own, and need not cordon it.
            taint = self._in_force(node, "untaint", "taint")
            leaving = taint if taint and any(it.key in LEAVING for it in _taints(taint)) else None
            return leaving or self._in_force(node, "uncordon", "cordon")
        if disruption:
            return None
        if self._request():
            return None
        if self._unseen:  # A claim may have gone meanwhile because of the outage, when it was healed.
            return self._scale_in() or self._rollout()
        return self._deleted_workload() or self._deleted_claim() or self._scale_in() or self._rollout()

    def _request(self) -> Trigger | None:
        for mark in self._outage.steps[:1]:
            if mark.by and mark.position < self._first.position:
                summary = f"{mark.by} deleted the Pod of {self._pod.name}"
                return Trigger("command", mark.at, mark.position, self._pod, summary, OURSELVES)
        first = self._first
        # The controller does this to no Ready Pod.
        if self._went and not self._unseen and self._old_uid in self._timeline.handed_off:
            summary = f"a fleetlog command deleted the Pod of {self._pod.name}, to change its disk"
            return Trigger("command", first.start, first.position, self._pod, summary, OURSELVES)
        return None

    def _deleted_workload(self) -> ClusterChange | None:
        # After --cascade=orphan its Pods run on, so one that goes much later went for another reason.
        deleted = self._latest(self._workload, "workload-deleted")
        return deleted if deleted and self._is_at_its_start(deleted) else None

    def _deleted_claim(self) -> ClusterChange | None:
        disks = self._disks_at_its_start()
        changes = (self._latest(Ref(CLAIM, self._pod.namespace, it.subject), "claim-deleted") for it in disks)
        # One that has long been replaced by a sound one is history.
        found = (
            change
            for disk, change in zip(disks, changes, strict=True)
            if change and (disk.state != "bound" or self._is_at_its_start(change))
        )
        # The controller deletes a claim just after the Pod, which is no cause of that.
        ours = (step.position for step in self._outage.steps if step.reason == "delete-claim")
        last = max(self._first.position, next(ours, self._timeline.state.position))
        return next((it for it in found if it.trigger.position <= last), None)

    def _disks_at_its_start(self) -> list[Span]:
        spans = (it for it in self._member.track("disk") if it.position <= self._first.position)
        return [*{it.subject: it for it in spans}.values()]

    def _scale_in(self) -> ClusterChange | None:
        change = self._latest(self._workload, "scaling")
        return change if change and self._wants(change.before) and not self._wants(change.after) else None

    def _arrival(self) -> ClusterChange | None:
        """The scaling that made a new member wanted."""
        change = None if self._last_up else self._latest(self._workload, "scaling")
        return change if change and self._wants(change.after) and not self._wants(change.before) else None

    def _wants(self, workload: object) -> bool:
        return isinstance(workload, StatefulSet) and self._pod.name in workload.member_names

    def _edits_since_its_birth(self) -> list[ClusterChange]:
        born = self._born(self._member, self._old_uid)
        return [
            it
            for it in self._changes.of(self._workload, "template")
            if born < it.trigger.position
            and (
                self._came_before(it)
                or abs(it.trigger.at - self._first.start) <= SLACK / 5
                or self._was_logged_late(it)
            )
        ]

    def _was_logged_late(self, change: ClusterChange) -> bool:
        return change.trigger.position > self._first.position and change.trigger.at <= self._first.start

    def _rollout(self) -> ClusterChange | None:
        """The template has changed since the Pod was made, and it was this member's turn."""
        edits = self._edits_since_its_birth()
        # The last of them may have come too late for this Pod.
        hasty = len(edits) > 1 and self._is_at_its_start(edits[-1])
        return self._rolled_by(edits) or (self._rolled_by(edits[:-1]) if hasty else None)

    def _rolled_by(self, edits: list[ClusterChange]) -> ClusterChange | None:
        if not edits:
            return None
        old, new = edits[0].before, edits[-1].after
        assert isinstance(old, StatefulSet) and isinstance(new, StatefulSet)
        alike = (old.whole_spec, old.spec.template) == (new.whole_spec, new.spec.template)
        taken_back = alike and (new.whole_spec or all(it.edits != (HIDDEN_EDIT,) for it in edits))
        settled = filter(self._came_before, self._changes.of(self._workload, "settled"))
        through = any(it.trigger.position >= edits[-1].trigger.position for it in settled)
        strategy, names = new.spec.update_strategy, new.member_names
        if taken_back or through or strategy.type != "RollingUpdate" or self._pod.name not in names:
            return None
        index = names.index(self._pod.name)
        if index < (strategy.rolling_update.partition or 0):
            return None
        ahead = (self._members.get((self._pod.namespace, name)) for name in names[index + 1 :])
        at_once = strategy.rolling_update.max_unavailable not in (None, 1)
        return edits[-1] if at_once or all(self._is_updated(it, edits[0]) for it in ahead if it) else None

    def _is_updated(self, member: MemberHistory, edit: ClusterChange) -> bool:
        spans = (
            it for it in member.track("health") if overlaps(it, self._first.start - SLACK, self._first.start)
        )
        return any(
            it.state == "removed"
            or (it.state == "ready" and self._born(member, it.uid) > edit.trigger.position)
            for it in spans
        )

    def _bad_image(self) -> ClusterChange | None:
        """An edit of the image that its new Pod then cannot get, whoever deleted the old one."""
        if not any(self._symptom(span).kind == "image" for span in self._spans):
            return None
        edits = reversed(self._edits_since_its_birth())
        return next((it for it in edits if any(edit.field.startswith("image") for edit in it.edits)), None)

    def _own_account(self) -> Trigger | None:
        """No change of another object explains it, so it is what the Pod itself shows."""
        if request := self._request():
            return request
        first, name = self._first, self._pod.name
        symptom = self._symptom(first)
        if self._last_up is None or self._has_an_unseen_cause(symptom):
            return None
        if symptom.disruption in _DISRUPTIONS:
            kind, words = _DISRUPTIONS[symptom.disruption]
            summary = f"{name} {words}"
        elif self._went and not self._unseen and not symptom.disruption:
            kind, summary = "pod-deleted", f"someone deleted Pod {name}"
        elif symptom.kind and not self._went:
            kind, summary = symptom.kind, f"{name} {symptom.words}"
        else:
            return None
        if kind in ("pod-deleted", "crash") and (failure := self._failed_restart()):
            kind, summary = failure.kind, f"{summary}, and then it {failure.words}"
        return Trigger(kind, first.start, first.position, self._pod, summary, late=symptom.delayed)

    def _has_an_unseen_cause(self, symptom: Symptom) -> bool:
        """A lost disk, a deleted claim or a rollout whose own record is not among those that were read."""
        states = {it.state for it in self._disks_at_its_start()}
        if not self._went or symptom.disruption:
            return "lost" in states
        later = (it.uid for it in self._member.track("health") if it.position >= self._first.position)
        successor = next((uid for uid in later if uid not in ("", self._old_uid)), "")
        revisions = {self._timeline.revisions.get(uid) for uid in (self._old_uid, successor)} - {None}
        rolled = (symptom.outdated or len(revisions) > 1) and not self._edits_since_its_birth()
        return rolled or bool(states & {"deleting", "lost"})

    def _failed_restart(self) -> Symptom | None:
        """A missing image or Secret shows only when the container is next started."""
        failures = (it for it in map(self._symptom, self._spans[1:]) if it.kind)
        first = next(failures, None)
        return first if first and first.kind in ("image", "configuration") else None

    @staticmethod
    def _born(member: MemberHistory, uid: str) -> int:
        return next((span.position for span in member.spans if span.uid == uid), 0)


def _taints(change: ClusterChange) -> list[Taint]:
    old, new = change.before, change.after
    return new_taints(old, new) if isinstance(old, Node) and isinstance(new, Node) else []


def _evicts(change: ClusterChange) -> bool:
    return any(taint.effect == "NoExecute" for taint in _taints(change))
