"""B4: drift is repaired, or else named in the status. It never stops healing silently."""

from datetime import datetime

from fleetlog.eventlog.objects.rendered import Rendered
from fleetlog.reconciler.render.drift import Drift
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.backoff import retry_time
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView


def repair(view: FleetView, live: Rendered, drift: Drift, now: datetime, rule: str = "") -> Step:
    wait = Step("wait", message=unrepaired(live, drift) if drift.fixed else "")
    if not drift.patch:
        return wait
    write, fields = writes.patch(live, {"spec": drift.patch}), ", ".join(drift.repaired)
    # Something, such as an admission webhook, keeps undoing the repair. Healing goes on between tries.
    if view.account.acknowledged(write) and (retry := retry_time(view.account, write, now)):
        return wait.noting(f"{live.ref.kind} {live.ref.name} does not keep our value of {fields}").waking(
            retry
        )
    return Step(
        "repair",
        rule,
        actions=(write,),
        facts={"object": str(live.ref), "differs in": fields},
        evidence=view.cluster.positions(live),
    )


def unrepaired(live: Rendered, drift: Drift) -> str:
    return f"{live.ref.kind} {live.ref.name} differs in {', '.join(drift.fixed)}, which is not rewritten"
