"""What a rule returns: what to do or to wait for, what to say, and why."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.objects import Ref
from fleetlog.eventlog.objects.fleet import CapacityStatus
from fleetlog.eventlog.objects.healing import Replacement
from fleetlog.eventlog.records import Decided
from fleetlog.eventlog.records.actions import Action, Sample, destroys
from fleetlog.eventlog.records.verdicts import Verdict
from fleetlog.projections.cluster import Known
from fleetlog.projections.times import earliest
from fleetlog.reconciler.rules.rulebook import Rule


class Step(Struct, frozen=True):
    intent: str
    rule: Rule | None = None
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
    verdicts: tuple[Verdict, ...] = ()
    judged: bool = False  # Whether these are all the verdicts, so that a member without one is well.

    @property
    def needs_confirmation(self) -> bool:
        return self.reread or any(map(destroys, self.actions))

    @property
    def rule_id(self) -> str:
        return self.rule.id if self.rule else ""

    def decision(self, key: str, subject: Known | None) -> Decided:
        return Decided(
            key,
            self.intent,
            self.rule_id,
            self.reason,
            self.message,
            self.replacement,
            (*self.samples, *self.actions, *self.bookkeeping),
            self.wake,
            self.facts,
            tuple(sorted({*self.evidence, *([subject.position] if subject else ())})),
            verdicts=self.verdicts if self.judged else None,
        )

    def waking(self, *times: datetime | None) -> "Step":
        return replace(self, wake=earliest(self.wake, *times))

    def beside(self, wait: "Step") -> "Step":
        """Also waking for another rule's wait, whose facts say why."""
        covered = {verdict.member for verdict in wait.verdicts}
        verdicts = (
            *(it for it in self.verdicts if it.member not in covered or it.rule != Rule.NO_POD),
            *wait.verdicts,
        )
        return replace(self, facts=self.facts | wait.facts, verdicts=verdicts).waking(wait.wake)

    def instead_of(self, step: "Step") -> "Step":
        """For what must come before that step. By then the step may no longer be the one to take."""
        return replace(self, verdicts=step.verdicts, judged=step.judged).waking(step.wake)

    def reading(self, *refs: Ref) -> "Step":
        return replace(self, also_read=(*self.also_read, *refs))

    def noting(self, *notes: str) -> "Step":
        return replace(self, message="; ".join(filter(None, (self.message, *notes))))


def blocked(reason: str, message: str, rule: Rule | None = None, evidence: tuple[int, ...] = ()) -> Step:
    """A wait that only a person can end."""
    return Step("wait", rule, reason, message, evidence=evidence)


def done(message: str) -> Step:
    """The end of what a person asked for."""
    return Step("done", message=message)


def refused(message: str, rule: Rule | None = None) -> Step:
    return Step("refuse", rule, message=message)
