"""Pods that a workload wants and that do not exist, and why."""

import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime, timedelta
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.objects import (
    DaemonSet,
    Deployment,
    Event,
    Job,
    LimitRange,
    Pod,
    Ref,
    ReplicaSet,
    Resource,
    ResourceQuota,
    ServiceAccount,
    StatefulSet,
)
from fleetlog.eventlog.objects.meta import Metadata, OwnerReference, condition
from fleetlog.eventlog.objects.pod import PodTemplate
from fleetlog.eventlog.objects.rendered import Workload
from fleetlog.projections.cluster import Cluster
from fleetlog.projections.diagnosis.messages.event_wordings import read_event
from fleetlog.projections.diagnosis.result import Cause, Diagnosis, Outlook
from fleetlog.projections.diagnosis.waiting import newest_first
from fleetlog.projections.diagnosis.words import kubectl, listed
from fleetlog.projections.scheduling.amounts import amount, requests

R = TypeVar("R", bound=Resource)

WORKLOAD_KINDS = ("StatefulSet", "Deployment", "ReplicaSet", "DaemonSet", "Job")
ADMISSION_KINDS = ("ResourceQuota", "LimitRange", "ServiceAccount")

_RETRIES_WITHIN = timedelta(minutes=20)  # A controller backs off for up to 1,000 seconds.
MOST_MEMBERS = 1000
_UNKNOWN = PodTemplate()
_RETRY = Outlook(False, "Once the cause is put right, its controller tries again within 17 minutes.")
_QUOTA = re.compile(r"(?:exceeded|failed) quota: ([\w.-]+)")
_LIMITED = re.compile(r"limited: (\S+)")
_ACCOUNT = re.compile(r'serviceaccount "([^"]+)" not found')
_WEBHOOK = re.compile(r'failed calling (?:admission )?webhook "([^"]+)"')


class Absent(Struct, frozen=True):
    pod: Pod
    """What is known of the Pod that would be: its owner and its labels. A member has its name too."""
    diagnosis: Diagnosis


