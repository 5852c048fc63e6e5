"""What a rule returns: what to do or to wait for, what to say, and why."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.actions import Action, Delete, Sample
from fleetlog.eventlog.objects import Ref
from fleetlog.eventlog.objects.fleet import CapacityStatus, Replacement
from fleetlog.projections.times import earliest


class Step(Struct, frozen=True):
    intent: str
    rule: str = ""
    reason: str = ""  # Empty leaves the status alone.
    message: str = ""
    replacement: Replacement | None = None
    actions: tuple[Action, ...] = ()
    wake: datetime | None = None
    facts: dict[str, str] = {}
    evidence: tuple[int, ...] = ()
    reread: bool = False  # Ask for a confirming read although nothing is deleted.
    also_read: tuple[Ref, ...] = ()
    capacity: CapacityStatus | None = None  # None leaves a policy's last result in the status.
    samples: tuple[Sample, ...] = ()  # Asked for first, since that cannot fail.
    bookkeeping: tuple[Action, ...] = ()  # Sent last, so that a failure drops nothing else.

    @property
    def needs_confirmation(self) -> bool:
        return self.reread or any(isinstance(action, Delete) for action in self.actions)

    def waking(self, *times: datetime | None) -> "Step":
        return replace(self, wake=earliest(self.wake, *times))

    def beside(self, wait: "Step") -> "Step":
        """Also waking for another rule's wait, whose facts say why."""
        return replace(self, facts=self.facts | wait.facts).waking(wait.wake)

    def noting(self, *notes: str) -> "Step":
        return replace(self, message="; ".join(filter(None, (self.message, *notes))))


def blocked(reason: str, message: str, rule: str = "", evidence: tuple[int, ...] = ()) -> Step:
    """A wait that only a person can end."""
    return Step("wait", rule, reason, message, evidence=evidence)
