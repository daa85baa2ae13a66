from functools import partial

import pytest

from state.connection import connect
from tests.requests.office import Office


@pytest.fixture
def office(redis_url):
    """`office(*manifests, **settings)` gives an `Office` on a real Redis."""
    with connect(redis_url, "berth") as redis:
        yield partial(Office, redis)
