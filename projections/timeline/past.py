"""The whole cluster at earlier moments, for many questions in one pass over the log."""

from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from math import inf
from typing import Protocol

from msgspec import Struct

from fleetlog.eventlog.objects import Node, Object, Pod, Ref, names
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.eventlog.records import Checkpoint, Entry, Observed
from fleetlog.projections.diagnosis.diagnose import Diagnoser
from fleetlog.projections.members.owned import workload_of
from fleetlog.projections.scheduling.world import World
from fleetlog.projections.timeline.changes import Changes, ClusterChange, Trigger
from fleetlog.projections.timeline.onlooker import Onlooker, ref_in

_WORTH_A_SKIP = timedelta(minutes=30)
_INSTANT = timedelta(microseconds=1)


class Rereadable(Protocol):
    """The part of a source that is needed to go back in it."""

    def entries(self, after: int = 0) -> Iterator[Entry]: ...

    def checkpoint_before(self, time: datetime | None) -> int: ...


class Stop(Struct, frozen=True, order=True):
    at: datetime
    position: float = inf  # If it is given, the fold ends here, and `at` only says where to begin.
    afresh: bool = False  # The position is a checkpoint's, so nothing before it need be folded.


class Past:
    """It folds from the nearest checkpoint, and notes the changes of nodes and of the Pods on them."""

    def __init__(self, source: Rereadable, diagnosed: Collection[Ref]) -> None:
        self._diagnosed = diagnosed
        self.state = Onlooker(diagnosed)
        self.changes: list[ClusterChange] = []  # Since the last checkpoint but one, or since the fold began.
        self._source = source
        self._entries: Iterator[Entry] = iter(())
        self._next: Entry | None = None
        self._openings: list[Stop] = []  # Of the stretches that `changes` covers.
        self._places: dict[Ref, Pod] = {}  # Where each member last ran.
        self._worth_a_skip = _WORTH_A_SKIP
        self._diagnoser: Diagnoser | None = None
        self._stop: Stop | None = None

    def go_to(self, stop: Stop) -> None:
        if stop == self._stop:
            return
        last, self._stop, self._diagnoser = self._stop, stop, None
        if stop.afresh:
            self._begin(int(stop.position))
        elif last is None or stop.at < last.at or stop.position < self.state.position:
            self._begin(self._source.checkpoint_before(stop.at))
        elif stop.at - last.at > self._worth_a_skip:
            if (checkpoint := self._source.checkpoint_before(stop.at)) > self.state.position:
                self._begin(checkpoint)
            else:  # A recording has none, and is read through to find that out.
                self._worth_a_skip *= 2
        while (entry := self._next) and (
            entry.at <= stop.at if stop.position == inf else entry.position <= stop.position
        ):
            self._apply(entry)
            self._next = next(self._entries, None)

    def stretch_before(self) -> tuple[Stop, Stop] | None:
        """The first and last record of the stretch between checkpoints that ends where `changes` begins."""
        if not self._openings:
            return None
        last = Stop(self._openings[0].at - _INSTANT, self._openings[0].position - 1)
        first = self._source.checkpoint_before(last.at)
        return (Stop(last.at, first, afresh=True), last) if first < last.position else None

    def world(self) -> World:
        return World(self.state.cluster).blind_to(self._unseen())

    def diagnoser(self) -> Diagnoser:
        assert self._stop
        partial = ["Pod"] if self.state.feeds["Pod"].namespace else []
        self._diagnoser = self._diagnoser or Diagnoser(
            self.state.cluster, self._stop.at, self._unseen(), partial
        )
        return self._diagnoser

    def _unseen(self) -> list[str]:
        return [kind for kind in KINDS if self.state.feeds[kind].heard_at is None]

    def _begin(self, position: int) -> None:
        self.state, self.changes, self._openings, self._places = Onlooker(self._diagnosed), [], [], {}
        self._entries = self._source.entries(position - 1)
        self._next = next(self._entries, None)

    def _apply(self, entry: Entry) -> None:
        state, record = self.state, entry.record
        if type(record) is Checkpoint or not self._openings:
            self._openings = [*self._openings[-1:], Stop(entry.at, entry.position)]
            self.changes = [it for it in self.changes if it.trigger.position > self._openings[0].position]
        if (ref := ref_in(record, ("Pod", "Node"))) is None:
            state.apply(entry)
            return
        known = state.cluster.known(ref)
        state.apply(entry)
        now = state.cluster.known(ref)
        before, after = known.object if known else None, now.object if now else None
        if ref.kind == "Pod":
            self._follow_pod(entry, _on_a_node(before), _on_a_node(after))
        elif after is not before:
            self.changes += Changes().follow(entry, ref, before, after, state.feeds["Node"].heard_at)

    def _follow_pod(self, entry: Entry, before: Pod | None, after: Pod | None) -> None:
        if before and after and before.metadata.uid == after.metadata.uid:
            return
        if before:
            left = Trigger("pod-left", entry.at, entry.position, before.ref, "")
            self.changes.append(ClusterChange(left, entry.at, before, None))
            if workload_of(before):
                self._places[before.ref] = before
        if after and isinstance(entry.record, Observed) and entry.record.source != "list":
            self.changes.append(self._arrival(entry, after))

    def _arrival(self, entry: Entry, pod: Pod) -> ClusterChange:
        metadata, last = pod.metadata, self._places.pop(pod.ref, None)
        if last and last.spec.node_name != pod.spec.node_name:
            summary = f"{metadata.name} moved from {self._place(last)} to {self._place(pod)}"
        else:
            summary = f"Pod {metadata.namespace}/{metadata.name} took the room on node {self._place(pod)}"
        return ClusterChange(
            Trigger("pod-placed", entry.at, entry.position, pod.ref, summary), entry.at, last, pod
        )

    def _place(self, pod: Pod) -> str:
        node = self.state.cluster.get(Node, "", pod.spec.node_name)
        zone = node.metadata.labels.get(names.ZONE_LABEL) if node else None
        return pod.spec.node_name + (f" in {zone}" if zone else "")


# A question to the past. It yields each stop that it needs, and is sent the cluster as it stood there.
Inquiry = Generator[Stop, Past, None]


def answer(source: Rereadable, inquiries: Iterable[Inquiry], diagnosed: Collection[Ref] = ()) -> None:
    """Each round takes the next stop of every inquiry, in the order of the log.

    `diagnosed` must have every Pod that a diagnoser will be asked about.
    """
    past = Past(source, diagnosed)
    waiting = [(stop, it) for it in inquiries if (stop := next(it, None))]
    while waiting:
        due, waiting = sorted(waiting, key=lambda it: it[0]), []
        for stop, inquiry in due:
            past.go_to(stop)
            with suppress(StopIteration):
                waiting.append((inquiry.send(past), inquiry))


def _on_a_node(pod: Object | None) -> Pod | None:
    if isinstance(pod, Pod) and pod.spec.node_name and pod.status.phase not in ("Succeeded", "Failed"):
        return pod
    return None
