"""B9: an annotation on a member's claim holds H1 until the time that it gives."""

from datetime import datetime

from msgspec import Struct

from fleetlog.eventlog.objects import names
from fleetlog.projections.times import parse_rfc3339, round_up
from fleetlog.reconciler.rules.healing.delay_after_hold import last_hold_end
from fleetlog.reconciler.rules.healing.scope import Patient, Scope


class Hold(Struct, frozen=True):
    by: str = ""  # Empty when nothing holds the replacement now.
    ends: datetime | None = None  # When the latest hold ended or will; None if none did, or not known.
    note: str = ""
    evidence: tuple[int, ...] = ()

    @property
    def open_ended(self) -> bool:
        return bool(self.by) and self.ends is None


def hold_on(scope: Scope, patient: Patient, now: datetime) -> Hold:
    text = patient.claim.metadata.annotations.hold_until
    until = None if text is None else parse_rfc3339(text)
    if text is not None and until is None:
        note = (
            f"its replacement is held, because {names.HOLD_UNTIL} on claim {patient.disk.name} "
            "cannot be read as an RFC 3339 time"
        )
        return Hold(names.HOLD_UNTIL, note=note)
    if until and now < until:
        return Hold(names.HOLD_UNTIL, round_up(until))
    ended, evidence = last_hold_end(scope, patient, until)
    return Hold(ends=ended, evidence=evidence)
