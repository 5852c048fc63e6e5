"""H5: what a fresh disk must wait for, lest it take the zone that another member's disk is in."""

from fleetlog.projections.members import Member
from fleetlog.reconciler.rules.healing.scope import Scope


def fresh_disk_wait(scope: Scope, member: Member) -> str | None:
    if not scope.set.workload.observed:
        return "the StatefulSet has not observed its latest spec"
    undecided = next((other for other in scope.set.others(member) if not other.decided), None)
    return f"the scheduler has not decided member {undecided.name}" if undecided else None
