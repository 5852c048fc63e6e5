"""A fixed set of seeds. `make sim` runs many more."""

import pytest

from tests.sim.failures import explain
from tests.sim.generate import plan_for
from tests.sim.simulation import run

SEEDS = range(50)
BATCH = 25
RARE_SEEDS = (
    763,  # An attachment changes where volumes cannot be read.
    939,  # The patch that keeps a volume gets no answer.
    2067,  # A StatefulSet is deleted between a release and its re-read.
    2383,  # A survivor's volume goes just before a claim is deleted, and its watch has yet to say so.
    3165,  # The first watch after an outage lags from its start.
    4727,  # A dead node returns, and frees a volume after the wait for it is no longer excused.
    8552,  # A leader whose clock is ahead states the deadline, and its successor meets it.
    8798,  # A read shows a fleet's deletion before the watch shows that it was orphaned.
)


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_seeds(first):
    for plan in map(plan_for, range(first, first + BATCH)):
        if run(plan).violation:
            pytest.fail(explain(plan), pytrace=False)


@pytest.mark.parametrize("seed", RARE_SEEDS)
def test_what_few_seeds_reach(seed):
    assert run(plan_for(seed)).violation is None
