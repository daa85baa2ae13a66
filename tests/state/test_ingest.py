import sys

import pytest

from berth.model.hold import HoldState
from berth.model.kinds import KINDS, NODES, PODS, VMS
from berth.placement.snapshot import Snapshot
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from state import feeds, ingest
from state.changes import catch_up
from state.feeds import Change, Deposed, Feed
from state.status import read_status
from tests.support.desk import Desk, ids, stored

GI = 2**30


def test_nothing_is_taken_until_every_kinds_first_list_is_applied(redis):
    desk = Desk(redis)
    for kind in set(KINDS.values()) - {NODES}:
        desk.list(kind)
    desk.see(PODS, pod("p"))
    desk.feeds[NODES].begin_list()
    desk.feeds[NODES].append([], "1", ends_list=True)
    assert ids(desk.take()) == []

    desk.ingest(NODES)
    assert ids(desk.take()) == ["p"]


def test_a_list_sweeps_what_it_did_not_bring(desk):
    desk.see(PODS, pod("kept", 1, node="a"), pod("missed", 2, node="a"), pod("pending"))
    desk.list(PODS, pod("kept", 1, node="a"))
    assert desk.used("a") == {"cpu": 1000, "pods": 1}
    assert ids(desk.take()) == []


def test_a_pod_recreated_under_its_name_during_a_cut_watch_is_a_delete_and_an_add(desk):
    desk.see(PODS, stored(pod("p", 1, node="a"), "old"))
    desk.list(PODS, stored(pod("p", 2, node="b"), "new"))
    assert (desk.used("a"), desk.used("b")) == ({}, {"cpu": 2000, "pods": 1})


def test_a_hold_may_come_before_its_node_and_outlive_it(desk):
    desk.see(PODS, pod("p", 1, node="a"))
    for _ in range(2):
        desk.see(NODES, node("a", cpu=4))
        nodes = desk.snapshot().nodes
        assert nodes.free("cpu")[nodes.row_of["a"]] == 3000
        desk.lose(NODES, "a")


def test_an_event_that_shows_a_pod_unbound_never_releases_its_hold(desk):
    desk.see(NODES, node("a"))
    desk.see(PODS, pod("p", 1))
    desk.commit(desk.take(), {"p": "a"})
    desk.see(PODS, pod("p", 1, labels={"touched": "yes"}))
    assert desk.snapshot().holds["p"].state is HoldState.BINDING
    assert desk.used("a")["cpu"] == 1000


def test_the_hold_follows_a_pod_that_another_binder_put_elsewhere(desk):
    desk.see(NODES, node("a"))
    desk.see(PODS, pod("p", 1))
    desk.commit(desk.take(), {"p": "a"})
    desk.see(PODS, pod("p", 1, node="b"))
    assert (desk.used("a"), desk.used("b")["cpu"]) == ({}, 1000)


def test_byte_counts_past_fourteen_digits_stay_exact(desk):
    desk.see(PODS, pod("p", None, 123_456_789_012_345, node="a"))
    assert desk.used("a")["memory"] == desk.snapshot().holds["p"].amounts["memory"] == 123_456_789_012_345


def test_a_runner_is_charged_by_its_vm_and_by_its_own_annotation_while_the_vm_is_missing(desk):
    desk.see(PODS, runner_pod(vm("db", cpu=1, slots=2), node="a", cpu="1500m"))
    by_annotation = {"cpu": 1500, "memory": 2 * GI, "pods": 1}
    assert desk.used("a") == by_annotation
    desk.see(VMS, stored(vm("db", cpu=3, slots=1), "uid-db"))
    assert desk.used("a") == {"cpu": 3000, "memory": GI, "pods": 1}
    desk.lose(VMS, "default/db")
    assert desk.used("a") == by_annotation


def test_an_unreadable_object_is_reported_and_still_charged_and_stops_no_other(desk):
    desk.see(NODES, node("a", cpu=4))
    desk.see(NODES, node("a", cpu="lots"), node("b"))
    desk.see(PODS, pod("odd", 1, node="a", topologySpreadConstraints=[{"maxSkew": "wide"}]))
    assert desk.snapshot().objects(NODES)["a"].allocatable["cpu"] == 4000
    assert "b" in desk.snapshot().objects(NODES)
    assert desk.used("a")["cpu"] == 1000
    assert read_status(desk.store).unreadable == 2

    desk.see(NODES, node("a"))
    desk.lose(PODS, "odd")
    assert read_status(desk.store).unreadable == 0


def test_a_watcher_whose_lease_went_to_another_appends_nothing(desk):
    assert feeds.lead(desk.store, "second", lease=600) == {}
    feeds.lead(desk.store, "first", lease=0)
    term = feeds.lead(desk.store, "second", lease=600)["nodes"].term
    with pytest.raises(Deposed):
        desk.feeds[NODES].append([Change("a")], "2")
    assert Feed(desk.store, NODES, term).version == "1"


def test_a_successor_lists_again_if_a_list_was_cut_short(desk):
    desk.feeds[NODES].begin_list()
    assert Feed(desk.store, NODES, term=2).version is None


def test_a_watcher_that_outruns_ingest_waits_and_drops_nothing(desk, monkeypatch):
    lags = []

    def instead_of_sleeping(_):
        lags.append(read_status(desk.store).feeds["nodes"].lag)
        desk.ingest(NODES)

    monkeypatch.setattr(desk.feeds[NODES].stopping, "wait", instead_of_sleeping)
    for index in range(feeds.LONGEST_LAG + 1):
        desk.send(NODES, node(f"n{index}"))
    desk.ingest(NODES)
    assert lags == [feeds.LONGEST_LAG]
    assert len(desk.snapshot().objects(NODES)) == feeds.LONGEST_LAG + 1


def test_a_watcher_that_is_stopping_does_not_wait_for_ingest(desk):
    for index in range(feeds.LONGEST_LAG):
        desk.send(NODES, node(f"n{index}"))
    desk.feeds[NODES].stopping.set()
    with pytest.raises(Deposed):
        desk.send(NODES, node("one more"))


def test_a_snapshot_that_fell_off_the_log_reloads(desk):
    desk.see(PODS, pod("gone", node="a"))
    behind = catch_up(desk.store, Snapshot())
    desk.lose(PODS, "gone")
    desk.see(NODES, node("a"))
    desk.see(PODS, pod("here", node="a"))
    desk.store.redis.xtrim(desk.store.key("log"), maxlen=1, approximate=False)

    reloaded = catch_up(desk.store, behind)
    assert (list(reloaded.holds), list(reloaded.objects(NODES))) == (["here"], ["a"])
    assert reloaded.position == read_status(desk.store).position


def test_a_large_entry_is_left_to_the_worker_that_began_it_until_that_one_falls_silent(desk, monkeypatch):
    desk.send(PODS, *(pod(f"p{number}") for number in range(100)))
    with monkeypatch.context() as dying:
        dying.setattr(ingest, "_CLAIM_MS", 600_000)
        dying.setattr(desk.store, "run", lambda *_, **__: sys.exit())
        with pytest.raises(SystemExit):
            desk.ingest(PODS)
    desk.ingest(PODS)
    assert ids(desk.take()) == []

    (claim,) = desk.store.redis.keys(desk.store.key("ingesting:*"))
    assert desk.store.redis.ttl(claim) > 0
    desk.store.redis.delete(claim)
    desk.ingest(PODS)
    assert len(desk.take().items) == 100
