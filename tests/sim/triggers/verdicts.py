"""Holds an outage's trigger against what truly befell its member.

A trigger is right if it is the doing of an injected fault, and that fault bore on this very outage.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from fleetlog.eventlog.objects import Ref
from fleetlog.eventlog.records import Deleted, Observed
from tests.sim.statefulsets import condition, ready
from tests.sim.store import deleting

RESULTS = ("right", "short", "unknown", "wrong")

# By kind of trigger, the faults that it names.
_OF_THE_PROGRAM = ("member-down", "corrupt-disk", "flap", "recover")
_OF_A_START = ("image-fault", "missing-secret", "bad-command")
_NAMES = {
    "crash": _OF_THE_PROGRAM,
    "readiness": _OF_THE_PROGRAM,
    "image": ("image-fault",),
    "configuration": ("missing-secret", "bad-command"),
    "out-of-memory": ("out-of-memory",),
    "volume-lost": ("lose-volume", "misplace-volume"),
    "node-lost": ("node-down", "zone-down"),
    "node-removed": ("retire-zone",),
    "cordon": ("drain-zone",),
    "pod-placed": ("fill-nodes",),
    "template": ("roll", "bad-image", "oversize-request", "drift"),
    "scaling": ("scale", "scale-and-back", "autoscale", "foreign-claim"),
    "pod-deleted": ("evict",),
    "claim-deleted": ("delete-claim", "delete-all-claims", "replace-claim", "restore-claims"),
    "workload-deleted": ("delete-fleet", "recreate-fleet", "delete-object", "delete-crd"),
    "command": ("heal", "restore"),
}
_OF_THE_POD = ("crash", "readiness", "image", "configuration", "out-of-memory")
_FIRST_ACTS = ("pod-deleted", "eviction", "crash")
_LINGERS = timedelta(seconds=10)  # A kubelet or the scheduler takes this long to notice a fault's end.
_REVISION = "controller-revision-hash"


@dataclass
class Injected:
    name: str
    detail: str
    began: datetime
    writes: list[int]  # The versions that it made itself.
    ended: datetime | None = None


class Verdict(NamedTuple):
    result: str  # One of RESULTS. `short` is true, but only one step of a fault, such as a deletion.
    kind: str
    told: str


def judged(outage, entries, injected, truth):
    told, trigger = f"{outage.member} at {outage.start:%T}", outage.trigger
    if trigger is None:
        return Verdict("unknown", "", f"{told}: {outage.why}")
    real, result = _TrueOutage(outage, entries, truth), "wrong"
    if any(real.is_named(trigger, fault) for fault in injected):
        result = "right"
    elif trigger.kind in _FIRST_ACTS and any(map(real.was_felled_by, injected)):
        # A fault that ends before a new Pod or container meets it has done nothing else.
        result = "short" if real.refused or real.failed_to_start else "right"
    elif real.had_the_step(trigger, injected):
        result = "short"
    return Verdict(result, trigger.kind, f"{told}: at {trigger.at:%T} {trigger.summary}")


def score(verdicts):
    return Counter(verdict.result for verdict in verdicts)


class _TrueOutage:
    """The time in which the member was not Ready, by the store and the true clock."""

    def __init__(self, outage, entries, truth):
        self._truth, self._member = truth, outage.member
        past = truth.past(("Pod", outage.namespace, outage.member))
        seen = _version_last_ready(outage, entries)
        index = next((i for i, it in enumerate(past) if it.version > seen and not _is_up(it)), len(past) - 1)
        self._fall = past[index]
        self._before = past[index - 1].object if index and _is_up(past[index - 1]) else None
        states = list(takewhile(lambda it: not _is_up(it), past[index:]))
        risen = past[index + len(states) :]
        self._end = risen[0].at if risen else None
        self._pods = [it.object for it in (*states, *risen[:1]) if it.object]
        self.refused = any(condition(it, "PodScheduled").get("status") == "False" for it in self._pods)
        self.failed_to_start = any(map(_cannot_start, self._pods))

    def was_felled_by(self, fault):
        return self._fall.version in fault.writes

    def had_the_step(self, trigger, injected):
        """Whether it is something that a fault truly led to, and that led to this outage in turn."""
        match trigger.kind:
            case "pod-placed":  # Another member moved, and took its place.
                past = (it.object for it in self._truth.past(_key(trigger.subject)) if it.object)
                moved = len({it["spec"].get("nodeName") for it in past} - {None}) > 1
                refusals = (condition(it, "PodScheduled").get("message", "") for it in self._pods)
                return moved and any("spread" in it or "anti-affinity" in it for it in refusals)
            case "eviction":
                return any(condition(it, "DisruptionTarget") for it in self._pods)
            case "claim-deleted":  # By a command.
                command = replace(trigger, kind="command")
                return self._is_its_disk(trigger.subject) and any(
                    self.is_named(command, it) for it in injected
                )
            case "template" if trigger.subject.kind == "StatefulSet":  # It carried out the fleet's edit.
                edit = replace(trigger, subject=Ref("CelldFleet", *_key(trigger.subject)[1:]))
                return any(self.is_named(edit, it) for it in injected)
        return False

    def is_named(self, trigger, fault):
        if fault.name not in _NAMES.get(trigger.kind, ()) or (self._end and fault.began > self._end):
            return False
        subject, fall, before = trigger.subject, self._fall, self._before
        deleted = not fall.object or deleting(fall.object)
        lasted = fault.ended is None or fault.ended + _LINGERS >= fall.at
        touched = any(it.version in fault.writes for it in self._truth.past(_key(subject)))
        on_it = bool(before) and before["spec"].get("nodeName") == subject.name
        match trigger.kind:
            case "pod-deleted":
                return self.was_felled_by(fault)
            case "crash" | "readiness" if fault.began > fall.at or deleted:
                return False
            case kind if kind in _OF_THE_POD:
                return lasted and fault.detail.partition(":")[0] == self._member
            case "node-lost":
                return lasted and subject.name in fault.detail.split(", ") and (on_it or self.refused)
            case "node-removed" | "cordon" | "pod-placed":
                return lasted and touched and (on_it or self.refused)
            case "volume-lost" | "claim-deleted":
                return self._is_its_disk(subject) and (touched or fault.detail.startswith(self._member))
            case "template":
                revisions = {it["metadata"]["labels"].get(_REVISION) for it in (before, *self._pods) if it}
                edited = fault.began <= fall.at or self.refused or self.failed_to_start
                return touched and edited and (len(revisions) > 1 or self.refused or self._was_rolled(fault))
            case "command":
                return deleted and fault.began <= fall.at and self._member in self._named_by(fault)
            case _:
                return self._member.startswith(f"{subject.name}-") and (deleted or not before)

    def _was_rolled(self, fault):
        """Its edit was taken back, or its new Pod is yet to come."""
        return fault.began <= self._fall.at <= (fault.ended or self._fall.at) + _LINGERS

    def _is_its_disk(self, subject):
        if subject.kind == "PersistentVolumeClaim":
            return subject.name.endswith(f"-{self._member}")
        return self._member in self._users_of(subject.name)

    def _named_by(self, fault):
        return {fault.detail} if fault.name == "heal" else self._users_of(fault.detail)

    def _users_of(self, volume):
        states = (it.object for it in self._truth.past(("PersistentVolume", "", volume)) if it.object)
        return {it["spec"].get("claimRef", {}).get("name", "").partition("-")[2] for it in states}


def _version_last_ready(outage, entries):
    """Of the member's Pod as the log last had it before the outage, which leaves the log's clock aside."""
    for entry in reversed([it for it in entries if it.position < outage.position]):
        match entry.record:
            case Observed(object=pod) if (pod.ref.kind, pod.ref.name) == ("Pod", outage.member):
                return int(pod.metadata.resource_version)
            case Deleted(ref=ref, resource_version=version) if (ref.kind, ref.name) == ("Pod", outage.member):
                return int(version)
    return 0


def _key(ref):
    return ref.kind, ref.namespace, ref.name


def _is_up(state):
    return bool(state.object) and ready(state.object)


def _cannot_start(pod):
    for container in pod.get("status", {}).get("containerStatuses", ()):
        state = container["state"]
        waiting = state.get("waiting", {}).get("reason")
        if waiting not in (None, "", "ContainerCreating", "CrashLoopBackOff"):
            return True
        if state.get("terminated", {}).get("exitCode") in (127, 128):
            return True
    return False
