import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from berth.model.cures import RELEASED
from berth.model.kinds import NODES, PODS
from berth.model.pod import Pod
from berth_cli.sandbox.objects import node, pod
from state import queue
from state.queue import EVENT_QUEUE, POD_QUEUE, Backoff, Offer, Outcome, Park
from state.status import read_status
from tests.support.desk import Desk, ids, stored
from tests.support.waiting import eventually


def parked(uid, position, cure=NODES.name, group=None):
    return Outcome(uid, park=Park(group or uid, frozenset({cure}), position, "why"))


def park_all(desk, cure, group):
    batch, position = desk.take(limit=2000), desk.snapshot().position
    desk.settle(batch, *(parked(uid, position, cure, group) for uid in ids(batch)))


def test_pods_are_taken_by_priority_then_arrival(desk):
    desk.see(PODS, pod("z"), pod("low", priority=-5), pod("a"), pod("top", priority=2_000_001_000))
    assert ids(desk.take()) == ["top", "z", "a", "low"]


def test_only_our_pods_are_queued(desk):
    desk.see(PODS, pod("theirs", scheduler="default-scheduler"), pod("ours"))
    assert ids(desk.take()) == ["ours"]


def test_a_helpful_event_during_the_attempt_requeues_the_pod_at_once(desk):
    desk.see(PODS, pod("A"), pod("B"))
    a = desk.take(1)
    desk.see(NODES, node("relabelled"))
    b, position = desk.take(1), desk.snapshot().position
    desk.settle(a, Outcome("A"))
    desk.see(NODES, node("helpful"))
    desk.settle(b, parked("B", position))
    assert ids(desk.take()) == ["B"]


STEPS = ["take A", "end A", "take B", "end B", "helpful", "helpful", "useless"]


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(order=st.permutations(STEPS))
def test_in_any_order_a_refused_pod_is_looked_at_again_if_and_only_if_a_cure_followed_its_take(redis, order):
    redis.flushall()
    desk = Desk(redis).open_gate()
    desk.see(PODS, pod("A"), pod("B"))
    attempts, helped = {}, set()
    spare = desk.take(1), desk.take(1)
    for index, step in enumerate(order):
        if step == "helpful":
            desk.see(NODES, node(f"n{index}"))
            helped |= attempts.keys()
        elif step == "useless":
            desk.see(PODS, pod("stranger", node="elsewhere"))
        elif (uid := step[-1]) not in attempts:  # of a pod's two steps, the first is its take
            attempts[uid] = desk.snapshot().position
        else:
            desk.settle(spare["AB".index(uid)], parked(uid, attempts[uid]))

    due = {group.first.id for group in desk.take(review=True, limit=1, lease=0).to_review}
    desk.tick()
    assert due | set(ids(desk.take())) == helped


def test_a_pod_that_races_a_cure_twice_running_has_its_group_reviewed_instead_of_spinning(desk):
    desk.see(PODS, pod("p"))
    for index in range(2):
        batch, position = desk.take(), desk.snapshot().position
        desk.see(NODES, node(f"n{index}"))
        desk.settle(batch, parked("p", position))
    assert ids(desk.take()) == []
    assert [group.name for group in desk.take(review=True).to_review] == ["p"]


def test_a_review_wakes_only_as_many_of_a_group_as_it_asks_for(desk):
    desk.see(PODS, pod("filler", node="a"), pod("p"), pod("q"), pod("r"))
    park_all(desk, RELEASED, "alike")
    desk.lose(PODS, "filler")
    assert [group.first.id for group in desk.take(review=True).to_review] == ["p"]

    queue.review(desk.store, POD_QUEUE, {"alike": 2})
    assert ids(desk.take()) == ["p", "q"]
    assert [group.first.id for group in desk.take(review=True).to_review] == ["r"]


@pytest.mark.parametrize("cured_meanwhile", [False, True])
def test_a_reviewed_group_rests_unless_a_cure_came_during_the_review(desk, cured_meanwhile):
    desk.see(PODS, pod("p"))
    park_all(desk, NODES.name, "alike")
    desk.see(NODES, node("small"))
    desk.take(review=True)
    finding = parked("p", desk.snapshot().position).park
    if cured_meanwhile:
        desk.see(NODES, node("large"))
    queue.review(desk.store, POD_QUEUE, {"alike": finding})
    assert bool(desk.take(review=True).to_review) == cured_meanwhile


def test_a_parked_pod_is_woken_by_a_change_to_its_shape_and_not_by_its_own_refusal(desk):
    desk.see(PODS, pod("p"))
    park_all(desk, NODES.name, "alike")
    refused = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no"}]}
    desk.see(PODS, pod("p") | {"status": refused})
    assert ids(desk.take()) == []
    desk.see(PODS, pod("p", tolerations=[{"operator": "Exists"}]))
    assert ids(desk.take()) == ["p"]


def test_a_pod_changed_during_its_attempt_keeps_one_entry_and_is_tried_again(desk):
    desk.see(PODS, pod("p"))
    batch = desk.take()
    desk.see(PODS, pod("p", labels={"a": "1"}), pod("p", labels={"a": "2"}))
    assert ids(desk.take()) == []
    desk.settle(batch, parked("p", desk.snapshot().position))
    assert ids(desk.take()) == ["p"]


