"""B7: a new policy looks the same as a lost history, so neither may shrink the fleet."""

from fleetlog.reconciler.rules.capacity.history import History


def first_history(replicas: int, applied: int) -> History:
    return History(last_manual=replicas, manual_target=replicas if replicas > applied else 0)
