"""How each fleet was deleted. Only one short-lived version of a fleet says that it was orphaned."""

from msgspec import Struct

from fleetlog.eventlog.objects import CelldFleet
from fleetlog.eventlog.records import Observed, Via
from fleetlog.eventlog.records.checkpoint import Deletion

# A watch skips no version. A read may, but the watch will still send it. After a list, nothing will.
_FIRST_SHOWN_BY: dict[Via, Deletion] = {"watch": "cascading", "list": "missed"}


class Deletions(Struct):
    by_uid: dict[str, Deletion] = {}

    def news_in(self, observed: Observed) -> Deletion | None:
        """None if this adds nothing to what is known."""
        fleet = observed.object
        if not (isinstance(fleet, CelldFleet) and fleet.metadata.deleting):
            return None
        known = told = self.by_uid.get(fleet.metadata.uid)
        if fleet.orphaning:
            told = "orphaning"
        elif known in (None, "awaited"):
            told = _FIRST_SHOWN_BY.get(observed.source, "awaited")
        return None if told == known else told

    def is_settled_by(self, overtaken: Observed) -> bool:
        """Whether a late version still counts. It does not once the fleet has gone."""
        return overtaken.object.metadata.uid in self.by_uid and self.news_in(overtaken) is not None
