"""A few seeds. `make triggers` runs many."""

from tests.sim.triggers.trial import trial
from tests.sim.triggers.verdicts import score


def test_the_trigger_is_the_injected_fault_and_never_a_change_that_only_came_close():
    verdicts = [verdict for seed in range(20) for verdict in trial("lone", seed)]
    counts = score(verdicts)
    assert counts["wrong"] == 0, verdicts
    assert counts["right"] >= 0.9 * len(verdicts), verdicts
    assert len({verdict.kind for verdict in verdicts}) >= 5
