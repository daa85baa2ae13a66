import pytest

from benchmarks.releases import exported
from tests.ask.conftest import ask, live  # noqa: F401
from tests.upgrade.release import COMMIT


@pytest.fixture(scope="session")
def last_release():
    """The folder with its files."""
    try:
        return exported(COMMIT)
    except LookupError:
        pytest.skip(f"this checkout lacks the commit {COMMIT}: run `git fetch --unshallow`")
