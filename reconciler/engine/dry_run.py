"""Shadow: what the rules would do, for a reader that never acts. Its decisions have no actions to send."""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.records import Decided, Withheld, subject_ref
from fleetlog.eventlog.records.actions import Action, Confirm, Create
from fleetlog.projections.ledger import Account, Attempt
from fleetlog.projections.state import State
from fleetlog.reconciler.engine.subjects import subject_at
from fleetlog.reconciler.healing.requests import without_its_subject
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.rules.step import Step

# A controller does these in moments and goes on. A shadow never does them, so it looks past them.
_SETTING_UP = ("protect", "reserve", "create", "repair", "withdraw")
# Their marks and notes say when they were written.
_DATED = ("replace", "release-claim", "release-disk")


def decide_in_shadow(state: State, key: str, now: datetime, settings: Settings) -> Decided:
    """As pure as `decide`, and by the same rules, but with no re-read, back-off, sample or status write."""
    ref = subject_ref(key)
    account = _JustRead(now=now, volumes_current=state.feeds["PersistentVolume"].current)
    subject = subject_at(state, ref, account, settings)
    if subject is None:
        gone = without_its_subject(settings.request, state.cluster) if settings.request else Step("forget")
        return gone.decision(key, None)
    taken = []
    for step in subject.steps(now):
        taken.append(_from_outside(state, step))
        if not _passable(step):
            break
    last = replace(subject.concluded(taken[-1]), evidence=tuple(p for step in taken for p in step.evidence))
    if last.actions:
        last = replace(last, reason="", message="not carried out, as this is a shadow")
    before = state.ledger[key].decided
    withheld = tuple(
        Withheld(it.intent, _as_first_wanted(it, before), it.rule_id, it.facts) for it in taken if it.actions
    )
    return replace(last.decision(key, state.cluster.known(ref)), actions=(), withheld=withheld)


def _as_first_wanted(step: Step, before: Decided | None) -> tuple[Action, ...]:
    """Or a step that stands would be a new decision each time that it is looked at."""

    def versions(actions: tuple[Action, ...]) -> list[object]:
        return [(it.target, getattr(it, "resource_version", "")) for it in actions]

    for old in before.withheld if before and step.intent in _DATED else ():
        if (old.intent, old.rule, versions(old.actions)) == (
            step.intent,
            step.rule_id,
            versions(step.actions),
        ):
            return old.actions
    return step.actions


def _passable(step: Step) -> bool:
    """A step of setting up, or a gate that only waits for a kind which this reader has not listed."""
    return step.intent in _SETTING_UP or (
        step.intent == "wait" and step.reason in ("", "NamespaceAccessDenied")
    )


def _from_outside(state: State, step: Step) -> Step:
    """Leave out what the rule concludes only because a shadow sees less than the controller that acts."""
    if step.intent == "abandon":
        message = (
            f"Pod {step.facts['member']} has another controller's handoff marks, which a takeover removes"
        )
        return Step("wait", step.rule, message=message, facts=step.facts)
    unseen = [a for a in step.actions if isinstance(a, Create) and not state.feeds[a.target.kind].listed]
    if unseen and len(unseen) == len(step.actions):
        return Step("wait", message=f"No {unseen[0].target.kind} objects are in view")
    return replace(step, actions=tuple(action for action in step.actions if action not in unseen))


class _JustRead(Account):
    """An account whose last re-read is always this moment's, and bears the projections out."""

    now: datetime | None = None
    volumes_current: bool = False

    def found_missing(self, volume: str) -> bool:
        return self.volumes_current

    def found_unreadable(self, volume: str) -> bool:
        return not self.volumes_current

    def attempt(self, action: Action) -> Attempt | None:
        return Attempt("", "done", 1, self.now, 0) if self.now and isinstance(action, Confirm) else None
