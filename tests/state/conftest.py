import pytest

from state.connection import connect
from tests.support.desk import Desk
from tests.support.fake_redis import FakeRedis


@pytest.fixture(params=["fakeredis", "redis"])
def redis(request):
    if request.param == "fakeredis":
        client = FakeRedis()
    else:
        client = connect(request.getfixturevalue("redis_url"), "berth")
    with client:
        yield client


@pytest.fixture
def desk(redis):
    """A ledger with its gate open."""
    return Desk(redis).open_gate()
