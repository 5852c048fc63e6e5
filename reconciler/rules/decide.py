"""One fleet's decision: the next step, held to the re-read and the back-off, plus its status."""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects import CelldFleet
from fleetlog.eventlog.records import Decided
from fleetlog.projections.state import State
from fleetlog.reconciler.rules import confirmation
from fleetlog.reconciler.rules.backoff import held_back, retry_time
from fleetlog.reconciler.rules.healing import handoff
from fleetlog.reconciler.rules.lifecycle import next_step
from fleetlog.reconciler.rules.status.publish import publish
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.settings import Settings


def decide(state: State, key: str, now: datetime, settings: Settings) -> Decided:
    """Pure: no I/O, no clock, no randomness and no hash order."""
    namespace, _, name = key.partition("/")
    if fleet := state.cluster.get(CelldFleet, namespace, name):
        view = FleetView(state, fleet)
        step = _with_status(view, _cleared(view, next_step(view, now, settings), now), now)
        step = replace(step, actions=(*step.samples, *step.actions, *step.bookkeeping))
        step = replace(step, evidence=(*state.cluster.positions(fleet), *step.evidence))
    elif marked := state.cluster.marked_pods(namespace, name):
        step = handoff.abandon(None, marked[0], "the fleet no longer exists")
        step = held_back(state.ledger[key], step.actions, now) or step
    else:
        step = Step("forget")
    return Decided(
        key,
        step.intent,
        step.rule,
        step.reason,
        step.message,
        step.replacement,
        step.actions,
        step.wake,
        step.facts,
        tuple(sorted(set(step.evidence))),
    )


def _cleared(view: FleetView, step: Step, now: datetime) -> Step:
    """The step if it may be taken now, or else what must come first."""
    if waiting := held_back(view.account, step.actions, now):
        return waiting.waking(step.wake)  # By then the step may no longer be the one to take.
    if not step.needs_confirmation:
        return step
    read, confirmed = confirmation.read_for(view, step), view.account.confirmation
    # A step that only wants a re-read has seen the last one, and is left in doubt by it.
    if step.actions and confirmed and confirmation.covers(confirmed, read, now):
        return replace(step, evidence=(*step.evidence, confirmed.position))
    asking = Step(step.intent, step.rule, actions=(read,), facts=step.facts, evidence=step.evidence)
    waiting = held_back(view.account, (read,), now)
    return waiting.waking(step.wake) if waiting else asking


def _with_status(view: FleetView, step: Step, now: datetime) -> Step:
    published = publish(view, step, now) if step.reason else ()
    # A status that cannot be written holds up nothing else.
    if published and (retry := retry_time(view.account, published[0], now)):
        return step.waking(retry)
    return replace(step, actions=(*step.actions, *published))
