"""Each recording is an incident on the real control plane. The simulator must take the same course."""

from pathlib import Path

import pytest

from fleetlog.eventlog.sources import open_source
from tests.conformance.course import course
from tests.conformance.incidents import RECORDED, simulated

RECORDINGS = Path(__file__).parents[2] / "recordings"
SEEDS = range(3)
NOT_COMPARED = {"plain-statefulset"}  # It has no fleet, and so no decisions.


def recorded(name):
    with open_source(RECORDINGS / f"{name}.jsonl.gz") as source:
        return course(source.entries())


@pytest.mark.parametrize("name", RECORDED)
def test_the_simulator_takes_the_recorded_course(name):
    real = recorded(name)
    for seed in SEEDS:
        assert course(simulated(RECORDED[name], seed)) == real, f"seed {seed}"


def test_the_comparison_tells_every_two_incidents_apart():
    assert len({tuple(recorded(name)) for name in RECORDED}) == len(RECORDED)


def test_no_recording_is_forgotten():
    names = {path.name.removesuffix(".jsonl.gz") for path in RECORDINGS.glob("*.jsonl.gz")}
    assert names == {*RECORDED, *NOT_COMPARED}
