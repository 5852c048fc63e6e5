"""Which members of any stateful workload are down, stuck or at risk, and why.

A series is labelled with a workload and a cause's code, never with a Pod or with text from the cluster.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec import Struct
from prometheus_client.core import GaugeMetricFamily

from fleetlog.eventlog.objects import Pod, Ref, StatefulSet
from fleetlog.eventlog.objects.meta import condition
from fleetlog.projections.cluster import Cluster
from fleetlog.projections.diagnosis.diagnose import Diagnoser, is_stuck
from fleetlog.projections.diagnosis.owners import owner_of
from fleetlog.projections.diagnosis.result import Cause, Diagnosis
from fleetlog.projections.diagnosis.uncreated import MOST_MEMBERS
from fleetlog.projections.forecast.forecaster import Forecaster
from fleetlog.projections.members.owned import absent_siblings, workload_of
from fleetlog.reconciler.live.lookout import View

logger = logging.getLogger(__name__)

_OF_A_WORKLOAD = ["namespace", "workload"]
_OF_A_CAUSE = [*_OF_A_WORKLOAD, "cause"]
_STEADY = timedelta(minutes=2)


class _Member(Struct, frozen=True):
    namespace: str
    workload: str
    name: str
    pod: Pod | None

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


class _Outage(Struct, frozen=True):
    cause: str
    is_stuck: bool
    seconds: float
    began: dict[str, datetime]
    """For each cause so far. So causes that take turns add up, and the start after a repair begins at 0."""


class DownCheck:
    name = "down"
    needs = ["Pod", "StatefulSet"]
    shortest_rest_seconds = 30.0
    longest_rest_seconds = 120.0

    def __init__(self) -> None:
        self._outages: dict[str, _Outage] = {}
        self._failed: set[str] = set()

    def forget(self) -> None:
        self._outages = {}

    def gauges(self, view: View) -> list[GaugeMetricFamily]:
        members = _members(view.cluster)
        self._outages = self._follow(members, view)
        down: Counter[tuple[str, ...]] = Counter()
        stuck: Counter[tuple[str, ...]] = Counter()
        longest: defaultdict[tuple[str, ...], float] = defaultdict(float)
        for member in members:
            if outage := self._outages.get(member.full_name):
                labels = member.namespace, member.workload, outage.cause
                down[labels] += 1
                stuck[labels] += outage.is_stuck
                longest[labels] = max(longest[labels], outage.seconds)
        wanted: Counter[tuple[str, ...]] = Counter((it.namespace, it.workload) for it in members)
        return [
            _gauge("members", "Members that the workload should have.", _OF_A_WORKLOAD, wanted),
            _gauge("members_down", "Members that are missing or not Ready.", _OF_A_CAUSE, down),
            _gauge("members_stuck", "Down members that waiting will not help.", _OF_A_CAUSE, +stuck),
            _gauge("members_down_seconds", "The longest that one has been down.", _OF_A_CAUSE, longest),
        ]

    def _follow(self, members: list[_Member], view: View) -> dict[str, _Outage]:
        diagnoses = self._diagnoses([it for it in members if not it.pod or is_stuck(it.pod, view.now)], view)
        outages = {}
        for member in members:
            name, earlier = member.full_name, self._outages.get(member.full_name)
            if found := diagnoses.get(name):
                cause = _code(found.causes)
                if found.waits_for in diagnoses:  # It waits its turn, as in any ordered start.
                    outages[name] = _Outage(cause, False, 0, {})
                    continue
                since = view.now if earlier else found.since or view.now
                began = {cause: since} | (earlier.began if earlier else {})
                in_vain = found.waiting is not None and found.waiting.helps is False
                outages[name] = _Outage(cause, in_vain, (view.now - began[cause]).total_seconds(), began)
            elif earlier and member.pod and _may_crash_again(member.pod, view.now):
                outages[name] = earlier
        return outages

    def _diagnoses(self, down: list[_Member], view: View) -> dict[str, Diagnosis]:
        """A member whose diagnosis fails is still down, and hides no other."""
        found = {it.full_name: Diagnosis(it.full_name, "uncreated", "") for it in down}
        if not down:
            return found
        diagnoser = Diagnoser(view.cluster, view.now, view.unseen, view.partial, every_node=False)
        failed = set()
        for member in down:
            try:
                if diagnosis := diagnoser.diagnose_name(member.namespace, member.name):
                    found[member.full_name] = diagnosis
            except Exception as error:
                failed.add(member.full_name)
                if member.full_name not in self._failed:
                    logger.error("Cannot tell why %s is down, which is a bug: %r", member.full_name, error)
        self._failed = failed
        return found


class RiskCheck:
    name = "at-risk"
    needs = ["Pod", "StatefulSet", "Node", "PersistentVolumeClaim", "PersistentVolume"]
    shortest_rest_seconds = 60.0
    longest_rest_seconds = 900.0

    def __init__(self, *, only_healed: bool = False) -> None:
        self._only_healed = only_healed
        self._warned: set[str] = set()

    def forget(self) -> None:
        """A warning that still holds is not given again."""

    def gauges(self, view: View) -> list[GaugeMetricFamily]:
        members = _members(view.cluster)
        if self._only_healed:
            members = [it for it in members if view.cluster.subjects(f"{it.namespace}/{it.workload}")]
        pods = [it.pod for it in members if it.pod]
        # A shard sees only its own namespaces' Pods, so it finds fewer reasons, and no false ones.
        found = Forecaster(view.cluster, view.unseen, view.partial).stuck_if_restarted(pods) if pods else []
        causes = {it.pod: it.causes for it in found}
        self._tell(causes)
        totals: Counter[tuple[str, ...]] = Counter()
        at_risk: Counter[tuple[str, ...]] = Counter()
        for member in members:
            totals[member.namespace, member.workload] += member.full_name in causes
            if member.full_name in causes:
                at_risk[member.namespace, member.workload, _code(causes[member.full_name])] += 1
        meaning = "Ready members that could not come back from a restart"
        return [
            _gauge("members_stuck_if_restarted", f"{meaning}.", _OF_A_WORKLOAD, totals),
            _gauge("members_at_risk", f"{meaning}, by cause.", _OF_A_CAUSE, at_risk),
        ]

    def _tell(self, at_risk: dict[str, tuple[Cause, ...]]) -> None:
        for name in sorted(at_risk.keys() - self._warned):
            fields = {"pod": name, "causes": [cause.code for cause in at_risk[name]]}
            why = "; and ".join(cause.headline for cause in at_risk[name])
            logger.warning("%s could not come back from a restart: %s.", name, why, extra={"fields": fields})
        for name in sorted(self._warned - at_risk.keys()):
            logger.info("The warning about a restart of %s has ended.", name, extra={"fields": {"pod": name}})
        self._warned = set(at_risk)


def _members(cluster: Cluster) -> list[_Member]:
    """Those that are wanted, with a Pod or without. One that a scale-in is removing is not."""
    members = []
    for workload in (it for it in cluster.all(StatefulSet) if not it.metadata.deleting):
        namespace, name, spec = workload.metadata.namespace, workload.metadata.name, workload.spec
        count = min(spec.replicas, max(MOST_MEMBERS, workload.status.replicas))
        for member in (f"{name}-{spec.ordinals.start + place}" for place in range(count)):
            members.append(_Member(namespace, name, member, cluster.get(Pod, namespace, member)))
    of_others: defaultdict[Ref, list[Pod]] = defaultdict(list)
    for pod in cluster.all(Pod):
        if (owner := _other_owner(pod)) and pod.status.phase != "Succeeded":
            of_others[owner].append(pod)
    for owner, pods in of_others.items():
        named = dict.fromkeys(absent_siblings(pods[0], cluster)) | {it.metadata.name: it for it in pods}
        members += (_Member(owner.namespace, owner.name, name, pod) for name, pod in named.items())
    return members


def _other_owner(pod: Pod) -> Ref | None:
    """An operator's resource, or the Deployment of a fleet, which replaces a Pod that has stopped at once."""
    if owner := workload_of(pod):
        return None if owner.kind == "StatefulSet" else owner
    return owner_of(pod) if pod.metadata.fleet_uid and not (pod.metadata.deleting or pod.finished) else None


def _may_crash_again(pod: Pod, now: datetime) -> bool:
    """Without a readiness probe, a Pod is Ready for a moment between two crashes."""
    ready = condition(pod.status.conditions, "Ready")
    is_new = ready and ready.last_transition_time and now - ready.last_transition_time < _STEADY
    return bool(is_new and any(it.restart_count for it in pod.status.container_statuses))


def _code(causes: tuple[Cause, ...]) -> str:
    """A member counts once, under the cause that `why` gives first."""
    return causes[0].code if causes else "unknown"


def _gauge(
    name: str, meaning: str, labels: list[str], values: Mapping[tuple[str, ...], float]
) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"fleetlog_{name}", meaning, labels=labels)
    for series, value in sorted(values.items()):
        gauge.add_metric(series, value)
    return gauge
