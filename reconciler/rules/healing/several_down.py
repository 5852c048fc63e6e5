"""H3: with two or more members down, H1 replaces none of them."""

from fleetlog.reconciler.rules.healing.scope import Scope


def several_down(scope: Scope) -> str | None:
    return "more than one member is down" if len(scope.set.down) > 1 else None
