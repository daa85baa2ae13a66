"""A gang's minimum is placed whole or not at all, in its place in line."""

import time
from collections import Counter

import pytest

from berth.model.base import timestamp
from berth.model.hold import HoldState
from berth.model.kinds import NODES, PODS
from berth.placement.time_limit import OverTime
from berth.policy.gangs import revising
from berth_cli.sandbox.objects import HOST, node, pod, runner_pod, vm
from state import gangs
from tasks.gangs.cycle import start_gangs
from tasks.schedule import schedule
from tests.devices import objects as devices
from tests.gangs.objects import GPU, PREFERRED, REQUIRED, gang, gpu_node, gpu_pod, member
from tests.support.constraints import avoiding, term
from tests.support.desk import stored
from tests.volumes import objects as volumes


def aged(seconds, *pods):
    created = {"creationTimestamp": timestamp(time.time() - seconds)}
    return [each | {"metadata": each["metadata"] | created} for each in pods]


def racks(office, prefix=""):
    return Counter(node[0] for node in office.bound(prefix).values())


def rack_nodes(**sizes):
    """Nodes of two GPUs, whose names begin with their rack's."""
    return [gpu_node(f"{rack}{number}", 2, rack) for rack, size in sizes.items() for number in range(size)]


def test_two_jobs_that_would_deadlock_run_one_after_the_other(office):
    office = office(*(gpu_node(name, 8) for name in "abc"), batch_size=3)
    office.run(*(each for pair in zip(gang("x", 16), gang("y", 16), strict=True) for each in pair))
    assert (len(office.bound("x")), office.bound("y"), office.gpus()) == (16, {}, 16)
    assert office.told("y-3") == 'gang "y": 8 of 16 fit; 8 need nvidia.com/gpu'
    assert len(office.delete(*office.bound("x")).bound("y")) == 16


def test_an_incomplete_gang_holds_nothing_however_old(office):
    office = office(gpu_node("a", 8)).run(*aged(400, *gang("g", 8, pods=range(5))))
    assert (office.told("g-0"), office.gpus()) == ('gang "g": 5 of 8 pods exist', 0)
    assert office.run(*gang("g", 8, pods=[5])).wake_gangs().told("g-0") == 'gang "g": 6 of 8 pods exist'
    assert len(office.run(*gang("g", 8, pods=[6, 7])).bound()) == 8


def test_a_gang_that_is_complete_a_moment_later_costs_no_write_and_few_decisions(office, monkeypatch):
    monkeypatch.setattr("tasks.gangs.judging.QUIET_SECONDS", 600)
    monkeypatch.setattr(office := office(gpu_node("a", 8)), "schedule", lambda: None)
    monkeypatch.setattr(office.desk, "tick", lambda: None)
    said = []
    for each in gang("g", 8):
        assert not office.api.all(PODS) or not office.told("g-0")
        office.api.put(each)
        office.deliver()
        said.append(start_gangs(office.runtime))
    assert said == ["1 incomplete", *["nothing to do"] * 6, "1 started"]


def test_gated_members_are_awaited(office):
    gated = member("g-1", "g", 2, schedulingGates=[{"name": "example.com/wait"}])
    office = office(gpu_node("a")).run(member("g-0", "g", 2), gated)
    assert office.told("g-0") == 'gang "g": 2 of 2 pods exist; 1 has scheduling gates'
    stored = office.api.objects[PODS.name, "g-1"]
    assert len(office.run(stored | {"spec": stored["spec"] | {"schedulingGates": []}}).bound()) == 2


def test_members_may_differ_in_shape_and_have_rules_between_them(office):
    apart = {"labels": {"app": "worker"}} | avoiding(term("worker", HOST))
    pods = [member("head", "g", 3, 3), *gang("g", 3, pods=[0, 1], **apart)]
    office = office(gpu_node("a", 4)).run(*pods)
    assert office.gpus() == 0
    assert office.run(gpu_node("b", 1)).bound() in (
        {"head": "a", "g-0": x, "g-1": y} for x, y in ("ab", "ba")
    )


