"""What a decision sets out to change, whether it was sent or withheld by a shadow."""

from datetime import datetime

from msgspec import Struct

from fleetlog.eventlog.actions import Action, Create, Delete, Patch, type_of
from fleetlog.eventlog.records import Decided, Withheld


class Intent(Struct, frozen=True):
    at: datetime
    fleet: str
    step: Withheld
    evidence: tuple[int, ...]


def writes_in(actions: tuple[Action, ...]) -> tuple[Action, ...]:
    """Without re-reads, samples, statuses and Events, which only accompany an intent."""
    return tuple(action for action in actions if isinstance(action, Create | Patch | Delete))


def aim(step: Withheld) -> tuple[object, ...]:
    """The same for two steps that would do the same to the same objects."""
    targets = [(type_of(a), a.target, getattr(a, "uid", "")) for a in writes_in(step.actions)]
    return step.intent, *targets, *((name, step.facts.get(name)) for name in ("to", "differs in"))


def aims(decided: Decided) -> list[tuple[object, ...]]:
    """The same for two decisions with the same intents. A wait is a wait, whatever it says."""
    sent = () if decided.intent in ("wait", "none") else decided.actions
    return [*map(aim, decided.withheld), aim(Withheld(decided.intent, sent))]


def new_intents(decided: Decided, last: Decided | None) -> list[Withheld]:
    """A shadow wants a step for as long as nobody takes it. Neither that nor a part of it is news."""
    standing = [set(aim(step)) for step in last.withheld] if last else []
    return [step for step in decided.withheld if not any(set(aim(step)) <= old for old in standing)]
