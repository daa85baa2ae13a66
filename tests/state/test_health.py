"""What `berth status` and the cluster page say that Berth waits for."""

import pytest

from state.health import read_health
from state.presence import Process
from state.store import Store


@pytest.mark.parametrize(
    ("role", "awaited"), [("watcher", "the Lease"), ("worker", "a replica: none is running")]
)
def test_a_new_epoch_lacks_a_replica_only_if_no_watcher_runs(redis, role, awaited):
    store = Store(redis, "berth", lambda bell: None)
    redis.zadd("berth:processes", {Process(role=role, replica="one").encode(): store.now() + 600})
    assert read_health(store).problems[0] == f"waiting for {awaited}"
