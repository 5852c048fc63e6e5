"""What has been said about each outage, and for how long: announced replacements, and excuses.

Both come from this replica's decisions and from the published status, so a follower keeps up too.
"""

from datetime import datetime, timedelta

from msgspec import Struct

from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.healing import HealingStatus, Replacement
from fleetlog.eventlog.records import Decided, Entry
from fleetlog.eventlog.records.actions import Confirm
from fleetlog.eventlog.records.verdicts import Excused, Replace, type_of

# A watch that is cut and resumed at once is no blind spell. Some load balancers cut one every minute.
_BLINK = timedelta(seconds=10)


class Notice(Struct):
    """An announced replacement. Only time with a current view counts towards it."""

    member: str
    since: datetime  # Moved on by the length of each blind spell.
    position: int
    seconds_before_blindness: float = 0.0


class Excuse(Struct, frozen=True):
    ended: datetime | None  # None while it lasts.
    position: int


class Notices(Struct):
    announced: dict[str, Notice] = {}  # By subject.
    excuses: dict[str, dict[str, Excuse]] = {}  # By subject and member.
    current: bool = False  # Whether the feeds that healing rests on are.
    blind_since: datetime | None = None
    sighted_at: datetime | None = None  # When the last blind spell ended.

    def decide(self, entry: Entry, decided: Decided) -> None:
        if decided.verdicts is None:
            return
        members = {verdict.member for verdict in decided.verdicts}
        excused = {verdict.member for verdict in decided.verdicts if isinstance(verdict, Excused)}
        self._excuse(decided.subject, members, excused, entry)
        notice, member = self.announced.get(decided.subject), counting_down(decided.replacement)
        # If the first write of a replacement is refused, it is tried again with no new notice.
        replacing = any(isinstance(verdict, Replace) for verdict in decided.verdicts)
        rereading = any(isinstance(action, Confirm) for action in decided.actions)  # It says nothing yet.
        if not (replacing or rereading) and member != (notice.member if notice else None):
            self._announce(decided.subject, member, entry)

    def observe(self, subject: str, before: HealingStatus, after: HealingStatus, entry: Entry) -> None:
        if before.healing != after.healing:
            members = {ruling.member for ruling in after.healing}
            excused = {ruling.member for ruling in after.healing if ruling.verdict == type_of(Excused)}
            self._excuse(subject, members, excused, entry)
        if (member := counting_down(after.replacement)) != counting_down(before.replacement):
            self._announce(subject, member, entry)

    def new_outage(self, subject: str, member: str, entry: Entry) -> None:
        """What was announced of the member's last outage is no notice of this one."""
        if (notice := self.announced.get(subject)) and notice.member == member:
            self._announce(subject, member, entry)

    def disk_attached(self, subject: str, claim: str, entry: Entry) -> None:
        """A wait for a volume is excused only for a time. Its end earns a new delay however late it comes."""
        notice, excuses = self.announced.get(subject), self.excuses.get(subject, {})
        for member in (*excuses, *([notice.member] if notice else ())):
            if claim.endswith(f"-{member}") and (member not in excuses or excuses[member].ended):
                self.excuses.setdefault(subject, {})[member] = Excuse(entry.at, entry.position)

    def forget(self, subject: str) -> None:
        self.announced.pop(subject, None)
        self.excuses.pop(subject, None)

    def go_blind(self, since: datetime) -> None:
        self.current, self.blind_since = False, since
        for notice in self.announced.values():
            notice.seconds_before_blindness = max((since - notice.since).total_seconds(), 0.0)

    def see_again(self, now: datetime) -> None:
        """Lengths are carried over, not times, so a clock that changed meanwhile adds nothing."""
        if self.blind_since and abs(now - self.blind_since) > _BLINK:
            self.sighted_at = now
        self.current, self.blind_since = True, None
        for notice in self.announced.values():
            notice.since = now - timedelta(seconds=notice.seconds_before_blindness)
        self._nothing_ended_after(now)

    def clock_stepped(self, entry: Entry) -> None:
        for subject, notice in self.announced.items():
            self._announce(subject, notice.member, entry)
        self._nothing_ended_after(entry.at)

    def _announce(self, subject: str, member: str | None, entry: Entry) -> None:
        if member is None:
            self.announced.pop(subject, None)
        else:
            self.announced[subject] = Notice(member, entry.at, entry.position)

    def _excuse(self, subject: str, troubled: set[str], excused: set[str], entry: Entry) -> None:
        last = self.excuses.pop(subject, {})
        excuses = {
            member: excuse if excuse.ended else Excuse(entry.at, entry.position)
            for member, excuse in last.items()
            if member in troubled
        }
        if excuses := excuses | dict.fromkeys(sorted(excused), Excuse(None, entry.position)):
            self.excuses[subject] = excuses

    def _nothing_ended_after(self, now: datetime) -> None:
        """Our clock may have been put back."""
        self.sighted_at = self.sighted_at and min(self.sighted_at, now)
        for excuses in self.excuses.values():
            for member, excuse in excuses.items():
                if excuse.ended and excuse.ended > now:
                    excuses[member] = Excuse(now, excuse.position)


def counting_down(replacement: Replacement | None) -> str | None:
    """The member, if its replacement has a deadline and nobody has put it on hold."""
    if replacement and replacement.due_at and replacement.held_by != names.HOLD_UNTIL:
        return replacement.member
    return None
