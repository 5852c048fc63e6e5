"""The fold, for a reader that decides nothing. It leaves out the work that only the rules need.

Not promised: which subjects are due, or objects that no diagnosis will read. So take no checkpoint of it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator

from fleetlog.eventlog.objects import Event, Object, Ref
from fleetlog.eventlog.records import Deleted, Entry, Observed, Record
from fleetlog.projections.cluster import Known
from fleetlog.projections.state import State

_ONLY_FOR_DIAGNOSES = frozenset({"Event", "Deployment", "ReplicaSet"})  # Most records are about these.


class Onlooker(State):
    def __init__(
        self, diagnosed: Collection[Ref] = (), left_out: Callable[[Known], None] = lambda _: None
    ) -> None:
        """`left_out` is shown each object of a checkpoint that is not held."""
        super().__init__()
        self._diagnosed, self._left_out = diagnosed, left_out

    def apply(self, entry: Entry) -> None:
        record = entry.record
        if type(record) is Observed and not self._holds(record.object):
            if record.source == "watch":
                self.feeds.delivered(type(record.object).__name__, entry.at)
        elif type(record) is Deleted and self._never_held(record.ref):
            if not record.inferred:
                self.feeds.delivered(record.ref.kind, entry.at)
        else:
            State.apply(self, entry)
        self.position, self.at = entry.position, entry.at

    def _holds(self, found: Object) -> bool:
        if not self._diagnosed:
            return type(found).__name__ not in _ONLY_FOR_DIAGNOSES
        if type(found) is Event and (about := found.involved_object).kind == "Pod":
            return Ref("Pod", about.namespace, about.name) in self._diagnosed  # It reads no other Pod's.
        return True

    def _never_held(self, ref: Ref) -> bool:
        if not self._diagnosed:
            return ref.kind in _ONLY_FOR_DIAGNOSES
        return ref.kind == "Event" and self.cluster.known(ref) is None

    def _worth_restoring(self, objects: Iterable[Known]) -> Iterator[Known]:
        for known in objects:
            if self._holds(known.object):
                yield known
            else:
                self._left_out(known)

    def _wake(self, obj: Object) -> None:
        pass


def ref_in(record: Record, kinds: Collection[str]) -> Ref | None:
    """Of the object that the record changes, if it is of one of these kinds."""
    if type(record) is Observed:
        return record.object.ref if type(record.object).__name__ in kinds else None
    return record.ref if type(record) is Deleted and record.ref.kind in kinds else None