class Absences:
    def __init__(
        self, cluster: Cluster, events: Mapping[Ref, list[Event]], now: datetime, missing: Collection[str]
    ) -> None:
        self._cluster, self._events, self._now, self._missing = cluster, events, now, missing
        self._refusals: dict[Ref, Event] = {}  # The latest of each owner that has made no Pod since.
        for ref, about in events.items():
            tries = [
                it for it in about if it.reason in ("FailedCreate", "SuccessfulCreate") and _of_a_pod(it)
            ]
            if tries and (latest := newest_first(tries)[0]).reason == "FailedCreate":
                self._refusals[ref] = latest

    def find(self) -> Iterator[Absent]:
        cluster = self._cluster
        for members in self._short(StatefulSet, lambda it: it.status.replicas < it.spec.replicas):
            yield from self._members(members)
        for deployment in self._short(Deployment, _lacks_replicas):
            yield from self._replicas(deployment)
        for copies in self._short(ReplicaSet, lambda it: it.status.replicas < it.spec.replicas):
            owner = copies.metadata.controller
            if not (owner and cluster.get(Deployment, copies.metadata.namespace, owner.name)):
                stated = condition(copies.status.conditions, "ReplicaFailure")
                yield self._refused(copies.ref, stated.message if stated else self._refusal(copies))
        for daemons in self._short(DaemonSet, _lacks_daemons):
            yield self._refused(daemons.ref, self._refusal(daemons), daemons.spec.template)
        for job in self._short(Job, _is_unfinished):
            if job.spec.suspend:
                yield _absent(job.ref, _suspended(job), _UNKNOWN, Outlook(None, "Only if it is resumed."))
            elif refusal := self._refusal(job):
                yield self._refused(job.ref, refusal)
        yield from self._known_by_events_alone()

    def _short(self, kind: type[R], lacks: Callable[[R], bool]) -> list[R]:
        return [found for found in self._cluster.all(kind) if lacks(found) and not found.metadata.deleting]

    def _refusal(self, owner: Resource) -> str:
        event = self._refusals.get(owner.ref)
        return event.message if event and event.involved_object.uid in ("", owner.metadata.uid) else ""

    def _members(self, workload: StatefulSet) -> Iterator[Absent]:
        metadata, spec = workload.metadata, workload.spec
        ordinals = range(spec.ordinals.start, spec.ordinals.start + min(spec.replicas, MOST_MEMBERS))
        names = (f"{metadata.name}-{ordinal}" for ordinal in ordinals)
        pods = {name: self._cluster.get(Pod, metadata.namespace, name) for name in names}
        refusal = self._refusal(workload)
        if sum(pod is not None for pod in pods.values()) < workload.status.replicas:
            yield self._refused(workload.ref, refusal, spec.template)  # Not all of its Pods are in view.
            return
        about = re.search(rf"Pod ({re.escape(metadata.name)}-\d+) ", refusal)
        namesake = pods.get(about[1]) if about else None
        blocker = ""
        for name, pod in pods.items():
            if pod is None and blocker:
                yield _waiting(workload, name, blocker, exists=pods[blocker] is not None)
            elif pod is None and namesake and _is_foreign(namesake, workload):
                taken = namesake.metadata.name
                summary = (
                    f"Its StatefulSet fails at {taken}, whose name is taken by a Pod that is not its own."
                )
                cause = _earlier(summary, namesake.ref)
                yield _behind(_absent(workload.ref, cause, spec.template, member=name), namesake.ref)
            elif pod is None:
                current = "" if namesake else refusal  # An earlier member's refusal may be long over.
                yield self._refused(workload.ref, current, spec.template, name)
            if spec.pod_management_policy == "OrderedReady" and not blocker and not (pod and _is_up(pod)):
                blocker = name

    def _replicas(self, deployment: Deployment) -> Iterator[Absent]:
        ref, spec = deployment.ref, deployment.spec
        stated = condition(deployment.status.conditions, "ReplicaFailure")
        events = [event for about, event in self._refusals.items() if _deployment_of(about) == ref]
        refusal = stated.message if stated else next((it.message for it in newest_first(events)), "")
        if refusal:
            yield self._refused(ref, refusal, spec.template)
        elif deployment.status.replicas >= spec.replicas:
            return  # Its rollout waits for Pods that exist.
        elif spec.paused:
            resume = kubectl(ref.namespace, "rollout", "resume", f"deployment/{ref.name}")
            cause = Cause("suspended", "Its rollout is paused.", (ref.name,), (), f"Resume it: {resume}")
            yield _absent(ref, cause, spec.template, Outlook(None, "Only if it is resumed."))
        elif spec.strategy.type == "Recreate" and (old := self._leaving(deployment)):
            summary = f"Its strategy is Recreate, so it waits for {old.name} to terminate."
            yield _behind(_absent(ref, _earlier(summary, old), spec.template), old)
        else:
            yield self._refused(ref, "", spec.template)

    def _leaving(self, deployment: Deployment) -> Ref | None:
        namespace = deployment.metadata.namespace
        leaving = (
            pod.ref
            for pod in self._cluster.all(Pod)
            if pod.metadata.deleting
            and (owner := pod.metadata.controller)
            and _deployment_of(Ref(owner.kind, pod.metadata.namespace, owner.name))
            == Ref("Deployment", namespace, deployment.metadata.name)
        )
        return min(leaving, default=None)

    def _known_by_events_alone(self) -> Iterator[Absent]:
        for ref, event in self._refusals.items():
            owners = [ref, *filter(None, [_deployment_of(ref)])]
            in_view = any(map(self._cluster.known, owners))
            deleted = ref.kind in WORKLOAD_KINDS and ref.kind not in self._missing
            seen = event.last_seen or self._now
            pods = self._cluster.controlled_by(Pod, event.involved_object.uid)
            overtaken = any((pod.metadata.creation_timestamp or seen) > seen for pod in pods)
            if not (in_view or deleted or overtaken or self._now - seen > _RETRIES_WITHIN):
                member = re.search(r"Pod (\S+) in StatefulSet", event.message)
                if not (member and self._cluster.get(Pod, ref.namespace, member[1])):
                    yield self._refused(ref, event.message, member=member[1] if member else "")

    def _refused(
        self, owner: Ref, message: str, template: PodTemplate = _UNKNOWN, member: str = ""
    ) -> Absent:
        cause = self._reported(owner, message) if message else self._foreseen(owner, template)
        if cause:
            return _absent(owner, cause, template, None if cause.passes else _RETRY, member)
        known = self._cluster.known(owner)
        unseen = known and isinstance(known.object, Workload) and not known.object.observed
        summary = "Its controller has not seen its latest spec." if unseen else "Nothing in view says why."
        describe = kubectl(owner.namespace, "describe", owner.kind.lower(), owner.name)
        fix = f"If this lasts, check that kube-controller-manager runs, and read the Events: {describe}"
        return _absent(owner, Cause("other", summary, (owner.name,), (), fix), template, member=member)

    def _reported(self, owner: Ref, message: str) -> Cause:
        namespace, reading = owner.namespace, read_event(message)
        said = f"Reported: {message.partition(' is forbidden: ')[2] or message}"
        if account := _ACCOUNT.search(message):
            return self._no_account(namespace, account[1])
        if reading is None:
            fix = f"Correct what the message names in {owner.kind} {owner.name}."
            return Cause("admission", f"The API server refuses it. {said}", (), (), fix, passes=False)
        cause = Cause(reading.code, f"{reading.meaning} {said}", (), (), reading.next_step, reading.passes)
        if quota := _QUOTA.search(message):
            return self._over_quota(cause, namespace, quota[1], message, said)
        if webhook := _WEBHOOK.search(message):
            shared = f"admission webhook {webhook[1]} does not answer"
            return replace(cause, summary=f"A{shared[1:]}. {said}", culprits=(webhook[1],), shared=shared)
        ranges = [it.metadata.name for it in self._in(LimitRange, namespace)]
        if reading.code == "limit-range" and ranges:
            summary = f"Its resources are outside what LimitRange {listed(ranges)} allows. {said}"
            return replace(cause, summary=summary, culprits=tuple(ranges))
        return cause

    def _over_quota(self, cause: Cause, namespace: str, name: str, message: str, said: str) -> Cause:
        if "must specify" in message:
            summary = f"ResourceQuota {name} demands requests or limits that a container lacks. {said}"
            return replace(cause, summary=summary, culprits=(name,))
        quota, limited = self._cluster.get(ResourceQuota, namespace, name), _LIMITED.search(message)
        then = dict(pair.partition("=")[::2] for pair in limited[1].split(",")) if limited else {}
        if (
            quota
            and quota.status.hard
            and then
            and all(quota.status.hard.get(k) != v for k, v in then.items())
        ):
            summary = f"ResourceQuota {name} refused it, and has been changed since. {said}"
            fix = "Wait for its controller to try again, which can take 17 minutes."
            return replace(cause, summary=summary, culprits=(name,), fix=fix, passes=True)
        return _quota_used_up(namespace, name, said)

    def _no_account(self, namespace: str, name: str) -> Cause:
        if self._cluster.get(ServiceAccount, namespace, name):
            summary = f"Its ServiceAccount {name} did not exist when it was last tried, and does now."
            fix = "Wait for its controller to try again, which can take 17 minutes."
            return Cause("service-account", summary, (name,), (), fix, passes=True)
        create = kubectl(namespace, "create", "serviceaccount", name)
        summary, fix = f"Its ServiceAccount {name} does not exist.", f"Correct the name, or run: {create}"
        return Cause("service-account", summary, (name,), (), fix, passes=False)

    def _foreseen(self, owner: Ref, template: PodTemplate) -> Cause | None:
        """With no refusal in view, by the objects alone."""
        namespace, account = owner.namespace, template.spec.service_account_name
        accounts = [it.metadata.name for it in self._in(ServiceAccount, namespace)]
        if account and "default" in accounts and account not in accounts:
            return self._no_account(namespace, account)
        needed = {"pods": amount("1"), "count/pods": amount("1")}
        for resource, wanted in requests(Pod(Metadata(""), template.spec)).items():
            needed |= {resource: wanted, f"requests.{resource}": wanted}
        for quota in self._in(ResourceQuota, namespace):
            for resource, hard in quota.status.hard.items():
                used = quota.status.used.get(resource, "0")
                if resource in needed and amount(used) + needed[resource] > amount(hard):
                    return _quota_used_up(
                        namespace, quota.metadata.name, f"{resource}: {used} of {hard} used."
                    )
        return None

    def _in(self, kind: type[R], namespace: str) -> list[R]:
        found = (it for it in self._cluster.all(kind) if it.metadata.namespace == namespace)
        return sorted(found, key=lambda it: it.metadata.name)


