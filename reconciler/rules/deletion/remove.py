"""The step that deletes some of a fleet's objects, or waits for them to go."""

from collections.abc import Sequence

from fleetlog.eventlog.objects import (
    Resource,
)
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView

# A re-read is good for ten seconds, so a large fleet's claims go in several decisions.
_DELETES_PER_STEP = 10


def remove(
    view: FleetView, objects: Sequence[Resource], rule: str, message: str, foreground: bool = False
) -> Step:
    present = [obj for obj in objects if not obj.metadata.deleting][:_DELETES_PER_STEP]
    facts = {"fleet deleted at": rfc3339(at)} if (at := view.fleet.metadata.deletion_timestamp) else {}
    facts["deleting" if present else "waiting for the end of"] = ", ".join(
        str(o.ref) for o in present or objects
    )
    return Step(
        "delete" if present else "wait",
        rule,
        "LifecycleProgress",
        message,
        actions=tuple(writes.delete(obj, foreground=foreground) for obj in present),
        facts=facts,
        evidence=view.cluster.positions(*objects),
    )
