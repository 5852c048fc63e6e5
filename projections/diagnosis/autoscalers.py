"""Whether an autoscaler is bringing a node for a Pod (D12)."""

from collections.abc import Iterable

from fleetlog.eventlog.objects import Event
from fleetlog.projections.diagnosis.recency import newest_first
from fleetlog.projections.diagnosis.scale_up import ScaleUp, read_scale_up


def autoscaler_outlook(events: Iterable[Event]) -> ScaleUp | None:
    """The last word of cluster-autoscaler or Karpenter among a Pod's Events."""
    outlooks = (read_scale_up(event.message) for event in newest_first(events))
    return next(filter(None, outlooks), None)
