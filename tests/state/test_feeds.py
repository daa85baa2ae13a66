"""Which batches a watcher applies itself, and which it leaves to the ingest lane."""

from functools import partial

import pytest

from berth.model.kinds import NODES
from berth.placement.snapshot import Snapshot
from berth_cli.sandbox.objects import node
from state.changes import catch_up
from state.feeds import Feed, change_of
from state.ingest import apply_next
from tests.support.desk import stored


@pytest.mark.parametrize(
    ("ahead", "padding", "version", "is_applied"),
    [(0, 0, "7", True), (1, 0, "7", False), (0, 200_000, "7", False), (0, 0, None, False)],
    ids=["a small batch", "behind another", "a large one", "a page of a list"],
)
def test_a_batch_is_either_applied_at_once_or_rung_for(desk, ahead, padding, version, is_applied):
    desk.open_gate()
    desk.bells.clear()
    desk.send(NODES, *[node("earlier")] * ahead)
    feed = Feed(desk.store, NODES, 1, ingest=partial(apply_next, desk.store, desk.settings))
    feed.append([change_of(NODES, stored(node("n", labels={"padding": "x" * padding})))], version)
    assert ("n" in catch_up(desk.store, Snapshot()).objects(NODES)) == is_applied
    assert ("ingest:nodes" in desk.bells) != is_applied
