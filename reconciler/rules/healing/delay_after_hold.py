"""B10: a whole delay follows a pause or a hold, so that a disk is not deleted just as it reattaches."""

from datetime import datetime

from fleetlog.projections.times import latest, round_up
from fleetlog.reconciler.rules.healing.scope import Patient, Scope


def last_hold_end(
    scope: Scope, patient: Patient, until: datetime | None
) -> tuple[datetime | None, tuple[int, ...]]:
    """With its evidence. `until` is the time of a hold annotation that has run out."""
    uids = (scope.owner.metadata.uid, patient.claim.metadata.uid)
    releases = [scope.released[uid] for uid in uids if uid in scope.released]
    ended = latest(until, *(release.time for release in releases))
    return round_up(ended) if ended else None, tuple(r.position for r in releases)


def delay_begins(down_since: datetime, hold_ends: datetime | None) -> datetime:
    return max(down_since, hold_ends or down_since)
