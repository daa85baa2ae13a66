"""Work that raises an error, or takes too long, holds up nothing but itself."""

import itertools
from types import SimpleNamespace

import pytest

from berth.model.cures import RELEASED
from berth.model.kinds import NODES, PODS
from berth.placement.snapshot import View
from berth_cli.sandbox.objects import node, pod
from state.changes import catch_up
from state.feeds import Change
from state.queue import POD_QUEUE, Outcome, Park
from state.status import read_status
from tasks import review, schedule
from tasks.drain import Tally, drain
from tasks.runtime import Runtime
from tests.support.desk import ids

NAMES = ["a", "bad", "c", "d", "e"]


@pytest.fixture
def runtime(desk):
    desk.see(PODS, *(pod(name, 1, nodeSelector={"own": name}) for name in NAMES))
    return Runtime(desk.settings, desk.store, SimpleNamespace(take_counts=dict), fence=None)


@pytest.fixture
def due(desk, runtime):
    """Each pod is parked in a group of its own, and a cure has come."""
    batch = desk.take()
    park = Park("", frozenset({NODES.name}), desk.snapshot().position, "gist")
    desk.settle(batch, *(Outcome(name, park=park._replace(group=name)) for name in NAMES))
    desk.see(NODES, node("n"))


def finishing(done, failing=""):
    def attempt(runtime, batch, tally):
        if failing in ids(batch):
            raise KeyError(failing)
        done.extend(ids(batch))
        return [Outcome(name) for name in ids(batch)]

    return attempt


def test_an_item_that_raises_backs_off_alone_and_fails_the_task(desk, runtime):
    done = []
    with pytest.raises(KeyError):
        drain(runtime, POD_QUEUE, finishing(done, failing="bad"))
    assert done == ["a", "c", "d", "e"]
    pods = read_status(desk.store).queues["pods"]
    assert (pods.active, pods.taken, pods.backing_off) == (0, 0, 1)


def test_a_group_whose_review_raises_is_woken_and_the_others_are_reviewed(runtime, due):
    def probe(runtime, item):
        if item.id == "bad":
            raise KeyError(item.id)
        return 1

    done = []
    while len(done) < len(NAMES):
        drain(runtime, POD_QUEUE, finishing(done), probe)
    assert sorted(done) == NAMES


def test_a_slow_review_stops_early_and_leaves_the_other_groups_due(desk, runtime, due, monkeypatch):
    def slow(runtime, item):
        monkeypatch.setattr(review, "time", SimpleNamespace(monotonic=lambda: 1e18, thread_time=lambda: 0))
        return Park(item.id, frozenset({RELEASED}), runtime.snapshot.position, "gist")

    drain(runtime, POD_QUEUE, finishing([]), slow)
    assert [group.name for group in desk.take(review=True).to_review] == NAMES[1:]


def test_a_batch_that_is_slow_to_decide_settles_its_first_pods_and_puts_off_the_rest(
    desk, runtime, monkeypatch
):
    clock = itertools.count(step=60)
    monkeypatch.setattr("tasks.runtime.time", SimpleNamespace(monotonic=lambda: next(clock)))
    outcomes = schedule.attempt(runtime, desk.take(), Tally())
    assert [each.id for each in outcomes if each.park] == NAMES[:1]
    assert sorted(each.id for each in outcomes if each.again) == NAMES[1:]


def test_an_index_that_raises_leaves_the_snapshot_whole(desk):
    class Brittle(View):
        def hold_changed(self, hold, row, sign):
            raise KeyError(hold.id)

    desk.see(NODES, node("n"))
    snapshot = desk.snapshot()
    snapshot.view(Brittle)
    desk.see(PODS, pod("bound", 1, nodeName="n"))
    desk.see(NODES, node("later"))
    assert catch_up(desk.store, snapshot).nodes.used["cpu"].sum() == 1000
    assert "later" in snapshot.objects(NODES)
    assert read_status(desk.store).unreadable == 1


@pytest.mark.parametrize("kind", [NODES, PODS], ids=lambda kind: kind.name)
def test_a_change_that_ingest_cannot_read_is_set_aside_and_the_stream_goes_on(desk, kind):
    desk.feeds[kind].append([Change("bad", "{}")])
    desk.see(kind, node("n") if kind is NODES else pod("p", 1, nodeName="n"))
    assert "n" in desk.snapshot().nodes.row_of
    assert read_status(desk.store).unreadable == 1


def test_a_batch_that_outlives_its_lease_is_taken_in_smaller_ones_until_it_is_settled(desk):
    desk.see(PODS, *(pod(f"p{index}") for index in range(20)))
    sizes = []
    for _ in range(4):
        sizes.append(len(desk.take(limit=16, lease=0).items))
        desk.tick()
    assert sizes == [16, 4, 1, 1]
    for batch in list(itertools.takewhile(ids, (desk.take(limit=16) for _ in range(20)))):
        desk.settle(batch, *(Outcome(name, again=True) for name in ids(batch)))
    assert len(desk.take(limit=16).items) == 16
