from pathlib import Path

import pytest

from tests.lab.lab import start_lab


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.lab)


@pytest.fixture(scope="session")
def lab():
    """One control plane for each pytest process. If it cannot start, its tests fail."""
    with start_lab() as started:
        yield started


@pytest.fixture(autouse=True)
def _reset_lab(request):
    if "lab" in request.fixturenames:
        request.getfixturevalue("lab").reset()
