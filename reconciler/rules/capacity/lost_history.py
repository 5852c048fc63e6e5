"""B7: a new policy looks the same as a lost history, so neither may shrink the fleet."""

from fleetlog.eventlog.actions import Patch
from fleetlog.eventlog.objects import CelldStorageReservation, names
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.capacity.history import History


def first_history(replicas: int, applied: int) -> History:
    return History(last_manual=replicas, manual_target=replicas if replicas > applied else 0)


def start_afresh(reservation: CelldStorageReservation | None) -> tuple[Patch, ...]:
    """Drop the history, or a policy would take a count below `spec.replicas` for its own choice."""
    if reservation is None or reservation.metadata.annotations.current_operation is None:
        return ()
    return (writes.patch(reservation, {"metadata": {"annotations": {names.CURRENT_OPERATION: None}}}),)
