"""The faults that matter most, one at a time, at every step. `make sweep` runs the rest, and the pairs."""

from collections import Counter

import pytest

from tests.sim.simulation import START
from tests.sim.sweep.blows import QUICK, blow, by_fault, every
from tests.sim.sweep.cases import singles, singles_by_step, undisturbed, with_each_fault, with_one_more

MARK = ["re-read", "mark pod/ledger-1", "delete pod/ledger-1", "commit pod/ledger-1"]
TAKE = ["re-read", "delete pvc/data-ledger-1"]
RELEASE = ["re-read", "release pv"]
STEPS = {
    "H1": ["re-read", "keep pv", *MARK[1:], *TAKE, "event MemberReplaced", "unmark pod/ledger-1", *RELEASE],
    "H4": ["re-read", *MARK, *TAKE, "event MemberDiskLost", "unmark pod/ledger-1"],
    "C5": [
        *("re-read", "delete sts/ledger"),
        *("re-read", "delete pvc/data-ledger-0", "delete pvc/data-ledger-1"),
        *("re-read", "delete service/ledger", "delete service/ledger-peers"),
        *("delete pdb/ledger", "delete networkpolicy/ledger"),
        *("re-read", "patch fleet/ledger"),
    ],
}


@pytest.mark.parametrize("incident", QUICK)
def test_no_single_fault_breaks_a_promise(incident):
    failures = {case.name: case.play().violation for case in singles(incident, QUICK[incident])}
    assert {name: str(failure) for name, failure in failures.items() if failure} == {}


@pytest.mark.parametrize("incident", STEPS)
def test_the_sweep_sees_every_step(incident):
    actions = [step.action.partition("/pv-")[0] for step in undisturbed(incident).play().steps]
    assert actions[: len(STEPS[incident])] == STEPS[incident]


@pytest.mark.parametrize(
    ("incident", "writes"),
    [
        ("stranded", {"keep pv": 2, "delete pvc": 2, "release pv": 2}),
        ("heal", {"keep pv": 2, "delete pvc": 2, "release pv": 2}),
        ("restore", {"keep pv": 2, "reserve pv": 2, "delete pvc": 2, "unkeep pv": 2, "release pv": 2}),
        ("abandoned", {"fence pvc": 2, "unreserve pv": 2, "unkeep pv": 2, "delete pvc": 0}),
        ("offer", {"reserve pv": 1, "create pvc": 1, "release pv": 2}),
        ("release", {"release pv": 2}),
    ],
)
def test_the_sweep_is_aimed_at_every_write_to_a_disk(incident, writes):
    cases = singles(incident, [blow("crash")])
    aimed = Counter(case.faults[-1].when.removeprefix("before ").partition("/")[0] for case in cases)
    assert {write: aimed[write] for write in writes} == writes


def test_a_fault_strikes_the_very_step_that_it_is_aimed_at():
    for taken, case in enumerate(singles("H1", [blow("crash", "after")]), 1):
        outcome = case.play()
        crashed = next(at - START for at, text in outcome.sim.story if text.startswith("* crash"))
        assert sum(step.ended <= crashed.total_seconds() for step in outcome.steps) == taken, case.name


def test_a_second_fault_is_aimed_at_the_recovery_from_the_first():
    crash = [blow("crash", "after")]
    first = singles("H1", crash)[STEPS["H1"].index("mark pod/ledger-1")]
    seconds = [case.faults[-1].when for case in with_one_more(first, crash)]
    assert seconds[:2] == ["after unmark pod/ledger-1", "after re-read"]


def test_each_fault_at_each_step_is_followed_by_every_fault():
    groups = singles_by_step("H1", by_fault())
    assert sorted(case.name for group in groups for case in group) == sorted(
        c.name for c in singles("H1", every())
    )
    seconds = [case.faults[-1] for case in with_each_fault(groups[0], by_fault(), seed=0)]
    assert {(fault.name, fault.member) for fault in seconds} == {
        (b.fault.name, b.fault.member) for b in every()
    }
    assert len({fault.when for fault in seconds}) > len(STEPS["H1"])


def test_every_variant_of_a_fault_is_swept():
    cases = singles("C5", [each for each in every() if each.fault.name == "step-clock"])
    story = [text for case in cases if "before #1 " in case.name for _, text in case.play().sim.story]
    steps = {text for text in story if text.startswith("* step-clock by")}
    assert steps == {f"* step-clock by {seconds:+} s" for seconds in (3600, -3600, 700, -700, 45, -45)}
