import pytest

pytest.register_assert_rewrite("tests.scenarios.invariants")


def pytest_addoption(parser):
    parser.addoption("--rewrite", action="store_true", help="write each scenario's output into its file")