def _of_a_pod(event: Event) -> bool:
    """A StatefulSet's claim is made before its Pod is tried."""
    return event.reason == "FailedCreate" or "reate Claim" not in event.message


def _lacks_replicas(deployment: Deployment) -> bool:
    return min(deployment.status.replicas, deployment.status.updated_replicas) < deployment.spec.replicas


def _lacks_daemons(daemons: DaemonSet) -> bool:
    return daemons.status.current_number_scheduled < daemons.status.desired_number_scheduled


def _is_unfinished(job: Job) -> bool:
    return not any(it.true and it.type in ("Complete", "Failed") for it in job.status.conditions)


def _is_foreign(pod: Pod, workload: StatefulSet) -> bool:
    owner = pod.metadata.controller
    return owner is None or owner.uid != workload.metadata.uid


def _is_up(pod: Pod) -> bool:
    ready = condition(pod.status.conditions, "Ready")
    return bool(ready and ready.true) and not pod.metadata.deleting


def _deployment_of(ref: Ref) -> Ref | None:
    """A Deployment names its ReplicaSet after itself and the template's hash."""
    name = ref.name.rpartition("-")[0]
    return Ref("Deployment", ref.namespace, name) if ref.kind == "ReplicaSet" and name else None


def _quota_used_up(namespace: str, name: str, figures: str) -> Cause:
    fix = f"Raise it, or free some of it. See: {kubectl(namespace, 'describe', 'resourcequota', name)}"
    shared = f"ResourceQuota {name} of namespace {namespace} is used up"
    summary = f"ResourceQuota {name} has no room for it. {figures}"
    return Cause("quota", summary, (name,), (), fix, passes=False, shared=shared)


