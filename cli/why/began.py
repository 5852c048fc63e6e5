"""What began a member's outage, where a log can tell."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from fleetlog.cli.moment import Moment
from fleetlog.cli.timeline.story import trigger_sentence
from fleetlog.eventlog.files.sources import Source
from fleetlog.eventlog.objects import Pod
from fleetlog.projections.diagnosis.result import Diagnosis
from fleetlog.projections.members.owned import workload_of
from fleetlog.projections.timeline.changes import Trigger
from fleetlog.projections.timeline.fold import Timeline
from fleetlog.projections.timeline.outages import outages
from fleetlog.projections.timeline.past import answer
from fleetlog.projections.timeline.triggers import trigger_searches

Triggers = dict[str, Trigger | None]  # By NAMESPACE/NAME, for members. None is unknown.

_UNKNOWN = "Unknown from the hour before it. To search the whole file, use fleetlog timeline."
_MOST_TOLD = 3
_FIRST_MINUTES = timedelta(minutes=10)  # Of an outage. The rest cannot tell what began it.
_LOOKS_BACK = timedelta(minutes=5), timedelta(hours=1)  # The second only if the first shows nothing.


def triggers_of(diagnoses: Sequence[Diagnosis], source: Source, moment: Moment) -> Triggers:
    """It reads only the time round the start of their trouble, and only for the latest few troubles."""
    since = {}
    for diagnosis in diagnoses:
        pod = moment.state.cluster.get(Pod, *diagnosis.pod.split("/", 1))
        if diagnosis.stage != "started" and (pod is None or workload_of(pod)):
            since[diagnosis.pod] = min(diagnosis.since or moment.now, moment.now)
    triggers: Triggers = {}
    for _ in range(_MOST_TOLD):
        if not since:
            break
        latest = max(since.values())
        close = {pod: since.pop(pod) for pod, at in list(since.items()) if latest - at <= _FIRST_MINUTES}
        triggers |= _round(min(close.values()), min(moment.now, latest + _FIRST_MINUTES), close, source)
    return triggers


def _round(start: datetime, end: datetime, pods: Collection[str], source: Source) -> Triggers:
    triggers: Triggers = {}
    workloads = {pod.partition("/")[2].rpartition("-")[0] for pod in pods}
    for first in dict.fromkeys(source.checkpoint_before(start - it) for it in _LOOKS_BACK):
        timeline = Timeline(source.entries_mentioning(workloads, first - 1, end))
        down = {f"{it.namespace}/{it.member}": it for it in outages(timeline.chart(end, end)) if not it.end}
        found = {pod: down[pod] for pod in pods if pod in down and not triggers.get(pod)}
        answer(source, trigger_searches([*found.values()], timeline))
        triggers |= {pod: outage.trigger for pod, outage in found.items()}
        if all(map(triggers.get, pods)):
            break
    return triggers


def sentences(pods: Iterable[str], triggers: Triggers, now: datetime) -> list[str]:
    found = (triggers[pod] for pod in pods if pod in triggers)
    return list(dict.fromkeys(trigger_sentence(it, now) if it else _UNKNOWN for it in found))[:_MOST_TOLD]
