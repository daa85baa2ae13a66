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
        advice = f"These tests need the last release, commit {COMMIT}: run `git fetch --unshallow`."
        raise pytest.fail.Exception(advice, pytrace=False) from None
