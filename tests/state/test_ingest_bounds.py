"""Ingest goes on whatever comes: odd text, events that raise, and more than one script should take."""

import pytest
from hypothesis import given, settings, strategies

from berth.model.cures import cure_of
from berth.model.kinds import KINDS, NODES, PODS, VMS, VOLUME_CLAIMS
from berth.model.node import Node
from berth.placement.snapshot import Snapshot, View
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from state import feeds, ingest
from state.changes import catch_up
from state.connection import connect
from state.feeds import Change, Feed, change_of
from state.ingest import apply_next
from state.permits import rest_vms
from state.queue import Backoff
from state.status import read_status
from tests.support.desk import Desk, stored
from tests.volumes.objects import claim


@pytest.fixture
def redis(redis_url):
    with connect(redis_url, "berth") as client:
        yield client


def steps(desk, kind):
    """Applies the stream, and gives the number of changes in each step."""
    return list(iter(lambda: apply_next(desk.store, desk.settings, kind), None))


def large(name, size=200_000, **options):
    return pod(name, 1, labels={"filler": name.ljust(size, "x")}, **options)


def test_any_key_reaches_a_snapshot_by_the_log_and_by_a_reload(desk):
    text = strategies.text(strategies.sampled_from('\n\r\0\x1e"\\/|:\u2028\U0001f600a'), max_size=6)

    @settings(max_examples=30)
    @given(strategies.sets(text, min_size=1))
    def check(keys):
        desk.feeds[NODES].append([Change(key, Node(name=key).encode()) for key in keys])
        desk.ingest(NODES)
        assert desk.snapshot().objects(NODES).keys() == keys
        desk.store.redis.xtrim(desk.store.key("log"), maxlen=1, approximate=False)
        assert catch_up(desk.store, Snapshot()).objects(NODES).keys() == keys
        desk.lose(NODES, *keys)
        assert not desk.snapshot().objects(NODES)

    check()


def test_half_a_surrogate_pair_is_a_problem_of_its_own_object(desk):
    odd = stored(node("odd", labels={"half": "\ud800"}))
    desk.feeds[NODES].append([change_of(NODES, odd), change_of(NODES, stored(node("plain")))])
    desk.ingest(NODES)
    assert (list(desk.snapshot().objects(NODES)), read_status(desk.store).unreadable) == (["plain"], 1)


def test_an_event_that_raises_in_its_script_is_set_aside_and_frees_no_room(desk, caplog):
    desk.see(PODS, pod("odd", 1, node="a"))
    desk.store.redis.set(desk.store.key("used:broken"), "not a hash")
    desk.see(PODS, pod("before", 1, node="b"), pod("odd", 1, node="broken"), pod("after", 1, node="b"))
    assert (desk.used("a")["cpu"], desk.used("b")["cpu"]) == (1000, 2000)
    assert desk.snapshot().holds["odd"].node == "a"
    assert read_status(desk.store).unreadable == 1
    assert "set aside an event of Pod odd: WRONGTYPE" in caplog.text

    desk.lose(PODS, "odd")
    assert (desk.used("a"), read_status(desk.store).unreadable) == ({}, 0)


def test_a_deletion_that_raises_is_tried_again_by_the_next_list(desk):
    desk.see(PODS, pod("p", 1, node="a"))
    redis, totals = desk.store.redis, desk.store.key("used:a")
    redis.rename(totals, "aside")
    redis.set(totals, "not a hash")
    desk.lose(PODS, "p")
    desk.list(PODS)
    assert (list(desk.snapshot().holds), read_status(desk.store).unreadable) == (["p"], 1)

    redis.rename("aside", totals)
    desk.list(PODS)
    assert (desk.used("a"), desk.snapshot().holds, read_status(desk.store).unreadable) == ({}, {}, 0)


def test_a_bound_pod_that_cannot_be_translated_is_charged_and_never_for_less_than_before(desk, monkeypatch):
    desk.see(PODS, pod("known", 2, node="a"))
    monkeypatch.setattr(ingest, "hold_flags", lambda *_: [][0].missing)
    desk.see(PODS, pod("known", 1, node="a"), pod("new", 1, node="b"))
    assert (desk.used("a")["cpu"], desk.used("b")["cpu"]) == (2000, 1000)
    assert (desk.snapshot().nodes.used["cpu"].sum(), read_status(desk.store).unreadable) == (3000, 2)


def test_a_snapshot_that_cannot_apply_a_change_keeps_the_last_good_state_and_goes_on(desk, monkeypatch):
    desk.see(NODES, node("a", cpu=4))
    desk.snapshot()
    desk.see(NODES, node("a", cpu=8))
    desk.see(PODS, pod("p", 1, node="a"))
    monkeypatch.setattr(Node, "decode", lambda text: 1 / 0)
    snapshot = desk.snapshot()
    assert snapshot.nodes.free("cpu")[snapshot.nodes.row_of["a"]] == 3000
    assert read_status(desk.store).unreadable == 1


def test_a_pod_that_an_index_cannot_be_built_with_keeps_only_its_room(desk):
    class Choosy(View):
        def __init__(self, snapshot):
            self.cpu = 0

        def hold_changed(self, hold, row, sign):
            self.cpu += sign * hold.amounts["cpu"] * int(hold.pod.shape.labels.get("times", 1))

    desk.see(PODS, pod("plain", 1, node="a"), pod("odd", 2, node="a", labels={"times": "many"}))
    assert desk.snapshot().view(Choosy).cpu == 3000
    assert (desk.snapshot().holds["plain"].pod.name, read_status(desk.store).unreadable) == ("plain", 1)
    desk.lose(PODS, "odd", "plain")
    assert (desk.snapshot().view(Choosy).cpu, desk.snapshot().nodes.padding["memory"].sum()) == (0, 0)


