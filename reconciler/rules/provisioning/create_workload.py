"""Create the workload, the first time or after it was lost."""

from fleetlog.reconciler.render.blueprint import Blueprint
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.capacity.lost_history import start_afresh
from fleetlog.reconciler.rules.foreign_objects import foreign, foreign_claim
from fleetlog.reconciler.rules.provisioning.rolling_update import ROLLING_OUT
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView


def create_workload(view: FleetView, wanted: Blueprint) -> Step:
    spec = wanted.spec
    if view.any_workload:
        return foreign(view, view.any_workload, "LifecycleBlocked")
    if conflict := foreign_claim(view, spec.replicas):
        return conflict
    # C3: after the loss of a StatefulSet, later members' fresh disks must not take the kept ones' zones.
    kept = [ordinal for ordinal in range(spec.replicas) if view.keeps_disk(ordinal)]
    replicas = kept[-1] + 1 if kept else spec.replicas
    restart = start_afresh(view.reservation) if replicas < spec.replicas else ()
    return Step(
        "create",
        reason="Provisioning",
        message=ROLLING_OUT,
        actions=(*restart, writes.create(wanted.workload_of(replicas))),
        facts={"replicas": str(replicas)},
        reread=True,
        also_read=tuple(view.claim_ref(ordinal) for ordinal in range(spec.replicas) if spec.persistent),
    )