def test_nothing_remains_of_a_pod_replaced_under_its_name_during_a_failing_attempt(desk):
    keys = set(desk.store.redis.keys("*queue:pods*"))
    desk.see(PODS, stored(pod("p"), "old"))
    batch = desk.take()
    desk.lose(PODS, "old")
    desk.see(PODS, stored(pod("p"), "new"))
    desk.settle(batch, parked("old", 0)._replace(backoff=Backoff(1, 1)))

    successor = desk.take()
    assert ids(successor) == ["new"]
    desk.settle(successor, Outcome("new"))
    assert set(desk.store.redis.keys("*queue:pods*")) == keys


def test_delays_double_up_to_the_longest_and_an_early_miss_leaves_the_delay_running(desk):
    def taken():
        desk.tick()
        return (batch := desk.take()).items and batch

    desk.see(PODS, pod("p"))
    backoff = Outcome("p", backoff=Backoff(0.001, 0.002))
    for misses in range(3):
        batch = eventually(taken)
        assert batch.items[0].misses == misses
        desk.settle(batch, backoff)

    ends = []
    for _ in range(2):
        batch = eventually(taken)
        desk.settle(batch, Outcome("p", backoff=Backoff(100, 1000)))
        queue.offer(desk.store, POD_QUEUE, woken=["p"])
        ends.append(batch.now)
    [item] = taken().items
    assert item.misses == 4
    assert ends[0] + 800 <= item.backoff_ends + 0.001 <= ends[1] + 800.002


def test_the_sweep_retries_parked_pods_and_counts_each_that_it_rescues(desk):
    desk.see(NODES, node("a"))
    desk.see(PODS, pod("p"))
    park_all(desk, "a cure that never comes", "alike")

    def swept():
        desk.tick(sweep_interval=0.001)
        return (batch := desk.take()).items and batch

    desk.commit(eventually(swept), {"p": "a"})
    assert read_status(desk.store).counts["sweep_rescues"] == 1


def test_a_sweep_wakes_some_pods_at_each_tick_and_passes_over_those_that_left(desk):
    names = [f"p{number}" for number in range(1200)]
    desk.see(PODS, *map(pod, names))
    park_all(desk, "a cure that never comes", "alike")

    def woken_by_a_tick():
        desk.tick(sweep_interval=0.001)
        batch = desk.take(limit=2000)
        desk.settle(batch, *map(Outcome, ids(batch)))  # or the next take would stop where this batch begins
        return ids(batch)

    first = eventually(woken_by_a_tick)
    assert 0 < len(first) < 700
    gone = min(set(names) - set(first))
    desk.lose(PODS, gone)
    later = [name for _ in range(3) for name in woken_by_a_tick()]
    assert sorted([*first, *later, gone]) == sorted(names)


def test_rings_coalesce_until_a_task_answers(desk):
    desk.take()
    desk.bells.clear()
    desk.store.redis.hset(desk.store.key("bells"), "pods", 10**14)  # ringing, and not yet overdue
    desk.see(PODS, pod("p"))
    assert "pods" not in desk.bells
    desk.take()
    desk.see(PODS, pod("q"))
    assert desk.bells.count("pods") == 1


def test_the_ticker_rings_again_for_a_lost_message(desk):
    desk.see(PODS, pod("p"))
    desk.send(NODES, node("a"))
    desk.bells.clear()
    desk.store.redis.hset(desk.store.key("bells"), mapping={"pods": 1, "ingest:nodes": 1})  # rung long ago
    desk.tick()
    assert sorted(desk.bells) == ["ingest:nodes", "pods"]


def test_events_give_way_to_bindings_but_only_for_a_while(desk):
    queue.offer(desk.store, EVENT_QUEUE, [Offer("event", "body")])
    desk.store.redis.set(desk.store.key("binding-now"), "")
    assert ids(queue.take(desk.store, EVENT_QUEUE, 10, 600)) == []
    impatient = EVENT_QUEUE._replace(deferral=0.001)
    assert eventually(lambda: ids(queue.take(desk.store, impatient, 10, 600))) == ["event"]


def test_pods_of_one_shape_store_it_once_and_it_goes_with_the_last(desk):
    labels = {f"label-{number}": "x" * 60 for number in range(20)}
    desk.see(PODS, *(pod(f"p{number}", labels=labels) for number in range(5)))
    redis, key = desk.store.redis, desk.store.key
    assert len(redis.hvals(key("queue:pods:shapes"))) == 1
    assert not any("label-" in body for body in redis.hvals(key("queue:pods:bodies")))
    desk.see(PODS, pod("p0", labels={"another": "shape"}))
    taken = [Pod.decode(item.body).shape.labels for item in desk.take().items]
    assert taken == [{"another": "shape"}, *[labels] * 4]
    desk.lose(PODS, *(f"p{number}" for number in range(5)))
    assert redis.keys(key("queue:pods:*")) == []


def test_more_groups_than_one_script_may_handle_all_become_due_by_the_ticker(desk):
    desk.see(PODS, pod("p"))
    redis, key = desk.store.redis, desk.store.key
    park_all(desk, NODES.name, "first")
    redis.sadd(key("queue:pods:awaiting:nodes"), *(f"group-{number}" for number in range(4500)))
    desk.see(NODES, node("a"))
    due = [redis.zcard(key("queue:pods:decide:to-review"))]
    for _ in range(2):
        desk.tick()
        due.append(redis.zcard(key("queue:pods:decide:to-review")))
    assert (due[0], due[-1]) == (2000, 4501)