def _suspended(job: Job) -> Cause:
    queues = tuple(label for label in job.metadata.labels if label.endswith("/queue-name"))
    resume = kubectl(
        job.metadata.namespace, "patch", "job", job.metadata.name, "-p", '{"spec":{"suspend":false}}'
    )
    return Cause("suspended", "It is suspended.", (*queues, job.metadata.name), (), f"Resume it: {resume}")


def _waiting(workload: StatefulSet, name: str, blocker: str, *, exists: bool) -> Absent:
    earlier = Ref("Pod", workload.metadata.namespace, blocker)
    summary = (
        f"It waits for {blocker}, which {'is not Ready' if exists else 'does not exist'}. "
        "Under OrderedReady a member is created only once all before it are Ready."
    )
    return _behind(
        _absent(workload.ref, _earlier(summary, earlier), workload.spec.template, member=name), earlier
    )


def _earlier(summary: str, pod: Ref) -> Cause:
    ask = shlex.join(["fleetlog", "why", f"{pod.namespace}/{pod.name}"])
    return Cause("earlier-pod", summary, (pod.name,), (), f"Ask about that Pod: {ask}")


def _behind(absent: Absent, pod: Ref) -> Absent:
    return replace(absent, diagnosis=replace(absent.diagnosis, waits_for=f"{pod.namespace}/{pod.name}"))


def _absent(
    owner: Ref, cause: Cause, template: PodTemplate, waiting: Outlook | None = None, member: str = ""
) -> Absent:
    namespace, labels = owner.namespace, template.metadata.labels
    if _deployment_of(owner):
        labels = {**labels, "pod-template-hash": owner.name.rpartition("-")[2]}
    owners = (OwnerReference(owner.kind, owner.name, controller=True),)
    pod = Pod(Metadata(member or owner.name, namespace, labels=labels, owner_references=owners))
    subject = f"{member} has not been created" if member else f"{owner.kind} {owner.name} lacks Pods"
    name = f"{namespace}/{member or f'{owner.kind.lower()}/{owner.name}'}"
    summary = f"{subject}: {cause.headline}."
    return Absent(pod, Diagnosis(name, "uncreated", summary, causes=(cause,), waiting=waiting))
