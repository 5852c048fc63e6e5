"""The rules in order of priority. The first that has something to do or to report ends the pass."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod
from fleetlog.reconciler.render.blueprint import Blueprint
from fleetlog.reconciler.render.validation import InvalidSpec
from fleetlog.reconciler.rules import gates, provisioning
from fleetlog.reconciler.rules.deletion import delete_fleet
from fleetlog.reconciler.rules.healing import handoff
from fleetlog.reconciler.rules.healing.force_delete import force_delete
from fleetlog.reconciler.rules.running import run
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.settings import Settings

_PROGRESS_SHOWN_FOR = timedelta(seconds=5)


def next_step(view: FleetView, now: datetime, settings: Settings) -> Step:
    return next(steps(view, now, settings))


def steps(view: FleetView, now: datetime, settings: Settings) -> Iterator[Step]:
    """Only the first may be taken. A shadow, which takes none, reads on to see what lies behind a chore."""
    if marked := view.cluster.marked_pods(view.namespace, view.name):
        yield _resume_handoff(view, marked[0], now)
    elif view.ending:
        yield delete_fleet(view, now, settings)
    elif untouched := gates.unsupported(view):
        yield untouched
    else:
        try:
            wanted = provisioning.blueprint_of(view, settings)
        except InvalidSpec as error:
            yield blocked("InvalidConfiguration", str(error))
        else:
            yield from _upkeep(view, wanted, now, settings)


def _upkeep(view: FleetView, wanted: Blueprint, now: datetime, settings: Settings) -> Iterator[Step]:
    spec = wanted.spec
    yield from filter(None, (gates.finalizer(view), gates.paused(view), gates.isolation(settings)))

    stuck = force_delete(view.scope, now, settings) if view.scope and view.workload else Step("wait")
    for stop in filter(None, (gates.service_account(view, spec), gates.storage_class(view, spec, settings))):
        # B4: neither stops H6. The status keeps naming what is missing, and the Event tells the rest.
        yield (
            replace(stuck, reason=stop.reason, message=stop.message)
            if stuck.actions
            else stop.waking(stuck.wake)
        )
    if reserving := gates.reservation(view, spec):
        yield reserving
    support = provisioning.support_objects(view, wanted, now)
    if support.actions or support.reason:
        yield support
    if unpinned := gates.pinned_runtime(spec):
        yield unpinned
    if view.workload is None:
        yield provisioning.create_workload(view, wanted)
        return
    drift = provisioning.repair_workload(view, view.workload, wanted, now)
    if drift.actions:
        yield drift
    if stuck.actions:
        yield stuck
    step = run(view, view.workload, spec, now, settings)
    if step.reason not in ("LifecycleProgress", ""):
        step = step.noting(support.message, drift.message).waking(support.wake, drift.wake, stuck.wake)
        step = _still_showing_progress(view, step, now)
    yield step


def _resume_handoff(view: FleetView, pod: Pod, now: datetime) -> Step:
    """Ahead of every gate, so that nothing can leave our finalizer on a Pod."""
    if view.ending or view.fleet.paused or gates.unsupported(view):
        return handoff.abandon(view.scope, pod, "the fleet is paused, being deleted or not supported")
    if view.scope is None or view.workload is None:
        return handoff.abandon(view.scope, pod, "the fleet has no StatefulSet of its own")
    return handoff.resume(view.scope, pod, now)


def _still_showing_progress(view: FleetView, step: Step, now: datetime) -> Step:
    """H9: a healing message stays long enough to be read."""
    progress = view.account.progress
    if progress is None or now >= progress.at + _PROGRESS_SHOWN_FOR:
        return step
    return replace(step, reason="LifecycleProgress", message=progress.message).waking(
        progress.at + _PROGRESS_SHOWN_FOR
    )
