import pytest
from hypothesis import HealthCheck, settings

from tests.support.collector import collect_seldom

pytest.register_assert_rewrite("tests.scenarios.invariants")

# The same examples on every run, and no judgement by the clock. `--hypothesis-profile=long` explores.
settings.register_profile(
    "fixed", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("fixed"), derandomize=False, max_examples=5000)
settings.load_profile("fixed")


def pytest_addoption(parser):
    parser.addoption("--rewrite", action="store_true", help="write each scenario's output into its file")


def pytest_collection_finish():
    collect_seldom()
