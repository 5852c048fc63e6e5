"""Masks what was stored or dumped with its values in the clear, as it is read. The file is not changed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.sources import Source
from fleetlog.eventlog.objects import CelldFleet, CelldStorageReservation
from fleetlog.eventlog.objects.masking import WITHHELD
from fleetlog.eventlog.records import Acted, Checkpoint, Decided, Entry, Interrupted, Observed, Started
from fleetlog.eventlog.records.actions import Action, Announce, Create, Patch, WriteStatus
from fleetlog.projections.cluster import Cluster
from fleetlog.projections.ledger import Account, fingerprint
from fleetlog.projections.lookup import state_after
from fleetlog.projections.state import State
from fleetlog.reconciler.subjects.celld.masking.masker import Masker, record_in, with_record

_FIRST_RULES_THAT_MASK = 2
_RESERVATION = CelldStorageReservation.__name__
# The ledger's names for the attempts whose fingerprint is a hash over values.
_REVEALING = (
    "status ",
    *(
        f"{verb} {kind}/"
        for verb in ("create", "patch")
        for kind in ("StatefulSet", "Deployment", _RESERVATION)
    ),
)


def is_masked(run: Started | None) -> bool:
    return run is not None and run.rules_version >= _FIRST_RULES_THAT_MASK


def mask_older_runs(source: Source) -> Source:
    """From now on the source gives only masked entries. This costs a pass over its older runs, if any."""
    older = OlderRuns()
    end = float("inf")
    with suppress(FleetlogError, msgspec.DecodeError, RecursionError):  # Whoever reads that far is told.
        for index, entry in enumerate(source.entries()):
            if _begins_masked_run(entry, first=index == 0):
                if index == 0:
                    return source
                end = entry.position
                break
            older.entry(entry)
    source.rewrite = lambda entry: older.entry(entry) if entry.position < end else entry
    return source


def all_masked(entries: list[Entry]) -> Iterable[Entry]:
    older = OlderRuns()
    for entry in entries:
        older.entry(entry)
    return map(older.entry, entries)


def _begins_masked_run(entry: Entry, *, first: bool) -> bool:
    if isinstance(entry.record, Checkpoint) and (first or entry.record.replica):
        return is_masked(msgspec.json.decode(entry.record.state, type=_Run).run)
    return isinstance(entry.record, Started) and is_masked(entry.record)


class _Run(Struct):
    run: Started | None = None


class OlderRuns:
    """It learns as it masks. A reservation or a message can precede its fleet, so go over entries twice."""

    def __init__(self) -> None:
        self._masker = Masker()
        self._fingerprints: dict[str, str] = {}

    def entry(self, entry: Entry) -> Entry:
        record = entry.record
        masked: object = record
        if isinstance(record, Observed | Acted | Interrupted):
            masked = self._masker.sighting(record)
        elif isinstance(record, Decided):
            masked = self._decided(record)
        elif isinstance(record, Checkpoint):
            state = state_after([entry])
            masked = replace(record, state=state.checkpoint().state) if self.mask_state(state) else record
        return entry if masked is record else replace(entry, record=masked)

    def mask_state(self, state: State) -> bool:
        """True if that changed it."""
        objects, tombstones = state.cluster.contents()
        for fleet in state.cluster.all(CelldFleet):
            self._masker.object(fleet)
        hidden = [replace(known, object=self._masker.object(known.object)) for known in objects]
        accounts = {fleet: self._account(fleet, it) for fleet, it in state.ledger.accounts.items()}
        if (hidden, accounts) == (objects, state.ledger.accounts):
            return False
        state.cluster, state.ledger.accounts = Cluster(hidden, tombstones), accounts
        return True

    def _account(self, fleet: str, account: Account) -> Account:
        decided = account.decided and self._decided(account.decided)
        attempts = {}
        for key, attempt in account.attempts.items():
            mark, detail = attempt.fingerprint, self._masker.message(fleet, attempt.detail)
            if key.startswith(_REVEALING) and self._masker.placeholders.has_values(fleet):
                mark = self._fingerprints.get(mark, "")
                if detail and not mark:  # Its write is not in the log, so neither is the value it may quote.
                    detail = WITHHELD
            attempts[key] = replace(attempt, fingerprint=mark, detail=detail)
        return replace(account, decided=decided, attempts=attempts)

    def _decided(self, decided: Decided) -> Decided:
        mask, action = partial(self._masker.message, decided.subject), partial(self._action, decided.subject)
        actions = tuple(map(action, decided.actions))
        if self._masker.placeholders.has_values(decided.subject):
            self._fingerprints.update(
                zip(map(fingerprint, decided.actions), map(fingerprint, actions), strict=True)
            )
        withheld = tuple(replace(step, actions=tuple(map(action, step.actions))) for step in decided.withheld)
        facts = {name: mask(fact) for name, fact in decided.facts.items()}
        return replace(
            decided, message=mask(decided.message), actions=actions, facts=facts, withheld=withheld
        )

    def _action(self, fleet: str, action: Action) -> Action:
        match action:
            case Create():
                return replace(action, manifest=self._document(fleet, action.target.kind, action.manifest))
            case Patch():
                return replace(action, patch=self._document(fleet, action.target.kind, action.patch))
            case WriteStatus():
                return replace(action, patch=_messages(action.patch, partial(self._masker.message, fleet)))
            case Announce():
                return replace(action, message=self._masker.message(fleet, action.message))
        return action

    def _document(self, fleet: str, kind: str, document: dict[str, Any]) -> dict[str, Any]:
        if kind != _RESERVATION:
            return self._masker.placeholders.hidden(fleet, document, rendered=True)
        reservations = self._masker.reservations
        if isinstance(spec := document.get("spec"), dict):
            document = document | {"spec": reservations.hidden_spec(spec, record_in(document))}
        return with_record(document, partial(reservations.hidden_record, fleet))


def _messages(document: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(document, list):
        return [_messages(item, mask) for item in document]
    if not isinstance(document, dict):
        return document
    return {
        key: mask(child) if key == "message" and isinstance(child, str) else _messages(child, mask)
        for key, child in document.items()
    }
