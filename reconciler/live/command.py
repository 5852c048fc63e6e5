"""A person's command: the request that it makes, the rights that it needs, its plan, and its run.

The plan and the run are the controller's own engine, deciding about one subject with no Lease.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import asdict

from fleetlog.eventlog.capture.api import Api
from fleetlog.eventlog.capture.sightings import Sighting
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import PersistentVolume, PersistentVolumeClaim, Pod, Ref, StatefulSet
from fleetlog.eventlog.objects.decode import decode
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.eventlog.objects.names import workload_name
from fleetlog.eventlog.records import Acted, Decided, Entry, subject_key, subject_ref
from fleetlog.eventlog.records.actions import Action
from fleetlog.projections.cluster import Cluster, has_own_mark
from fleetlog.projections.kept import kept_disk, kept_disks
from fleetlog.projections.members.marks import marked_claim
from fleetlog.projections.state import State
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.engine.controller import Controller, WritableLog
from fleetlog.reconciler.engine.subjects import watched_kinds
from fleetlog.reconciler.engine.tick import Engine
from fleetlog.reconciler.live.clock import SYSTEM_CLOCK
from fleetlog.reconciler.live.loop import Loop
from fleetlog.reconciler.rules.settings import Request, Settings
from fleetlog.reconciler.subjects.celld.load.probes import HttpProbes

if TYPE_CHECKING:
    from fleetlog.eventlog.capture.client import Client

Ending = Literal["done", "refused", "write-refused", "called-off", "failed", "timeout", "interrupted"]

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_WATCHED = {"StatefulSet": "list watch", "Pod": "list watch", "PersistentVolumeClaim": "list watch"}
_OF_A_VOLUME = _WATCHED | {"PersistentVolume": "get list watch patch"}
_OF_A_HANDOFF = _OF_A_VOLUME | dict.fromkeys(("Pod", "PersistentVolumeClaim"), "list watch patch delete")
_RIGHTS = {
    "heal": _OF_A_HANDOFF,
    "restore": _OF_A_HANDOFF,
    "offer": _OF_A_VOLUME | {"PersistentVolumeClaim": "list watch create"},
    "release": _OF_A_VOLUME,
}
_BY_NAME = ("get", "patch", "delete")  # A role may grant these for some `resourceNames` alone.
_MOST_HANDOFFS = 2


class NotPossible(FleetlogError):
    """What was asked for makes sense, but cannot be done to this object."""


def request_for(
    cluster: Cluster,
    verb: Literal["heal", "restore", "offer", "release"],
    namespace: str,
    name: str,
    *,
    claim: str = "",
    force: bool = False,
) -> Request:
    """`name` is a Pod's for `heal`, and otherwise a volume's."""
    if verb == "heal":
        workload = Ref(StatefulSet.__name__, namespace, workload_name(name))
        return Request(verb, subject_key(workload), name, _claims_now(cluster, workload, name), force=force)
    volume = cluster.get(PersistentVolume, "", name)
    if volume is None or (disk := kept_disk(volume, cluster)) is None:
        raise NotPossible(f"Volume {name} is not kept.", "List those that are: fleetlog disks -A")
    if verb != "restore":
        return Request(verb, subject_key(volume.ref), claim=claim)
    member, together = disk.note.member, kept_disks(cluster, disk.workload)
    volumes = tuple(it.name for it in together if it.note.replacement == disk.note.replacement)
    claims = _claims_now(cluster, disk.workload, member)
    return Request(verb, subject_key(disk.workload), member, claims, volumes, force=force)


def _claims_now(cluster: Cluster, ref: Ref, member: str) -> tuple[str, ...]:
    """If an earlier run was interrupted, those that it set out to delete."""
    pod = cluster.get(Pod, ref.namespace, member)
    if pod and has_own_mark(pod) and (marked := marked_claim(pod)):
        return tuple(marked.versions)
    # A Pod that stays holds on to a claim that was deleted by hand, so no fresh disk is on its way.
    stays = pod is not None and not pod.metadata.deleting
    claims = (
        cluster.get(PersistentVolumeClaim, ref.namespace, it) for it in _claim_names(cluster, ref, member)
    )
    return tuple(claim.metadata.uid for claim in claims if claim and not (stays and claim.metadata.deleting))


def _claim_names(cluster: Cluster, ref: Ref, member: str) -> list[str]:
    workload = cluster.get(StatefulSet, ref.namespace, ref.name)
    return [f"{it.metadata.name}-{member}" for it in workload.spec.volume_claim_templates] if workload else []


class _Access(Struct):
    allowed: bool = False


class _Review(Struct):
    status: _Access


def may_watch_everywhere(api: Api) -> bool:
    return not _denied(api, _WATCHED, "", {})


def missing_rights(api: Api, cluster: Cluster, request: Request, namespace: str) -> list[str]:
    """Asked beforehand, since a handoff that is refused halfway leaves its member without a Pod."""
    return _denied(api, _RIGHTS[request.verb], namespace, _touched(cluster, request))


def _touched(cluster: Cluster, request: Request) -> dict[str, list[str]]:
    """By kind, the names of the objects that a request may write to."""
    subject = subject_ref(request.subject)
    if subject.kind == "PersistentVolume":
        return {subject.kind: [subject.name]}
    names = _claim_names(cluster, subject, request.member)
    claims = filter(None, (cluster.get(PersistentVolumeClaim, subject.namespace, name) for name in names))
    volumes = {*request.volumes, *(claim.spec.volume_name for claim in claims)} - {""}
    return {"Pod": [request.member], "PersistentVolumeClaim": names, "PersistentVolume": sorted(volumes)}


def _denied(api: Api, rights: dict[str, str], namespace: str, names: dict[str, list[str]]) -> list[str]:
    def denied(kind_name: str) -> str:
        kind = KINDS[kind_name]
        scope = namespace if kind.namespaced else ""
        about = {"group": kind.api_version.rpartition("/")[0], "resource": kind.plural, "namespace": scope}
        lacking = [
            (verb, name)
            for verb in rights[kind_name].split()
            for name in (names[kind_name] if verb in _BY_NAME else [""])
            if not _may(api, about | {"verb": verb, "name": name})
        ]
        verbs = ", ".join(dict.fromkeys(verb for verb, _ in lacking))
        named = ", ".join(dict.fromkeys(name for _, name in lacking))
        which = f" ({named})" if all(name for _, name in lacking) else ""
        return verbs and f"{verbs} {kind.plural}{which}{f' in namespace {scope}' if scope else ''}"

    with ThreadPoolExecutor() as pool:
        return list(filter(None, pool.map(denied, rights)))


def _may(api: Api, attributes: dict[str, str]) -> bool:
    reply = api.request("POST", _REVIEWS, body={"spec": {"resourceAttributes": attributes}})
    return decode(reply.accepted(), _Review, "an access review").status.allowed


def dry_run(state: State, settings: Settings, now: datetime) -> Decided:
    """The first decision that the request would meet with. Its samples are folded into the state."""
    assert settings.request
    engine, subject = Engine(asdict(settings)), settings.request.subject
    engine.state = state
    for sampled in engine.samples(now, [subject]):
        engine.fold(Entry(state.position + 1, now, sampled))
    return engine.decide(subject, now, in_shadow=True)


class Run:
    """Carries a request out. It may end at any step, as the next run goes on from what the cluster shows."""

    def __init__(
        self, api: "Client", log: WritableLog, settings: Settings, namespaces: Sequence[str]
    ) -> None:
        assert settings.request
        self._subject = settings.request.subject
        self._controller = Controller(log, settings, SYSTEM_CLOCK.now())
        self.state = self._controller.engine.state
        self._loop = Loop(
            self._controller,
            api,
            HttpProbes(api),
            None,
            SYSTEM_CLOCK,
            namespaces=namespaces,
            # No rule reads Events, and one may quote a value that only its fleet could tell us to mask.
            kinds=[kind for kind in watched_kinds(settings) if kind.name != "Event"],
            acts_as=f"fleetlog-{settings.request.verb}",
        )
        self._decisions: dict[int, Decided] = {}
        self._called_off: list[str] = []  # Why, for each handoff.
        self._ending: tuple[Ending, str] | None = None

    def stop(self) -> None:
        """For a signal handler. The decision that is under way is finished."""
        self._end("interrupted", "")

    def until_it_ends(
        self,
        limit: timedelta,
        on_decision: Callable[[Decided], None],
        on_outcome: Callable[[Decided, Action, Acted], None],
    ) -> tuple[Ending, str]:
        """How it ended, and the last word on why."""
        deadline = SYSTEM_CLOCK.monotonic() + limit.total_seconds()

        def watch(sightings: Sequence[Sighting], decisions: Sequence[tuple[int, Decided]]) -> None:
            for acted in (sighting for sighting in sightings if isinstance(sighting, Acted)):
                decided = self._decisions[acted.decision]
                on_outcome(decided, decided.actions[acted.action], acted)
                if decided.intent == "abandon" and acted.outcome == "done":
                    self._called_off.append(decided.facts["abandoned because"])
            for position, decided in decisions:
                self._decisions[position] = decided
                on_decision(decided)
            self._check(overdue=SYSTEM_CLOCK.monotonic() >= deadline)

        self._loop.run(watch)
        assert self._ending
        return self._ending

    def _check(self, *, overdue: bool) -> None:
        engine, ledger = self._controller.engine, self.state.ledger
        # Not from the new decisions: in a log that is continued, one that repeats the last is not stored.
        last = (
            ledger[self._subject].decided if engine.deciding and self._subject not in ledger.changed else None
        )
        last = last or Decided(self._subject, "wait")
        if self._controller.unwritable:
            self._end("failed", self._controller.unwritable)
        elif last.intent in ("done", "refuse"):
            self._end("done" if last.intent == "done" else "refused", last.message)
        elif last.intent == "fail":
            self._end("failed", f"The rules raised an error, which is a bug: {last.facts['error']}")
        elif last.intent == "back-off" and last.reason:
            self._end("write-refused", last.message)
        elif last.intent == "replace" and len(self._called_off) >= _MOST_HANDOFFS:
            self._end("called-off", self._called_off[-1])  # All that a new handoff has begun is its re-read.
        elif overdue:
            broken = [
                kind for kind, feed in self.state.feeds.kinds.items() if feed.broken_by and not feed.denied
            ]
            unseen = ", ".join(sorted({*broken, *engine.unlisted}))
            self._end("timeout", f"{unseen} objects cannot be watched" if unseen else waiting_for(last))

    def _end(self, ending: Ending, why: str) -> None:
        self._ending = self._ending or (ending, why)
        self._loop.stop()


def waiting_for(decided: Decided) -> str:
    if decided.intent == "back-off":
        return f"waiting to try again to {decided.facts['action']}"
    if "waiting for" in decided.facts:
        until = f", until {rfc3339(decided.wake)} at the latest" if decided.wake else ""
        return f"waiting for {decided.facts['waiting for']}{until}"
    return decided.message
