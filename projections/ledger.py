"""What was decided for each subject and how it went, folded from recorded decisions and outcomes."""

import hashlib
from bisect import bisect_left, insort
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.records import Acted, Confirmed, Decided, Entry, Outcome, actions
from fleetlog.eventlog.records.actions import Action, Announce, Confirm, Create, Sample

# Longer than the longest back-off, so that an attempt is not forgotten while it is being waited out.
_ATTEMPT_LIFE = timedelta(minutes=10)


class Attempt(Struct, frozen=True):
    """The last try of one type of action on one object."""

    fingerprint: str
    outcome: Outcome
    streak: int  # Failures in a row; or successes in a row of the very same write.
    at: datetime
    position: int
    code: int = 0
    detail: str = ""


class Confirmation(Struct, frozen=True):
    asked: Confirm
    began: datetime
    position: int


class Progress(Struct, frozen=True):
    message: str
    at: datetime


class Account(Struct, omit_defaults=True):
    """One subject's page in the ledger."""

    decided: Decided | None = None
    position: int = 0
    awaiting: int | None = None  # The index of the action whose outcome is open.
    attempts: dict[str, Attempt] = {}
    confirmation: Confirmation | None = None  # Spent by the next decision.
    missing_volumes: tuple[str, ...] = ()
    unreadable_volumes: tuple[str, ...] = ()
    progress: Progress | None = None  # The last healing action that took effect.

    def attempt(self, action: Action) -> Attempt | None:
        return self.attempts.get(_attempt_key(action))

    def found_missing(self, volume: str) -> bool:
        return volume in self.missing_volumes

    def found_unreadable(self, volume: str) -> bool:
        return volume in self.unreadable_volumes

    def acknowledged(self, action: Action) -> bool:
        """Whether the API server accepted this very action from us, in this term as leader."""
        attempt = self.attempt(action)
        return attempt is not None and (attempt.outcome, attempt.fingerprint) == ("done", fingerprint(action))


class Ledger(Struct, dict=True):
    accounts: dict[str, Account] = {}
    wakes: dict[str, datetime] = {}  # Changed only by `set_wake`.
    changed: set[str] = set()

    def __getitem__(self, subject: str) -> Account:
        return self.accounts.get(subject) or Account()

    @property
    def first_wake(self) -> datetime | None:
        return self._agenda[0][0] if self._agenda else None

    @cached_property
    def troubled(self) -> set[str]:
        """The subjects whose last decision has a verdict on a member. It is not stored."""
        return {
            subject
            for subject, account in self.accounts.items()
            if account.decided and account.decided.verdicts
        }

    def set_wake(self, subject: str, wake: datetime | None) -> None:
        agenda = self._agenda
        if old := self.wakes.pop(subject, None):
            del agenda[bisect_left(agenda, (old, subject))]
        if wake:
            self.wakes[subject] = wake
            insort(agenda, (wake, subject))

    def due(self, now: datetime) -> list[str]:
        """The subjects that a tick decides. One that awaits an outcome is changed by that outcome."""
        due = self.changed | {subject for _, subject in takewhile(lambda item: item[0] <= now, self._agenda)}
        return sorted(subject for subject in due if self[subject].awaiting is None)

    def take_due(self, now: datetime) -> list[str]:
        due, self.changed = self.due(now), set()
        return due

    def decide(self, entry: Entry, decided: Decided) -> None:
        self.set_wake(decided.subject, None)
        (self.troubled.add if decided.verdicts else self.troubled.discard)(decided.subject)
        if decided.intent == "forget":
            self.accounts.pop(decided.subject, None)
            return
        account = self.accounts.setdefault(decided.subject, Account())
        account.decided, account.position, account.confirmation = decided, entry.position, None
        account.attempts = {
            key: attempt for key, attempt in account.attempts.items() if entry.at - attempt.at < _ATTEMPT_LIFE
        }
        if decided.intent == "abandon":
            account.progress = None
        if decided.actions:
            account.awaiting = 0
        elif decided.wake:
            self.set_wake(decided.subject, decided.wake)

    def confirm(self, entry: Entry, confirmed: Confirmed) -> None:
        account = self[confirmed.subject]
        if account.decided and account.awaiting is not None:
            asked = account.decided.actions[account.awaiting]
            if isinstance(asked, Confirm):
                account.confirmation = Confirmation(asked, confirmed.began, entry.position)
                account.missing_volumes = confirmed.missing_volumes
                account.unreadable_volumes = confirmed.unreadable_volumes

    def act(self, entry: Entry, acted: Acted) -> None:
        account = self[acted.subject]
        decided = account.decided
        if decided is None or (account.position, account.awaiting) != (acted.decision, acted.action):
            return  # It was closed as unknown when the Lease was lost.
        action = decided.actions[acted.action]
        if not isinstance(action, Announce):
            account.attempts[_attempt_key(action)] = _next_attempt(
                account.attempt(action), action, acted, entry
            )
            if acted.outcome != "done":
                self._close(decided)
                return
        if isinstance(action, actions.Delete):  # Making it again is then no fight with anyone.
            account.attempts.pop(_attempt_key(Create(action.target, {})), None)
        if decided.reason == "LifecycleProgress" and isinstance(action, actions.Delete):
            account.progress = Progress(decided.message, entry.at)
        account.awaiting = acted.action + 1
        if account.awaiting == len(decided.actions):
            self._close(decided)

    def start_afresh(self) -> None:
        """Another process may have acted, or time has jumped: keep nothing that a step could rest on."""
        for account in self.accounts.values():
            account.attempts, account.confirmation, account.progress = {}, None, None

    def close_all(self) -> None:
        for account in self.accounts.values():
            if account.decided and account.awaiting is not None:
                self._close(account.decided)

    @cached_property
    def _agenda(self) -> list[tuple[datetime, str]]:
        """The wakes in order, so that no step looks at those of other subjects. It is not stored."""
        return sorted((wake, subject) for subject, wake in self.wakes.items())

    def _close(self, decided: Decided) -> None:
        self.accounts[decided.subject].awaiting = None
        self.changed.add(decided.subject)
        if decided.wake:
            self.set_wake(decided.subject, decided.wake)


def fingerprint(action: Action) -> str:
    """The same for two actions that would make the same change to the same object."""
    if not isinstance(action, Confirm | Create | Announce | Sample):
        action = replace(action, resource_version="")
    return hashlib.sha256(msgspec.json.encode(action, order="deterministic")).hexdigest()[:16]


def _attempt_key(action: Action) -> str:
    return f"{actions.type_of(action)} {action.target}"


def _next_attempt(last: Attempt | None, action: Action, acted: Acted, entry: Entry) -> Attempt:
    mark = fingerprint(action)
    if last is None:
        continues = False
    elif acted.outcome == "done":
        continues = (last.outcome, last.fingerprint) == ("done", mark) and not isinstance(action, Confirm)
    else:
        continues = last.outcome != "done"
    streak = last.streak + 1 if last and continues else 1
    return Attempt(mark, acted.outcome, streak, entry.at, entry.position, acted.code, acted.detail)
