"""Scenarios catch most broken rules before any seed runs. This shows that the oracles would, too."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from fleetlog.eventlog.objects import CelldStorageReservation
from fleetlog.eventlog.records.verdicts import Spared
from fleetlog.projections.times import LONG_AGO
from fleetlog.reconciler.healing import handoff, keeping
from fleetlog.reconciler.rules import writes
from tests.sim.oracles import consent, disks, extras, outcomes
from tests.sim.oracles.cures import CURED, TRUE_HOLD
from tests.sim.plan import Fault, Plain, Plan, Setup
from tests.sim.simulation import run
from tests.sim.sweep.cases import undisturbed

OUTAGE = Fault("corrupt-disk", at=60, seconds=None, member=1)
DELETION = Fault("delete-fleet", at=200, seconds=None)
LOST_WORKLOAD = Fault("delete-object", at=70, seconds=1)


def from_the_outage(group, member, down_since, now):
    return down_since


def a_false_hold(*_):
    return Spared("ledger-1", "only-disk", "it has the only disk")


# What is replaced under reconciler/, with what, the faults that expose it, and the promise that breaks.
BREAKS = {
    "no notice is given": (
        "healing.judge._notice_served",
        lambda *_: LONG_AGO,
        (Fault("crash", at=50, seconds=700), OUTAGE),
        outcomes.ANNOUNCED,
    ),
    "futility is ignored": (
        "healing.judge._futile",
        lambda *_: None,
        (Fault("drain-zone", at=60, seconds=None, member=1),),
        outcomes.HELPFUL,
    ),
    "no new delay follows a repair": (
        "healing.judge._delay_begins",
        from_the_outage,
        (Fault("missing-secret", at=60, seconds=900, member=1), Fault("slow-start", 900, 600, member=1)),
        outcomes.NOT_STARTING,
    ),
    "configuration is ignored": (
        "healing.judge._configuration",
        lambda *_: None,
        (Fault("out-of-memory", at=60, seconds=None, member=1),),
        outcomes.NOT_MISCONFIGURED,
    ),
    "a corrupt disk is held for a false reason": ("healing.judge._only_disk", a_false_hold, (OUTAGE,), CURED),
    "any other disk is held for a false reason": (
        "healing.judge._configuration",
        a_false_hold,
        (Fault("missing-secret", at=60, seconds=None, member=1),),
        TRUE_HOLD,
    ),
    "a survivor in name only counts": (
        "healing.judge._doubt_about_survivors",
        lambda *_: None,
        (OUTAGE, Fault("lose-volume", at=100, member=0, variant=2)),
        "the others are real survivors",
    ),
    "hold runs out": (
        "healing.judge._delay_begins",
        from_the_outage,
        (OUTAGE, Fault("hold", at=100, seconds=900, member=1)),
        "a whole delay follows a hold that ran out",
    ),
    "Services stay": (
        "subjects.celld.deletion.services_last",
        lambda _: None,
        (DELETION,),
        "the finalizer outlasts the Services and policies",
    ),
    "Pod outlives its workload": (
        "subjects.celld.deletion._left_behind",
        lambda *_: None,
        (Fault("node-down", at=60, seconds=None, member=1), LOST_WORKLOAD, DELETION),
        "a disk goes only after its Pod",
    ),
    "fresh disks with kept ones": (
        "subjects.celld.view.FleetView.keeps_disk",
        lambda *_: False,
        (Fault("pause", at=60, seconds=200), LOST_WORKLOAD, Fault("scale", at=150, seconds=1, variant=2)),
        "kept disks are reattached before fresh ones are added",
    ),
    "owner is ignored": (
        "subjects.celld.view.owns",
        lambda uid, obj: obj.metadata.fleet_uid == uid,
        (Fault("give-an-owner", at=60, seconds=200), Fault("roll", at=100, seconds=1)),
        "nothing foreign is changed",
    ),
    "a route stays": (
        "subjects.celld.owned_objects.withdraw",
        lambda *_: None,
        (Fault("route", at=60),),
        extras.ROUTED,
    ),
    "a seed is not awaited": (
        "subjects.celld.lifecycle.seed",
        lambda _: None,
        (Fault("unseeded-preview", at=60),),
        extras.UNSEEDED,
    ),
}


@pytest.mark.parametrize(("target", "broken", "faults", "promise"), BREAKS.values(), ids=BREAKS)
def test_a_broken_rule_breaks_its_promise(monkeypatch, target, broken, faults, promise):
    assert run(Plan(faults)).violation is None
    monkeypatch.setattr(f"fleetlog.reconciler.{target}", broken)
    assert run(Plan(faults)).violation.promise == promise


def plain(*faults):
    return Plan(faults, setup=Setup(fleets=0, plain=(Plain(claims=2),)))


def but(incident, *faults):
    plan = undisturbed(incident).plan
    return replace(plan, faults=(*plan.faults, *faults))


def with_arguments(function, change):
    return lambda *arguments, **options: function(*change(*arguments), **options)


def as_if_fenced(disk):
    return replace(disk, note=replace(disk.note, claim_version=""))


def deleting_the_volume(disk, *_, release=keeping.release):
    return replace(release(disk, *_), actions=(writes.delete(disk.volume),))


def never_finishing(group, *rest, abandon=handoff.abandon):
    return abandon(None, *rest)


STRANDING = Fault("retire-zone", at=60, seconds=None, member=1)
# The delete of a claim is given up on, and lands after the command that sent it has been killed.
LATE_DELETE = (
    Fault("late-write", at=60, variant=4, when="before delete pvc"),
    Fault("interrupt", at=60, when="after delete pvc"),
)
# The same, with a whole plan in place of the faults.
DISK_BREAKS = {
    "nothing is kept": (
        "rules.settings.Settings.keep_for",
        timedelta(),
        but("stranded"),
        disks.SURVIVES,
    ),
    "a disk is released early": (
        "rules.settings.Settings.keep_for",
        timedelta(minutes=5),
        Plan((OUTAGE,)),
        disks.SURVIVES,
    ),
    "a claim is not fenced": (
        "healing.keeping.put_right",
        with_arguments(keeping.put_right, lambda disk, *rest: (as_if_fenced(disk), *rest)),
        but("heal", *LATE_DELETE),
        disks.SURVIVES,
    ),
    "a member that is down loses its way back": (
        "subjects.kept_disk.KeptDiskSubject._still_needed",
        lambda *_: None,
        Plan((Fault("member-down", at=60, seconds=None, member=1),)),
        disks.STILL_NEEDED,
    ),
    "a disk is never released": (
        "subjects.kept_disk._not_free",
        lambda _: "it is not free",
        but("stranded"),
        disks.NO_LEAK,
    ),
    "an abandoned restore is not undone": (
        "healing.keeping.put_right",
        lambda *_, patient: None,
        but("abandoned"),
        disks.NO_LEAK,
    ),
    "the volume object is deleted": (
        "healing.keeping.release",
        deleting_the_volume,
        but("heal"),
        consent.CONFINED,
    ),
    "a volume is reserved for another claim": (
        "healing.keeping.reserve",
        with_arguments(keeping.reserve, lambda *given: (*given, "data-db-0")),
        but("restore", Fault("replace-claim", at=200, member=0, when="after reserve")),
        disks.RIGHT_MEMBER,
    ),
    "an interrupted handoff is not finished": (
        "healing.handoff.abandon",
        never_finishing,
        but("heal", Fault("interrupt", at=60, when="after delete pvc")),
        disks.TOGETHER,
    ),
    "watches are taken to be in step": (
        "healing.keeping.KeptDisk.is_being_bound",
        False,
        but("restore", Fault("lag", at=200, seconds=40, variant=1, when="after delete pvc", skip=1)),
        disks.TRUE_ENDING,
    ),
    "consent is not asked for": (
        "subjects.statefulset.StatefulSetSubject._consents",
        property(lambda _: True, lambda *_: None),
        plain(Fault("change-consent", at=300, seconds=None), STRANDING),
        consent.CONSENT,
    ),
    "a cordon counts as lasting": (
        "healing.sampling.Diagnoser.why_it_may_pass",
        lambda *_: "",
        plain(Fault("drain-zone", at=60, seconds=None, member=1)),
        consent.STRANDED,
    ),
    "a stranded member is held for a false reason": (
        "healing.judge._only_disk",
        lambda _, member: Spared(member.name, "only-disk", "it has the only disk"),
        plain(STRANDING),
        CURED,
    ),
    "a command's marks are left to it for ever": (
        "rules.settings.Settings.deadline",
        lambda _, now: now + timedelta(days=1),
        but("heal", Fault("interrupt", at=60, when="after delete pod")),
        "no finalizer of ours is left over",
    ),
}


@pytest.mark.parametrize(("target", "broken", "plan", "promise"), DISK_BREAKS.values(), ids=DISK_BREAKS)
def test_a_broken_guard_of_a_disk_breaks_its_promise(monkeypatch, target, broken, plan, promise):
    assert run(plan).violation is None
    monkeypatch.setattr(f"fleetlog.reconciler.{target}", broken, raising=not target.endswith("_consents"))
    assert run(plan).violation.promise == promise


def test_a_write_to_another_fleets_reservation_is_noticed(monkeypatch):
    def others(view):
        return next(r for r in view.cluster.all(CelldStorageReservation) if r.spec["fleetUID"] != view.uid)

    plan = Plan((Fault("autoscale", at=60, seconds=400),), setup=Setup(replicas=2, zones=2, fleets=2))
    assert run(plan).violation is None
    monkeypatch.setattr("fleetlog.reconciler.subjects.celld.view.FleetView.reservation", property(others))
    monkeypatch.setattr("fleetlog.reconciler.subjects.celld.gates.reservation_conflict", lambda *_: None)
    assert run(plan).violation.promise == "nothing foreign is changed"
