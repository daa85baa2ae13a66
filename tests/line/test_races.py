"""The line, when something changes in the middle of a worker's batch."""

import pytest

from berth.model.kinds import PODS
from berth.policy.grants import Grant
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from state import permits, queue
from state.queue import POD_QUEUE
from tasks import line, schedule
from tasks.drain import Tally
from tasks.requests import cycle
from tests.line.test_order import NEVER, aged, bound, free, running
from tests.requests.office import Office
from tests.support.constraints import avoiding, near, term
from tests.support.desk import ids


def once_after(monkeypatch, module, name, happen):
    function, pending = getattr(module, name), [happen]

    def wrapped(*args):
        result = function(*args)
        if pending:
            pending.pop()()
        return result

    monkeypatch.setattr(module, name, wrapped)


def test_room_that_is_freed_after_the_offer_does_not_go_to_the_batch(redis, monkeypatch):
    office = Office(redis, node("a", 2), running("leaving", 2)).run(pod("urgent", 2, priority=9, **NEVER))
    once_after(monkeypatch, line, "offer_room", lambda: free(office, "leaving"))
    assert bound(office.run(pod("newcomer", 1))) == {"urgent"}


def test_room_that_is_freed_after_a_refusal_does_not_go_to_a_later_request_of_the_batch(redis, monkeypatch):
    office = Office(redis, node("a", 2), running("leaving", 2))
    office.ask("older", 1, 2, age=20)
    office.ask("younger", 1, 1, age=10)
    once_after(monkeypatch, cycle, "_answer", lambda: (free(office, "leaving"), office.runtime.catch_up()))
    office.run()
    assert (office.state("older"), office.state("younger")) == (["CapacityIsFound"], [])


def test_a_group_whose_first_member_has_left_hides_no_group_ahead_of_its_second(redis):
    office = Office(redis, node("a", 2), running("leaving", 2))
    office.run(aged(40, pod("gone", 2)), aged(30, pod("next", "1999m")), aged(10, pod("last", 2)))
    office.api.put(aged(20, pod("between", "1998m")))
    free(office, "gone", "leaving")
    assert bound(office.run()) == {"next"}


def test_a_release_during_a_fruitless_review_does_not_send_the_batch_back(redis, monkeypatch):
    loner = pod("staying", node="a", priority=2000, labels={"app": "loner"})
    office = Office(redis, node("a", 4), loner, running("one", 1), running("other", 1))
    office.run(pod("picky", 1, priority=9, **avoiding(term("loner")), **NEVER))
    office.api.put(pod("newcomer", 1))
    free(office, "one")
    once_after(monkeypatch, line, "finding_for", lambda: free(office, "other"))
    tally = Tally()
    schedule.attempt(office.runtime, queue.take(office.desk.store, POD_QUEUE, 1, 600), tally)
    assert tally["placed"] == 1


def test_a_batch_ends_where_that_of_another_worker_begins(redis):
    desk = Office(redis, node("a"), pod("middle", priority=5)).desk
    desk.take()
    desk.see(PODS, pod("high", priority=9), pod("low"))
    assert [ids(desk.take()), ids(desk.take())] == [["high"], ["low"]]


def test_a_preemptor_is_woken_for_a_victim_that_was_still_being_bound_at_the_release(redis):
    office = Office(redis, node("a", 4), running("leaving", 2)).run(pod("urgent", 4, priority=9))
    office.api.put(pod("low", 2))
    office.deliver()
    schedule.schedule(office.runtime)  # and its Binding is not sent yet
    free(office, "leaving")
    schedule.schedule(office.runtime)
    assert [each.pod.name for each in office.run().desk.snapshot().nominations.values()] == ["urgent"]


@pytest.mark.parametrize("gate", ["long open", "just opened"])
@pytest.mark.parametrize(("change", "may_grow"), [("placement", True), ("release", False)])
def test_growth_waits_for_freed_room_to_be_offered_but_not_for_placements(redis, change, may_grow, gate):
    office = Office(redis, node("a", 8), running("leaving", 1))
    machine = office.api.put(vm("db", 1, max_cpu=4, autoscaling=True))
    office.run(runner_pod(machine, "runner", node="a"), aged(10, pod("lonely", **near(term("absent")))))
    office.api.put(running("other", 1)) if change == "placement" else free(office, "leaving")
    office.deliver()
    store, size = office.desk.store, {"cpu": 2000, "memory": 2**30}
    if gate == "just opened":
        shut = (redis.time()[0] + 60) * 1000  # ahead, so that a slow test is no silence
        redis.hset(store.key("progress"), mapping={"decide": 1, "cured": 1, "shut": shut})
    account = permits.read_runner(store, "default/runner").account
    assert bool(permits.book(store, account, Grant(size, size, size, size), None)) == may_grow


@pytest.mark.parametrize("shut_by", ["lists", "restoring", "resuming", "rivals"])
def test_a_request_keeps_its_place_however_long_it_waited_for_the_gate(redis, shut_by):
    office = Office(redis, node("a", 2))
    office.ask("older", 1, 2, age=20)
    office.api.put(pod("newcomer", 1))
    office.rebuild()
    key = office.desk.store.key
    active = key("queue:requests:decide:active")
    redis.zadd(active, dict.fromkeys(redis.zrange(active, 0, -1), 1))  # it was listed long ago
    if shut_by != "lists":
        redis.mset({key("gate"): 1, key(shut_by): ""})
        office.desk.tick()
        redis.delete(key(shut_by))
    office.schedule()
    assert (bound(office.run()), office.state("older")) == (set(), ["CapacityIsFound"])
