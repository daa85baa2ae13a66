"""A large or slow request holds up nobody, and is planned once."""

import threading
from collections import Counter
from itertools import count

import pytest

from berth.placement.time_limit import check_time, time_limit
from berth.policy.requests import terms
from berth.policy.requests.planning import Planner
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, namespace, node, pod, pod_template, request
from state import ledger
from tasks.requests import reserving
from tests.requests.helpers import KIND, answer, ask, conditions
from tests.support.constraints import skew, spread
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

SPREAD = {"labels": {"app": "x"}} | spread(skew("x"))


@pytest.fixture
def small_is_large(monkeypatch):
    for module in (terms, reserving):
        monkeypatch.setattr(module, "MOST_QUICK_PODS", 20)


def after_each_plan(monkeypatch, act):
    """Gives the list of the decisions made in full."""
    plan, decisions = Planner.plan, []

    def spy(*arguments):
        decisions.append(decision := plan(*arguments))
        act(decision)
        return decision

    monkeypatch.setattr(Planner, "plan", spy)
    return decisions


@pytest.mark.parametrize("template", [{}, SPREAD], ids=["plain", "zone spread"])
@pytest.mark.parametrize("pods", [18, 60], ids=["quick", "large"])
@pytest.mark.usefixtures("small_is_large")
def test_a_plan_that_others_keep_overtaking_is_made_once(office, monkeypatch, template, pods):
    made = office(*(node(f"n{n}", 6, zone="abc"[n % 3]) for n in range(15)), bin_packing="cpu=1")
    made.ask("train", pods, template=template)
    numbers, take_turn = count(), ledger.take_turn

    def overtake():
        """A stranger's pod lands on a node that the plan has filled."""
        made.api.put(pod(f"p{next(numbers)}", 1, node=plans[0].draft.slots[0].node))
        made.deliver()

    plans = after_each_plan(monkeypatch, lambda decision: decision.draft and overtake())
    monkeypatch.setattr(ledger, "take_turn", lambda *arguments: (overtake(), take_turn(*arguments)))
    made.run()

    assert (sum(bool(each.draft) for each in plans), next(numbers)) == (1, 2)
    assert (made.state("train"), made.slots().total()) == (["CapacityIsFound"], pods)
    assert max(made.cpu(f"n{n}") for n in range(15)) == 6
    if template:
        assert set(Counter(int(name[1:]) % 3 for name in made.slots().elements()).values()) == {pods // 3}


def test_a_plan_that_is_too_long_for_the_turn_is_made_outside_it(office, monkeypatch):
    made = office(*(node(f"n{n}", zone="ab"[n % 2]) for n in range(4)))
    made.ask("train", 4, template=SPREAD)
    store, take_turn, in_turn = made.desk.store, ledger.take_turn, []
    peers = [pod(f"peer{n}", node="n0", labels={"app": "x"}) for n in range(2)]

    def peer_lands():
        if peers:
            made.api.put(peers.pop())
            made.deliver()

    def planned(decision):
        if not decision.draft:
            return
        in_turn.append(bool(store.redis.exists(store.key("turn"))))
        if len(in_turn) == 1:
            peer_lands()

    after_each_plan(monkeypatch, planned)
    monkeypatch.setattr(ledger, "take_turn", lambda *arguments: (peer_lands(), take_turn(*arguments)))
    monkeypatch.setattr(reserving, "_TURN_CPU_SECONDS", 0)
    made.run()
    assert (peers, set(in_turn)) == ([], {False})
    assert Counter(int(name[1:]) % 2 for name in made.slots().elements()) == {0: 1, 1: 3}


def test_an_atomic_request_that_loses_a_commit_makes_no_api_call_with_the_turn_or_in_a_what_if(
    office, monkeypatch
):
    made = office(node("a"), provider="placeholders")
    made.ask("train", 6, request_class=ATOMIC_SCALE_UP)
    store, carry_out, take_turn = made.desk.store, made.api._carry_out, ledger.take_turn
    calls, turns, strangers = [], [], [pod("stranger", 1, node="a")]

    def record(call):
        has_turn = bool(store.redis.exists(store.key("turn")))
        calls.append((call.path, has_turn or made.runtime.snapshot._undo is not None))
        return carry_out(call)

    def overtake(decision):
        if decision.draft and strangers:
            made.api.put(strangers.pop())
            made.deliver()

    after_each_plan(monkeypatch, overtake)
    monkeypatch.setattr(made.api, "_carry_out", record)
    monkeypatch.setattr(ledger, "take_turn", lambda *arguments: turns.append(take_turn(*arguments)))
    made.run()
    assert turns
    assert any(path.endswith("/daemonsets") for path, _ in calls)
    assert not [path for path, is_forbidden in calls if is_forbidden]
    assert (made.recorded("train"), made.cpu("a")) == ({"a": 3, "": 3}, 4)
    assert "Waiting until" in made.request("train").condition("Provisioned").message


def test_a_request_that_outlasts_the_long_limit_is_told_so(office, monkeypatch):
    def overrun(decision):
        with time_limit(-1):
            check_time()

    made = office(node("a"))
    made.ask("patient", 1)
    made.ask("once", 1, parameters={"noRetry": "true"})
    after_each_plan(monkeypatch, overrun)
    made.run()
    assert "gave up planning it after 60 s" in made.request("patient").condition("Provisioned").message
    assert (made.state("once"), made.slots()) == (["CapacityIsNotFound"], {})


@pytest.mark.usefixtures("small_is_large")
def test_pods_bind_and_requests_are_booked_while_a_large_request_is_planned(cluster, berth, monkeypatch):
    cluster.create_all(node(f"n{n}", 16, zone="abc"[n % 3]) for n in range(6))
    is_planned, may_go_on = threading.Event(), threading.Event()

    def linger(decision):
        if decision.draft and len(decision.draft.slots) == 60:
            is_planned.set()
            may_go_on.wait(60)

    plans = after_each_plan(monkeypatch, linger)
    berth.start(lease_duration=2, write_timeout=1)
    try:
        ask(cluster, "large", 60, template=SPREAD)
        eventually(is_planned.is_set)
        store = berth.host.store()
        ((_, first_lease),) = store.redis.zrange(store.key("queue:requests:taken"), 0, -1, withscores=True)
        cluster.create(pod("small"))
        ask(cluster, "little", 1)
        eventually(lambda: cluster.node_of("small"))
        answer(cluster, "little")
        eventually(lambda: store.now() * 1000 > first_lease + 500)
        assert conditions(cluster, "large") == {"Accepted": "True"}
    finally:
        may_go_on.set()
    answer(cluster, "large")
    assert [len(each.draft.slots) for each in plans if each.draft].count(60) == 1


def test_a_slow_webhook_on_one_requests_status_delays_no_other(sandbox, cluster, berth):
    cluster.create_all([node("a"), namespace("noisy"), pod_template("t", 1, namespace="noisy")])
    berth.start()
    with Webhook(sandbox, "noisy", "provisioningrequests/status", only="slow") as hook:
        cluster.create(request("slow", {"t": 1}, namespace="noisy"))
        eventually(lambda: hook.held)
        cluster.create(request("neighbour", {"t": 1}, namespace="noisy"))
        ask(cluster, "other", 1)
        answer(cluster, "other")
        eventually(
            lambda: cluster.condition(KIND, "neighbour", "Provisioned", "noisy").get("status") == "True"
        )
        assert hook.held
        assert not cluster.condition(KIND, "slow", "Accepted", "noisy")
    eventually(lambda: cluster.condition(KIND, "slow", "Provisioned", "noisy").get("status") == "True")
