"""One subject's decision: its next step, held to the re-read and the back-off, and what is published.

Pure: no I/O, no clock, no randomness and no hash order.
"""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.records import Decided, subject_ref
from fleetlog.eventlog.records.actions import Confirm
from fleetlog.eventlog.records.verdicts import Replace
from fleetlog.projections.ledger import Account, Confirmation
from fleetlog.projections.state import State
from fleetlog.reconciler.engine.subjects import Subject, subject_at
from fleetlog.reconciler.healing import handoff
from fleetlog.reconciler.healing.requests import without_its_subject
from fleetlog.reconciler.rules.backoff import FRESH_FOR, held_back, retry_time
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.rules.step import Step


def decide(state: State, key: str, now: datetime, settings: Settings) -> Decided:
    ref, account = subject_ref(key), state.ledger[key]
    if subject := subject_at(state, ref, account, settings):
        step = subject.concluded(_cleared(subject, account, next(subject.steps(now)), now))
        step = _published(subject, account, step, now)
    else:
        step = _gone(state, key, now, settings)
    return step.decision(key, state.cluster.known(ref))


def _gone(state: State, key: str, now: datetime, settings: Settings) -> Step:
    ref = subject_ref(key)
    if marked := state.cluster.marked_pods(key):
        noun = "fleet" if ref.kind == "CelldFleet" else ref.kind
        step = handoff.abandon(None, marked[0], f"the {noun} no longer exists", now, settings)
        return held_back(state.ledger[key], step.actions, now) or step
    return without_its_subject(settings.request, state.cluster) if settings.request else Step("forget")


def _cleared(subject: Subject, account: Account, step: Step, now: datetime) -> Step:
    """The step if it may be taken now, or else what must come first. Nothing is destroyed on old news."""
    if waiting := held_back(account, step.actions, now):
        # A replacement that is being tried again stays announced, so that it needs no new notice.
        replacing = any(isinstance(verdict, Replace) for verdict in step.verdicts)
        announced = subject.group.published if replacing and subject.group else None
        return replace(waiting, replacement=announced).instead_of(step)
    if not step.needs_confirmation:
        return step
    read, confirmed = subject.reread(step), account.confirmation
    # A step that only wants a re-read has seen the last one, and is left in doubt by it.
    if step.actions and confirmed and _covers(confirmed, read, now):
        return replace(step, evidence=(*step.evidence, confirmed.position))
    asking = Step(step.intent, step.rule, actions=(read,), facts=step.facts, evidence=step.evidence)
    return (held_back(account, (read,), now) or asking).instead_of(step)


def _covers(confirmation: Confirmation, needed: Confirm, now: datetime) -> bool:
    asked = confirmation.asked
    return (
        now - confirmation.began <= FRESH_FOR
        and asked.uid == needed.uid
        and set(needed.objects) <= set(asked.objects)
        and set(needed.volumes) <= set(asked.volumes)
    )


def _published(subject: Subject, account: Account, step: Step, now: datetime) -> Step:
    published = subject.publish(step, now)
    # A status that cannot be written holds up nothing else.
    if published and (retry := retry_time(account, published[0], now)):
        return step.waking(retry)
    return replace(step, actions=(*step.actions, *published))
