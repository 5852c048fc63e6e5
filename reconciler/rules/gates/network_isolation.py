"""Nothing is made until a person has said that the cluster enforces NetworkPolicy."""

from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.settings import Settings


def isolation(settings: Settings) -> Step | None:
    if settings.network_policy_enforced:
        return None
    message = "Check that the cluster enforces NetworkPolicy, then run with --network-policy-enforced"
    return blocked("IsolationUnverified", message)