def test_members_get_their_volumes_and_devices_in_the_same_commit(office):
    claims = [
        each for name in "pq" for each in (volumes.claim(name), devices.claim(name, devices.wanting(1)))
    ]
    own = {"annotations": {"berth/gang": "g", "berth/gang-size": "2"}}
    pods = [devices.user(name, volumes=volumes.mounts(name), **own) for name in "pq"]
    storage = [volumes.storage_class(), *(volumes.volume(f"on-{name}", on=name) for name in "ab")]
    office = office(
        node("a"), node("b"), *storage, devices.device_class(), devices.resource_slice("a", 2), *claims, *pods
    )

    start_gangs(office.runtime)
    assert office.told("p").startswith('gang "g": 1 of 2 fit; 1 cannot be placed')
    assert office.desk.snapshot().holds == {}

    office.api.put(devices.resource_slice("b", 1))
    office.deliver()
    start_gangs(office.runtime)
    holds = office.desk.snapshot().holds.values()
    assert {(hold.node, hold.takes["volumes"][0][2], len(hold.takes)) for hold in holds} == {
        ("a", "on-a", 2),
        ("b", "on-b", 2),
    }


def test_further_members_are_placed_as_they_fit(office):
    office = office(gpu_node("a", 3)).run(*gang("g", 2, pods=range(5)))
    assert office.bound().keys() == {"g-0", "g-1", "g-2"}
    assert "Insufficient nvidia.com/gpu" in office.told("g-4")
    assert len(office.run(gpu_node("b", 1)).bound()) == 4
    assert len(office.run(gpu_node("c", 2), *gang("g", 2, pods=[5])).bound()) == 6


def test_any_members_that_fit_make_up_the_minimum(office):
    office = office(gpu_node("a", 1)).run(member("huge", "g", 2, 9), *gang("g", 2))
    assert office.bound() == {}
    assert office.run(gpu_node("b", 1)).bound().keys() == {"g-0", "g-1"}


def test_further_members_wait_together_again_once_the_minimum_is_gone(office):
    office = office(gpu_node("a", 2)).run(*gang("g", 2, pods=range(3)))
    assert office.delete("g-0", "g-1").bound() == {}
    assert office.told("g-2") == 'gang "g": 1 of 2 pods exist'


def test_a_required_topology_takes_the_tightest_domain_and_further_members_stay_in_it(office):
    office = office(*rack_nodes(a=1, b=2, c=4), gpu_node("unlabelled", 8)).run(
        *gang("g", 3, annotations=REQUIRED)
    )
    assert racks(office) == {"b": 3}
    assert racks(office.run(*gang("g", 3, pods=[3, 4], annotations=REQUIRED))) == {"b": 4}
    assert "outside the gang's domain example.com/rack=b" in office.told("g-4")


def test_a_required_label_that_no_node_has_is_named(office):
    office = office(gpu_node("a")).run(*gang("g", 2, annotations=REQUIRED))
    assert office.told("g-0") == 'gang "g": 0 of 2 fit; 2 need a node with the label example.com/rack'
    assert len(office.run(gpu_node("a", rack="r")).bound()) == 2


def test_members_of_different_shapes_share_the_domain(office):
    pods = [member("head", "g", 3, 2, REQUIRED), *gang("g", 3, pods=[0, 1], annotations=REQUIRED)]
    office = office(*rack_nodes(a=1, b=1)).run(*pods)
    assert office.bound() == {}
    assert "room in the same example.com/rack" in office.told("head")
    assert racks(office.run(*rack_nodes(c=2))) == {"c": 3}


def test_a_gang_with_more_pods_than_its_minimum_goes_where_all_of_them_fit(office):
    office = office(*rack_nodes(a=1, b=2, c=4)).run(*gang("g", 2, pods=range(4), annotations=REQUIRED))
    assert racks(office) == {"b": 4}


def test_a_preferred_topology_uses_as_few_domains_as_it_can(office):
    office = office(*rack_nodes(a=1, b=1, c=2, d=3))
    assert racks(office.run(*gang("x", 4, annotations=PREFERRED)), "x") == {"c": 4}
    assert sorted(racks(office.run(*gang("y", 8, annotations=PREFERRED)), "y").values()) == [2, 6]


@pytest.mark.parametrize("settings", [{}, {"scarce_resources": [GPU]}])
def test_further_members_fill_the_preferred_domains_before_they_use_another(office, settings):
    office = office(*rack_nodes(a=2, b=3, c=3), **settings).run(*gang("g", 2, annotations=PREFERRED))
    assert racks(office.run(*gang("g", 2, pods=[2, 3], annotations=PREFERRED))) == {"a": 4}
    office.run(*gang("g", 2, pods=range(4, 9), annotations=PREFERRED))
    assert sorted(racks(office).values()) == [4, 5]


