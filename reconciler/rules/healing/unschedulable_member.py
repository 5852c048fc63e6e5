"""H8: a member that has been unschedulable for the delay blocks the fleet, unless only H5 holds it."""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.projections.members import Member
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.rules.healing.scope import Scope
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.settings import Settings


def unschedulable(scope: Scope) -> list[Member]:
    return [member for member in scope.set.members if member.schedule.state == "unschedulable"]


def blocked_if_overdue(
    step: Step, scope: Scope, waits: list[Step], now: datetime, settings: Settings
) -> Step:
    """The step with H8's reason, or else waking when that may be due."""
    only_h5_holds = [w.replacement.member for w in waits if w.replacement and w.rule == "H5"]
    for member in unschedulable(scope):
        since = member.schedule.since
        if since is None or member.name in only_h5_holds:
            continue
        if now >= since + settings.replacement_delay:
            message = _message(scope, member, since)
            return replace(step, rule="H8", reason="MemberUnschedulable", message=message)
        step = step.waking(since + settings.replacement_delay)
    return step


def _message(scope: Scope, member: Member, since: datetime) -> str:
    message = f"Member {member.name} has not been scheduled since {rfc3339(since)}: {member.schedule.refusal}"
    if also_down := [other for other in scope.set.down if other.name != member.name]:
        return f"{message}; it is not replaced while member {also_down[0].name} is also down"
    return message
