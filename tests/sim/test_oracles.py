"""Scenarios catch most broken rules before any seed runs. This shows that the oracles would, too."""

import pytest

from fleetlog.eventlog.objects import CelldStorageReservation
from tests.sim.plan import Fault, Plan, Setup
from tests.sim.simulation import run

OUTAGE = Fault("corrupt-disk", at=60, seconds=None, member=1)
DELETION = Fault("delete-fleet", at=200, seconds=None)
LOST_WORKLOAD = Fault("delete-object", at=70, seconds=1)

# What is replaced under reconciler/rules, with what, the faults that expose it, and the promise that breaks.
BREAKS = {
    "hold runs out": (
        "healing.delay_after_hold.latest",
        lambda *_: None,
        (OUTAGE, Fault("hold", at=100, seconds=900, member=1)),
        "a whole delay follows a hold that ran out (B10)",
    ),
    "Services stay": (
        "deletion.delete_fleet.services_last",
        lambda _: None,
        (DELETION,),
        "the finalizer outlasts the Services and policies (B6)",
    ),
    "Pod outlives its workload": (
        "deletion.workload_then_disks._left_behind",
        lambda *_: None,
        (Fault("node-down", at=60, seconds=None, member=1), LOST_WORKLOAD, DELETION),
        "a disk goes only after its Pod (C5)",
    ),
    "fresh disks with kept ones": (
        "view.FleetView.keeps_disk",
        lambda *_: False,
        (Fault("pause", at=60, seconds=200), LOST_WORKLOAD, Fault("scale", at=150, seconds=1, variant=2)),
        "kept disks are reattached before fresh ones are added (C3)",
    ),
    "owner is ignored": (
        "ownership.owns",
        lambda uid, obj: obj.metadata.fleet_uid == uid,
        (Fault("give-an-owner", at=60, seconds=200), Fault("roll", at=100, seconds=1)),
        "nothing foreign is changed (C6, H10)",
    ),
}


@pytest.mark.parametrize(("target", "broken", "faults", "promise"), BREAKS.values(), ids=BREAKS)
def test_a_broken_rule_breaks_its_promise(monkeypatch, target, broken, faults, promise):
    assert run(Plan(faults)).violation is None
    monkeypatch.setattr(f"fleetlog.reconciler.rules.{target}", broken)
    assert run(Plan(faults)).violation.promise == promise


def test_a_write_to_another_fleets_reservation_is_noticed(monkeypatch):
    def others(view):
        return next(r for r in view.cluster.all(CelldStorageReservation) if r.spec["fleetUID"] != view.uid)

    plan = Plan((Fault("autoscale", at=60, seconds=400),), setup=Setup(replicas=2, zones=2, fleets=2))
    assert run(plan).violation is None
    monkeypatch.setattr("fleetlog.reconciler.rules.view.FleetView.reservation", property(others))
    monkeypatch.setattr("fleetlog.reconciler.rules.gates.reservation.reservation_conflict", lambda *_: None)
    assert run(plan).violation.promise == "nothing foreign is changed (C6, H10)"
