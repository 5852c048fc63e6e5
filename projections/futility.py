"""The latest verdict on whether each down member would fit anywhere on a fresh disk (B2)."""

from datetime import datetime, timedelta

from msgspec import Struct

from fleetlog.eventlog.readings import FreshDisk
from fleetlog.eventlog.records import Entry
from fleetlog.projections.clocks import Clocks, Release

GOOD_FOR = timedelta(seconds=30)


class Verdict(Struct, frozen=True):
    reading: FreshDisk
    at: datetime
    position: int

    @property
    def futile(self) -> bool:
        return self.reading.fits is False

    @property
    def expires(self) -> datetime:
        return self.at + GOOD_FOR


class Verdicts(Struct):
    by_claim: dict[str, Verdict] = {}

    def current(self, claim_uid: str, pod_uid: str, now: datetime) -> Verdict | None:
        verdict = self.by_claim.get(claim_uid)
        return verdict if verdict and verdict.reading.pod_uid == pod_uid and now < verdict.expires else None

    def receive(self, entry: Entry, reading: FreshDisk, clocks: Clocks) -> None:
        if reading.fits is not False:
            self._end_hold(reading.claim_uid, entry, clocks)
        self.by_claim[reading.claim_uid] = Verdict(reading, entry.at, entry.position)

    def clear(self, entry: Entry, clocks: Clocks) -> None:
        """The next run may not hold at all, and then the member is still owed its full delay (B10)."""
        for claim_uid in self.by_claim:
            self._end_hold(claim_uid, entry, clocks)
        self.by_claim = {}

    def _end_hold(self, claim_uid: str, entry: Entry, clocks: Clocks) -> None:
        if (last := self.by_claim.get(claim_uid)) and last.futile:
            clocks.released[claim_uid] = Release(entry.at, entry.position)
