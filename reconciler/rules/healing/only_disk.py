"""B1: H1 never takes the only disk of a one-member fleet."""

from fleetlog.projections.members import Member
from fleetlog.reconciler.rules.healing.scope import Scope


def only_disk(scope: Scope, member: Member) -> str | None:
    return "it has the fleet's only disk" if not scope.set.others(member) else None
