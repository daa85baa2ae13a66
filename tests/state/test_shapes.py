"""The ledger stores a shape once for all the holds that have it, and a snapshot always finds it."""

import pytest

from berth.model import shape as shapes
from berth.model.kinds import NODES, POD_TEMPLATES, PODS, REQUESTS
from berth.model.requests.booking import PodSet, Slot
from berth.placement.snapshot import Snapshot
from berth_cli.sandbox.objects import node, pod, pod_template, request
from state import changes
from state.bookings import Change, book
from state.changes import catch_up

MARK = "only-in-the-shape"


def member(number, app=MARK, **options):
    return pod(f"p{number}", labels={"app": app, "index": str(number)}, **options)


def copies(desk):
    """How often the holds, their shapes and the log have the text."""
    redis, key = desk.store.redis, desk.store.key
    stored = redis.hvals(key("holds")), redis.hvals(key("shapes")), redis.xrange(key("log"))
    return tuple(str(each).count(MARK) for each in stored)


def as_another_process(monkeypatch):
    monkeypatch.setattr(shapes, "_in_use", type(shapes._in_use)())
    shapes._parse_recent.cache_clear()


@pytest.fixture(autouse=True)
def _own_shapes():
    yield
    shapes._parse_recent.cache_clear()


def labels(snapshot):
    return {uid: hold.pod.shape.labels for uid, hold in snapshot.holds.items()}


def test_bound_and_committed_pods_share_a_shape_until_the_last_goes(desk):
    desk.see(NODES, node("a"))
    desk.see(PODS, member(0), member(1), member(2, node="a"))
    assert desk.commit(desk.take(), {"p0": "a", "p1": "a"}) == {"p0", "p1"}
    desk.lose(PODS, "p2", "p0")
    assert copies(desk) == (0, 1, 1)
    desk.see(PODS, member(1, "relabelled", node="a"))
    assert copies(desk) == (0, 0, 1)
    assert labels(desk.snapshot()) == {"p1": {"app": "relabelled", "index": "1"}}


def test_the_slots_of_a_set_share_its_shape(desk):
    desk.see(NODES, node("a"))
    desk.see(POD_TEMPLATES, pod_template("small"))
    desk.see(REQUESTS, request("asked", {"small": 50}))
    snapshot = desk.snapshot()
    shape = shapes.shape_of({"namespace": "default", "labels": {"app": MARK}, "requests": {"pods": 1}})
    slots = [Slot(str(number), 0, "a") for number in range(50)]
    change = Change(snapshot.objects(REQUESTS)["asked"], 0, (PodSet(shape, 50),), slots)
    assert book(desk.store, "test", snapshot.position, [change]) == {"asked"}
    assert copies(desk) == (0, 1, 1)
    assert [hold.pod.shape.key for hold in desk.snapshot().holds.values()] == [shape.key] * 50


@pytest.mark.parametrize("leaving", [(), ("p0",), ("p0", "p1")])
def test_a_snapshot_that_loads_while_pods_come_and_go_ends_exact(desk, monkeypatch, leaving):
    desk.see(NODES, node("a"))
    desk.see(PODS, member(9, "other", node="a"))
    desk.see(PODS, member(0, node="a"))
    desk.store.redis.xtrim(desk.store.key("log"), maxlen=1, approximate=False)
    pages = changes.pages

    def interrupted(store, name):
        if name == "lists":  # the load has its position, which is past the entry with the shape
            desk.see(PODS, member(1, node="a"))
            desk.lose(PODS, *leaving)
            as_another_process(monkeypatch)
        return pages(store, name)

    monkeypatch.setattr(changes, "pages", interrupted)
    snapshot = catch_up(desk.store, Snapshot())
    staying = {f"p{n}": {"app": MARK, "index": str(n)} for n in (0, 1) if f"p{n}" not in leaving}
    assert labels(snapshot) == staying | {"p9": {"app": "other", "index": "9"}}
    assert not desk.store.redis.exists(desk.store.key("unreadable"))


def test_a_snapshot_that_lags_finds_a_shape_in_the_log_after_the_ledger_has_dropped_it(desk, monkeypatch):
    snapshot, seen = desk.snapshot(), []
    desk.see(PODS, member(0, node="a"), member(1, node="a"))
    desk.lose(PODS, "p0", "p1")
    as_another_process(monkeypatch)
    put_hold = snapshot.put_hold
    monkeypatch.setattr(
        snapshot, "put_hold", lambda hold: seen.append(hold.pod.shape.labels) or put_hold(hold)
    )
    assert not desk.snapshot().holds
    assert seen == [{"app": MARK, "index": "0"}, {"app": MARK, "index": "1"}]