@pytest.mark.parametrize("first", ["gang", "pod", "request"])
def test_freed_room_goes_to_the_oldest_whatever_it_is(office, first):
    office = office(gpu_node("a", 2), gpu_pod("filler", 2, node="a"))
    age = dict.fromkeys(("gang", "pod", "request"), 10) | {first: 20}
    office.ask("request", 2, template={"resources": {GPU: 1}}, age=age["request"])
    office.run(*aged(age["gang"], *gang("gang", 2)), *aged(age["pod"], gpu_pod("pod", 2))).delete("filler")
    served = {"gang": office.bound("gang"), "pod": office.bound("pod"), "request": office.state("request")}
    assert [name for name, got in served.items() if got] == [first]


def test_a_higher_priority_comes_before_an_older_gang(office):
    urgent = gang("urgent", 2, priority=5, preemptionPolicy="Never")
    office = office(gpu_node("a", 2)).run(*aged(60, *gang("old", 2)), *urgent)
    assert office.bound().keys() == {"urgent-0", "urgent-1"}


def test_a_backlog_of_alike_gangs_is_one_group_and_is_served_in_order(office):
    office = office(gpu_node("a", 4), gpu_pod("filler", 4, node="a"))
    office.run(
        *(each for age in range(6) for each in aged(age, *gang(f"g{age}", 2, labels={"job": f"j{age}x"})))
    )
    assert office.desk.store.redis.hlen(office.desk.store.key("queue:gangs:groups")) == 1
    assert office.delete("filler").bound().keys() == {"g5-0", "g5-1", "g4-0", "g4-1"}


@pytest.mark.parametrize(("age", "winner"), [(10, "small"), (310, "large")])
def test_small_pods_pass_a_large_gang_only_until_it_has_starved(office, age, winner):
    office = office(gpu_node("a", 2), *(gpu_pod(name, node="a") for name in "pq"))
    office.run(*aged(age, *gang("large", 2)), gpu_pod("small")).delete("p").delete("q")
    assert {name.partition("-")[0] for name in office.bound()} == {winner}
    assert office.desk.snapshot().nominations == {}


def test_a_spare_member_that_can_never_fit_does_not_let_its_gang_starve(office):
    office = office(gpu_node("a", 2), *(gpu_pod(name, node="a") for name in "pq"))
    office.run(*aged(320, member("huge", "g", 2, 9)), *aged(310, *gang("g", 2)), gpu_pod("small"))
    assert office.delete("p").delete("q").bound().keys() == {"g-0", "g-1"}


def test_a_starving_gang_keeps_its_room_on_its_way_to_the_search_lane(office, monkeypatch):
    office = office(gpu_node("a", 2), *(gpu_pod(name, node="a") for name in "pq"))
    office.run(*aged(310, *gang("large", 2)), gpu_pod("small")).delete("p")

    def too_slow(*_, **__):
        raise OverTime

    monkeypatch.setattr("tasks.gangs.cycle.with_search", too_slow)
    office.api.delete(PODS, "q")
    office.deliver()
    assert "moved to the search lane" in schedule(office.runtime) + start_gangs(office.runtime)
    schedule(office.runtime)
    assert office.desk.snapshot().holds == {}


def test_a_vms_runner_is_a_member_once_its_vm_has_come(office):
    machine = stored(vm("db"))
    runner = runner_pod(machine, annotations={"berth/gang": "g", "berth/gang-size": "2"})
    office = office(gpu_node("a")).run(runner, member("p", "g", 2))
    assert "1 of 2 fit; 1 cannot be placed" in office.told("p")
    office.api.put(machine)
    office.deliver()
    assert "1 started" in start_gangs(office.runtime)


def test_room_that_is_kept_for_a_starving_gang_is_freed_when_its_pods_go(office):
    office = office(gpu_node("a", 2), gpu_pod("p", node="a")).run(
        *aged(310, *gang("large", 2)), *gang("next", 1)
    )
    office.run(*gang("other", 2))
    assert office.told("other-0").endswith("freed room is kept for gang default/large")
    assert office.bound().keys() == {"p"}
    assert office.delete("large-0").bound().keys() == {"p", "next-0"}


def test_a_gang_that_consumes_a_request_waits_for_it_and_holds_its_room_once(office):
    office = office(gpu_node("a", 2))
    office.ask("r", 3, "100m", template={"resources": {GPU: 1}})
    office.run(*gang("g", 3, pods=[0, 1], consumes="r"))
    assert "waiting for ProvisioningRequest" in office.told("g-0")
    assert (office.run(gpu_node("b", 1)).bound(), office.gpus()) == ({}, 3)
    assert office.told("g-0") == 'gang "g": 2 of 3 pods exist'
    assert (len(office.run(*gang("g", 3, pods=[2], consumes="r")).bound()), office.gpus()) == (3, 3)
    assert office.request("r").ended_at