def test_a_sweep_takes_several_steps_and_the_list_ends_with_the_last(desk):
    desk.see(PODS, *(pod(f"p{number}", 1, node="a") for number in range(2000)))
    desk.feeds[PODS].begin_list()
    desk.see(PODS, pod("p7", 1, node="a"))
    desk.feeds[PODS].append([], "1", ends_list=True)
    first = apply_next(desk.store, desk.settings, PODS)
    assert desk.snapshot().lists["pods"] == 1
    taken = [first, *steps(desk, PODS)]
    assert sum(taken) == 1999
    assert max(taken) < 1000
    assert (desk.used("a"), desk.snapshot().lists["pods"]) == ({"cpu": 1000, "pods": 1}, 2)


def test_large_pods_come_a_few_at_a_time_and_go_without_being_read(desk):
    names = [f"p{number}" for number in range(60)]
    for start in range(0, len(names), 10):
        desk.send(PODS, *(large(name, node="a") for name in names[start : start + 10]))
        assert steps(desk, PODS) == [2] * 5
    desk.feeds[PODS].append([Change(name) for name in names])
    assert (steps(desk, PODS), desk.used("a")) == ([60], {})


def test_each_entry_of_a_long_batch_has_its_own_checkpoint(desk, monkeypatch):
    monkeypatch.setattr(feeds, "MOST_BYTES", 1)
    changes = [change_of(PODS, stored(large(name, 300_000, node="a"))) for name in "pq"]
    desk.feeds[PODS].stopping.set()
    with pytest.raises(feeds.Deposed):
        desk.feeds[PODS].append(changes, changes[1].version)
    assert Feed(desk.store, PODS, term=2).version == changes[0].version


def test_the_log_is_bounded_by_bytes(desk):
    for number in range(70):
        desk.feeds[NODES].append([Change("a", Node(name="a", images=str(number % 10) * 10**6).encode())])
        desk.ingest(NODES)
    assert 32 <= desk.store.redis.xlen(desk.store.key("log")) <= 40


def test_a_busy_kind_has_one_bell_ringing_until_its_stream_is_empty(desk):
    desk.bells.clear()
    desk.send(NODES, node("first"))
    for number in range(5):
        desk.send(NODES, node(f"n{number}"))
        apply_next(desk.store, desk.settings, NODES)
    assert desk.bells == ["ingest:nodes"]
    desk.ingest(NODES)
    desk.send(NODES, node("last"))
    assert desk.bells == ["ingest:nodes"] * 2


def test_a_vm_has_few_runners_however_many_pods_claim_to_be_one(desk):
    machine = stored(vm("db", cpu=2), "uid-db")
    desk.see(VMS, machine)
    desk.see(PODS, *(runner_pod(machine, f"r{number}", node="a") for number in range(50)))
    assert desk.store.redis.scard(desk.store.key("runners:default/db")) == 32
    assert desk.used("a")["cpu"] == 50 * 2000
    desk.list(PODS)
    assert (desk.used("a"), desk.store.redis.keys(desk.store.key("runners*"))) == ({}, [])


def test_one_script_asks_for_only_so_many_reviews_and_the_ticks_for_the_rest(desk):
    redis, key = desk.store.redis, desk.store.key
    claims = [claim(f"data-{number}") for number in range(12)]
    redis.sadd(key("parking-queues"), "pods")
    for number, each in enumerate(claims):
        cure = cure_of(VOLUME_CLAIMS.name, VOLUME_CLAIMS.key(each))
        redis.sadd(key(f"queue:pods:awaiting:{cure}"), *(f"{number}-{group}" for group in range(1500)))
    desk.see(VOLUME_CLAIMS, *claims)
    assert 0 < redis.zcard(key("queue:pods:decide:to-review")) < 10_000
    desk.tick()
    assert redis.zcard(key("queue:pods:decide:to-review")) == 12 * 1500


def test_more_vms_can_rest_than_one_script_takes(desk):
    failures = {f"default/vm-{number}": "attempt" for number in range(2500)}
    assert rest_vms(desk.store, failures, Backoff(600, 600)).keys() == failures.keys()


def test_the_gate_opens_once_every_ordered_node_is_kept_in_however_many_steps(redis):
    desk = Desk(redis)
    desk.settings = Settings(provider="sandbox")
    born = {"creationTimestamp": "2026-01-01T00:00:00Z"}
    nodes = [node(f"n{number}") for number in range(1500)]
    desk.list(NODES, *(each | {"metadata": each["metadata"] | born} for each in nodes))
    for kind in set(KINDS.values()) - {NODES, PODS}:
        desk.list(kind)
    redis.zadd(desk.store.key("orders"), {"request": 1})
    desk.feeds[PODS].begin_list()
    desk.feeds[PODS].append([], "1", ends_list=True)
    apply_next(desk.store, desk.settings, PODS)
    assert not read_status(desk.store).gate_open

    desk.see(NODES, node("meanwhile"))
    desk.ingest(PODS)
    assert (read_status(desk.store).gate_open, len(desk.snapshot().nominations)) == (True, 1501)
