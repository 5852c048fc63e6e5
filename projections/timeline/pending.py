"""When Pods were Pending or down in a log, and why."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice, starmap

from msgspec import Struct

from fleetlog.eventlog.objects import Pod, Ref
from fleetlog.eventlog.records import Checkpoint, Deleted, Entry, Observed
from fleetlog.projections.diagnosis.diagnose import is_pending
from fleetlog.projections.diagnosis.result import Diagnosis
from fleetlog.projections.lookup import ReadMentioning
from fleetlog.projections.state import State
from fleetlog.projections.timeline.chart import Chart, Span, Track
from fleetlog.projections.timeline.outages import Outage
from fleetlog.projections.timeline.past import Inquiry, Rereadable, Stop, answer
from fleetlog.projections.times import rfc3339

_LONGEST_KEPT = 3
_MOST_MOMENTS = 20  # Each costs an index of the whole cluster.
# Every Pod is Pending for a moment, and a run's first lists and the scheduler's Events take as long to
# arrive. A diagnosis is made after that. At the end it would be too late, as the cause has been put right.
_SETTLING = timedelta(seconds=5)


class PendingPeriod(Struct, frozen=True):
    pod: str
    stage: str
    start: datetime
    end: datetime
    at: str  # The middle, for --at. At either end the cause may be yet to come, or gone.


class PastDiagnosis(Struct, frozen=True):
    at: datetime
    diagnosis: Diagnosis


def longest_periods(read: ReadMentioning, name: str, wanted: Callable[[Pod], bool]) -> list[PendingPeriod]:
    """`name` is that of the Pods or of their owner, if one was asked for."""
    periods = list(_periods(read([name] if name else []), wanted))
    # A Pod that is not named after its owner can have records without that name.
    if any(name not in period.pod.partition("/")[2] for period in periods):
        periods = list(_periods(read([]), wanted))
    lasting = [period for period in periods if period.end - period.start >= _SETTLING]
    return sorted(lasting, key=lambda period: period.start - period.end)[:_LONGEST_KEPT]


def _periods(entries: Iterable[Entry], wanted: Callable[[Pod], bool]) -> Iterator[PendingPeriod]:
    state = State()
    begun: dict[Ref, tuple[tuple[str, str], datetime]] = {}  # The Pod's UID and stage, and since when.

    def ended(ref: Ref, end: datetime) -> PendingPeriod:
        (_, stage), start = begun.pop(ref)
        return PendingPeriod(
            f"{ref.namespace}/{ref.name}", stage, start, end, rfc3339(start + (end - start) / 2)
        )

    for entry in entries:
        state.apply(entry)
        for ref in _touched(entry, state, begun):
            pod = state.cluster.get(Pod, ref.namespace, ref.name)
            now = None
            if pod and is_pending(pod) and wanted(pod):
                now = pod.metadata.uid, "unstarted" if pod.spec.node_name else "unscheduled"
            if ref in begun and begun[ref][0] != now:
                yield ended(ref, entry.at)
            if now:
                begun.setdefault(ref, (now, entry.at))
    yield from (ended(ref, entry.at) for ref in list(begun))


def _touched(entry: Entry, state: State, pending: Iterable[Ref]) -> list[Ref]:
    match entry.record:
        case Checkpoint():
            return [*state.cluster.refs("Pod"), *pending]
        case Observed(object=Pod(ref=ref)) | Deleted(ref=Ref(kind="Pod") as ref):
            return [ref]
    return []


def diagnose_spans(
    source: Rereadable, chart: Chart, *, is_dump: bool
) -> dict[tuple[str, str, Track, int], PastDiagnosis]:
    """Each Pending span, on the cluster as it stood early in it. By namespace, member, track and position."""
    found = {}

    def inquiry(namespace: str, span: Span) -> Inquiry:
        at = chart.end if is_dump else _moment(span, chart)
        past = yield Stop(at)
        pod = past.state.cluster.get(Pod, namespace, span.subject)
        if pod and pod.metadata.uid == span.uid and is_pending(pod):
            diagnosis = past.diagnoser().diagnose(pod)
            found[namespace, span.subject, span.track, span.position] = PastDiagnosis(at, diagnosis)

    pending = [(it.namespace, span) for it in chart.members for span in it.spans if _is_pending(span)]
    pods = {Ref("Pod", namespace, span.subject) for namespace, span in pending}
    answer(source, starmap(inquiry, pending), pods)
    return found


def diagnoses(found: list[Outage], chart: Chart) -> list[Inquiry]:
    """They give the open outages and the longest the cause that `why` gives, where that is a lasting one."""

    def inquiry(at: datetime, outages: list[Outage]) -> Inquiry:
        diagnoser = (yield Stop(at)).diagnoser()
        for outage in outages:
            diagnosis = diagnoser.diagnose_name(outage.namespace, outage.member)
            if diagnosis and any(cause.code != "other" and not cause.passes for cause in diagnosis.causes):
                outage.why, outage.diagnosed = diagnosis.summary, True

    by_moment: dict[datetime, list[Outage]] = {}
    for outage in sorted(found, key=lambda it: (it.end is not None, -it.seconds)):
        if at := _telling_moment(outage, chart):
            by_moment.setdefault(at, []).append(outage)
    return [inquiry(*it) for it in islice(by_moment.items(), _MOST_MOMENTS)]


def _telling_moment(outage: Outage, chart: Chart) -> datetime | None:
    """None if it was too short to have a cause, or if the history of its disk says more."""
    if outage.end is None:
        return chart.end
    if outage.end - outage.start < _SETTLING or (outage.cause and outage.cause.track == "disk"):
        return None
    return _moment(outage.cause, chart) if outage.cause else outage.start + (outage.end - outage.start) / 2


def _is_pending(span: Span) -> bool:
    lasts = span.end is None or span.end - span.start >= _SETTLING
    unplaced = span.track == "schedule" and span.state == "pending"
    return span.state in ("unschedulable", "gated") or (lasts and (unplaced or span.state == "down"))


def _moment(span: Span, chart: Chart) -> datetime:
    halfway = span.start + (span.end - span.start) / 2 if span.end else chart.end
    return min(span.start + _SETTLING, halfway)