@pytest.mark.parametrize("stated", [{}, {"berth/gang-size": "3"}])
def test_members_that_wait_for_a_request_are_counted(office, stated):
    office = office(gpu_node("a", 1))
    office.ask("r", 2, "100m", template={"resources": {GPU: 1}})
    office.run(*gang("g", 3, pods=[0], consumes="r"))
    office.run(gpu_pod("launcher", annotations={"berth/gang": "g"} | stated))
    one = 'gang "g": 2 of 3 pods exist; 1 waits for a ProvisioningRequest'
    assert office.told("launcher") == one
    office.run(*gang("g", 3, pods=[1], consumes="r")).wake_gangs()
    assert office.told("launcher") == 'gang "g": 3 of 3 pods exist; 2 wait for a ProvisioningRequest'
    assert office.delete("g-1").told("launcher") == one
    office.run(*gang("g", 3, pods=[2], consumes="r"), gpu_node("b", 2))
    assert office.bound().keys() == {"launcher", "g-0", "g-2"}


@pytest.mark.parametrize("together", [True, False])
def test_a_member_with_no_size_takes_it_from_a_gang_of_one_that_waits(office, together):
    sized = member("sized", "g", 1, gpus=8)
    large, small = (
        gpu_pod(name, gpus, annotations={"berth/gang": "g"}) for name, gpus in (("l", 8), ("s", 1))
    )
    office = office(gpu_node("a", 2))
    office.run(sized, large, small) if together else office.run(sized).run(large, small)
    assert office.bound().keys() == {"s"}
    assert f"Insufficient {GPU}" in office.told("l")


def test_members_beyond_the_requests_slots_need_room_too(office):
    office = office(gpu_node("a", 2))
    office.ask("r", 2, "100m", template={"resources": {GPU: 1}})
    office.run().run(*gang("g", 3, consumes="r"))
    assert (office.bound(), office.told("g-0")) == ({}, 'gang "g": 2 of 3 fit; 1 needs nvidia.com/gpu')
    assert (len(office.run(gpu_node("b", 1)).bound()), office.gpus()) == (3, 3)


@pytest.mark.parametrize("change", ["room", "node", "member"])
def test_a_commit_that_one_member_loses_gives_none_a_hold(office, monkeypatch, change):
    office = office(gpu_node("a", 2), gpu_node("b", 2))
    real, seen = gangs.commit, []

    def overtaken(*arguments):
        if change == "room":
            office.api.put(gpu_pod("rival", node="b"))
        else:
            office.api.delete(*((NODES, "b") if change == "node" else (PODS, "g-3")))
        office.deliver()
        seen.append((real(*arguments), [hold.state for hold in office.desk.snapshot().holds.values()]))
        return seen[-1][0]

    monkeypatch.setattr(gangs, "commit", overtaken)
    office.run(*gang("g", 4))
    assert seen == [(set(), [HoldState.BOUND] * (change == "room"))]
    assert office.bound("g") == {}


def test_a_gang_too_large_for_a_quick_decision_is_one_commit_of_the_search_lane(office, monkeypatch):
    monkeypatch.setattr("tasks.gangs.cycle.MOST_QUICK_PODS", 5)
    own = {"annotations": {"berth/gang": "g", "berth/gang-size": "6"}}
    office = office(node("a"), batch_size=2)
    for number in range(6):
        office.api.put(pod(f"p{number}", **own))
    office.deliver()
    assert start_gangs(office.runtime) == "1 moved to the search lane"
    assert office.schedule() == "1 started, 6 bound"


def test_a_costly_plan_that_is_overtaken_is_brought_up_to_date_and_not_made_again(office, monkeypatch):
    monkeypatch.setattr("tasks.gangs.cycle.MOST_QUICK_PODS", 1)
    office = office(*(gpu_node(name, 1) for name in "abcd"))
    commit, fit, plans = gangs.commit, revising.fit, []

    def overtaken(store, owner, position, changes):
        if not office.bound("rival"):
            (change,) = changes.values()
            office.api.put(gpu_pod("rival", node=change.placements[0].hold.node))
            office.deliver()
        return commit(store, owner, position, changes)

    monkeypatch.setattr(gangs, "commit", overtaken)
    monkeypatch.setattr(revising, "fit", lambda *given: plans.append(given) or fit(*given))
    assert sorted(office.run(*gang("g", 3)).bound().values()) == list("abcd")
    assert len(plans) == 1
