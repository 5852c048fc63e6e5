"""What the status says while healing waits."""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects.fleet import Replacement
from fleetlog.projections.members import Member
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.rules.healing.scope import Scope
from fleetlog.reconciler.rules.healing.unschedulable_member import blocked_if_overdue, unschedulable
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.settings import Settings


def report(scope: Scope, waits: list[Step], now: datetime, settings: Settings) -> Step:
    """One wait for all. It has a reason if a member is to be named; otherwise its message is only notes."""
    lead = next((wait for wait in waits if wait.replacement), waits[-1] if waits else Step("wait"))
    replacement = lead.replacement
    evidence = (*scope.full_evidence, *lead.evidence) if waits else scope.evidence
    step = replace(lead, message="", evidence=evidence).waking(*(wait.wake for wait in waits))
    notes = [wait.message for wait in waits]

    step = blocked_if_overdue(step, scope, waits, now, settings)
    if step.rule == "H8":
        return step.noting(*notes)

    announced = [member for member in scope.set.members if replacement and member.name == replacement.member]
    if named := announced or unschedulable(scope):
        step = replace(step, reason="Provisioning", message=_waiting(named[0], replacement))
    return step.noting(*notes)


def _waiting(member: Member, replacement: Replacement | None) -> str:
    schedule = member.schedule
    trouble = f"cannot be scheduled ({schedule.refusal})" if schedule.state == "unschedulable" else "is down"
    message = f"Waiting for ready replicas; member {member.name} {trouble}"
    if replacement and replacement.held_by == "scheduler":
        return f"{message}; it is due to be replaced on a fresh disk"
    if replacement and replacement.due_at:
        return f"{message}; it is replaced on a fresh disk at {rfc3339(replacement.due_at)} unless it returns"
    return message
