"""Samples B2's verdict from the projections.

The rules read the logged verdict rather than the diagnosis itself. So no change to a Node or to
someone else's Pod has to wake a fleet, and a better diagnosis leaves old logs replaying as they did.
"""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from fleetlog.eventlog.objects import CelldFleet, Pod
from fleetlog.eventlog.readings import FreshDisk
from fleetlog.eventlog.records import Sampled
from fleetlog.projections.diagnosis.diagnose import Diagnoser
from fleetlog.projections.feeds import Feed
from fleetlog.projections.state import State
from fleetlog.reconciler.rules.view import FleetView

VERDICT_KINDS = (
    "Node",
    "Pod",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "Namespace",
)


def fresh_disk_samples(
    state: State, fleets: Iterable[str], now: datetime, expected: Collection[str]
) -> Iterator[Sampled]:
    """The verdicts that these fleets need before they are decided. Fold each before taking the next."""
    feeds = [state.feeds[kind] for kind in VERDICT_KINDS if kind in expected]
    # Just after a start, "unknown" would only mean "too early", and would let an overdue disk go.
    if not all(feed.listed or feed.broken_by for feed in feeds):
        return
    diagnoser = None
    for key in fleets:
        if subject := _needs_verdict(state, key, now):
            claim_uid, pod = subject
            diagnoser = diagnoser or Diagnoser(state.cluster, now, unseen_kinds(state))
            yield Sampled(key, FreshDisk(claim_uid, pod.metadata.uid, _fits(diagnoser, pod)))


def unseen_kinds(state: State) -> list[str]:
    return [kind for kind in VERDICT_KINDS if not _shows_everything(state.feeds[kind])]


def _shows_everything(feed: Feed) -> bool:
    """An expired watch is routine, and is listed again at once."""
    return feed.listed and feed.broken_by in ("", "expired") and not feed.namespace


def _needs_verdict(state: State, key: str, now: datetime) -> tuple[str, Pod] | None:
    fleet = state.cluster.get(CelldFleet, *key.split("/"))
    scope = FleetView(state, fleet).scope if fleet else None
    if scope is None or len(down := scope.set.down) != 1:
        return None
    patient, pod = scope.patient(down[0]), scope.live_pod(down[0])
    if patient is None or pod is None or patient.disk.state != "bound":
        return None
    verdict = state.verdicts.current(patient.claim.metadata.uid, pod.metadata.uid, now)
    # A disk is never deleted on a verdict from before the confirming read.
    confirmed = scope.account.confirmation
    if verdict and not (confirmed and confirmed.position > verdict.position):
        return None
    return patient.claim.metadata.uid, pod


def _fits(diagnoser: Diagnoser, pod: Pod) -> bool | None:
    try:
        return diagnoser.fresh_disk_fits(pod)
    except Exception:  # The diagnosis reads everyone's objects, and none of them may stop the controller.
        return None
