"""Gangs as preemptors and as victims, with the faults that other schedulers' users have reported."""

from collections import Counter

import pytest

from berth.model.kinds import PODS
from berth_cli.sandbox.objects import HOST, ZONE
from state.history import read_history
from tests.gangs.objects import REQUIRED, VOLCANO, gang, gpu_node, gpu_pod, grouped, member, pod_group
from tests.gangs.test_placement import aged, rack_nodes, racks
from tests.preemption.objects import budget

HIGH = {"priority": 100}
GUARDED = {"app": "guarded"}
WAITING = 'gang "new": waiting for the pods that it preempts to stop'


def running(name, nodes, size=None, gpus=1, **options):
    """A gang with a bound member on each of these nodes, whose names are single letters."""
    size = size or len(nodes)
    return [member(f"{name}-{at}", name, size, gpus, node=node, **options) for at, node in enumerate(nodes)]


def loose(name, nodes, gpus=1, **options):
    return [gpu_pod(f"{name}-{at}", gpus, node=node, **options) for at, node in enumerate(nodes)]


def nodes(names, gpus):
    return [gpu_node(name, gpus) for name in names]


def losses(office):
    return Counter(name.rpartition("-")[0] for name in office.victims())


def test_a_gang_that_needs_a_free_node_and_a_preempted_one_gets_both(office):
    office = office(*nodes("abc", 4), *loose("low", "b", 4), *loose("mid", "c", 4, priority=50))
    office.run(*gang("new", 2, 4, **HIGH), *aged(60, gpu_pod("small")))
    assert (office.victims(), sorted(office.nominated().values())) == ({"low-0"}, ["a", "b"])
    assert (office.told("new-0"), office.bound("new"), office.bound("small")) == (WAITING, {}, {})
    assert sorted(office.stop().bound("new").values()) == ["a", "b"]
    assert office.desk.snapshot().nominations == {}
    [entry] = [each for each in read_history(office.desk.store) if each.reason == "Evicted"]
    assert {"gang default/new", "pod default/low-0"} <= {each.title for each in entry.related}


@pytest.mark.parametrize(
    "asker",
    [
        gang("new", 3, 4, **HIGH),
        gang("new", 2, 4, pods=[0], **HIGH),
        gang("new", 2, 4, preemptionPolicy="Never", **HIGH),
        gang("new", 2, 4),
        gang("new", 2, 4, annotations={"kueue.x-k8s.io/podset-required-topology": HOST}, **HIGH),
    ],
    ids=["too large", "incomplete", "forbidden", "no higher", "not in one domain"],
)
def test_nobody_is_evicted_unless_the_whole_minimum_then_fits(office, asker):
    office = office(*nodes("abc", 4), *loose("low", "ab", 4), *loose("top", "c", 4, priority=1000)).run(
        *asker
    )
    assert (office.victims(), office.desk.snapshot().nominations) == (set(), {})


CHOICES = {
    "the lowest priority": ([*loose("mid", "aabb", priority=9), *loose("low", "ccdd")], 2, {"low": 2}),
    "one gang, not a pod of each": (
        [each for name in "wxyz" for each in running(name, "ab" if name < "y" else "cd")],
        2,
        2,
    ),
    "one gang that is enough": (
        [*running("x", "ab"), *running("y", "cd"), *running("z", "abcd")],
        4,
        {"z": 4},
    ),
    "the smallest that is enough": ([*running("x", "aabbcc"), *running("y", "dd")], 2, {"y": 2}),
    "members above the minimum": ([*running("x", "aabb"), *running("y", "ccdd", 2)], 2, {"y": 2}),
    "else the whole gang": ([*running("y", "aabb", 2), *loose("top", "ccdd", priority=1000)], 3, {"y": 4}),
    "and then nothing beside it": ([*running("x", "aabbccd"), *loose("low", "d")], 2, {"x": 7}),
    "single pods before a gang": ([*running("x", "aabbcc"), *loose("low", "dd")], 2, {"low": 2}),
    "no budget is broken": (
        [*loose("low", "aabb", labels=GUARDED), *loose("mid", "ccdd", priority=9), budget(GUARDED, 0)],
        2,
        {"mid": 2},
    ),
    "nor by members elsewhere": (
        [*running("x", "ab", labels=GUARDED), *running("y", "abccdd"), budget(GUARDED, 1)],
        2,
        {"y": 6},
    ),
    "unless it must be": ([*loose("low", "aabbccdd", labels=GUARDED), budget(GUARDED, 0)], 2, {"low": 2}),
}


@pytest.mark.parametrize(("present", "size", "lost"), CHOICES.values(), ids=CHOICES)
def test_a_gangs_victims(office, present, size, lost):
    office = office(*nodes("abcd", 2), *present).run(*gang("new", size, **HIGH))
    assert losses(office) == lost or list(losses(office).values()) == [lost]
    assert len(office.stop().bound("new")) == size


POD_CHOICES = {
    "whole, also on other nodes": (running("x", "aaaabb"), 1, {"x": 6}),
    "members above the minimum": ([*running("x", "aa"), *running("y", "aabb", 2)], 2, {"y": 2}),
    "one gang that is enough": (
        [*running("x", "ab"), *running("y", "aabb"), *running("z", "ab")],
        2,
        {"y": 4},
    ),
    "the smaller of two": ([*running("x", "aab"), *running("y", "aabbb")], 2, {"x": 3}),
    "a single pod before a gang": ([*running("x", "aaa"), *loose("low", "a")], 1, {"low": 1}),
    "and not beside it": ([*running("x", "aaa"), *loose("low", "a")], 2, {"x": 3}),
    "no budget is broken by members elsewhere": (
        [*running("x", "aab", labels=GUARDED), *running("y", "aabbb"), budget(GUARDED, 2)],
        2,
        {"y": 5},
    ),
    "none if a member is no lower": (
        [*running("x", "aaaa", 5), member("x-4", "x", 5, node="b", **HIGH)],
        1,
        {},
    ),
}


@pytest.mark.parametrize(("present", "gpus", "lost"), POD_CHOICES.values(), ids=POD_CHOICES)
def test_a_pods_victims(office, present, gpus, lost):
    office = office(*nodes("ab", 4), *present).run(gpu_pod("new", gpus, nodeSelector={HOST: "a"}, **HIGH))
    assert losses(office) == lost
    assert lost or "a victim whose gang cannot be preempted whole" in office.told("new")
    assert bool(office.stop().bound("new")) == bool(lost)


def test_a_role_at_its_minimum_is_not_surplus(office):
    roles = {"boss-0": "boss", "hand-0": "hand", "hand-1": "hand"}
    pods = [grouped(VOLCANO, name, "g", role=role) for name, role in roles.items()]
    office = office(gpu_node("a", 3), pod_group(VOLCANO, "g", 2, minTaskMember={"boss": 1}), *pods).run()
    assert losses(office.run(gpu_pod("new", **HIGH))) == {"hand": 1}
    assert losses(office.run(gpu_pod("newer", **HIGH))) == {"hand": 2, "boss": 1}


def test_a_gang_preempts_in_the_domain_that_needs_the_fewest_victims(office):
    low = [gpu_pod(f"low-{name}", 2, node=name) for name in ("a0", "a1", "b0", "c0")]
    office = office(*rack_nodes(a=2, b=2, c=1), *low).run(*gang("new", 2, 2, annotations=REQUIRED, **HIGH))
    assert office.victims() == {"low-b0"}
    assert racks(office.stop(), "new") == {"b": 2}


def test_a_victim_that_repels_the_gang_from_a_zone_is_not_spared(office):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": GUARDED}}
    away = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    office = office(*(gpu_node(name, 2, zone="z") for name in "ab"), *loose("low", "b", labels=GUARDED))
    assert office.run(*gang("new", 2, affinity=away, **HIGH)).victims() == {"low-0"}
    assert len(office.stop().bound("new")) == 2


@pytest.mark.parametrize("loses_redis", [False, True])
def test_room_is_kept_while_the_victims_stop_one_by_one(office, loses_redis):
    office = office(*nodes("abc", 2), *loose("low", "ab", 2), *loose("mid", "c", 2, priority=9))
    office.run(*gang("new", 2, 2, **HIGH)).stop("low-0")
    if loses_redis:
        office.rebuild()
    office.run(*aged(60, gpu_pod("equal", preemptionPolicy="Never", **HIGH))).wake_gangs()
    assert (office.victims(), office.bound().keys()) == ({"low-1"}, {"low-1", "mid-0"})
    assert office.stop().bound().keys() == {"new-0", "new-1", "mid-0"}


def test_a_preemptor_that_loses_a_member_keeps_no_room(office):
    office = office(*nodes("ab", 2), *loose("low", "b", 2)).run(*gang("new", 2, 2, **HIGH), gpu_pod("small"))
    assert (office.delete("new-0").nominated(), office.bound("small")) == ({}, {"small": "a"})


def test_a_preemptor_that_a_higher_one_displaces_chooses_again(office):
    office = office(*nodes("abc", 2), *loose("low", "ab", 2), *loose("mid", "c", 2, priority=9))
    office.run(*gang("new", 2, 2, **HIGH)).run(gpu_pod("top", 2, priority=1000))
    assert losses(office) == {"low": 2, "mid": 1}
    assert office.stop().bound().keys() == {"new-0", "new-1", "top"}


def test_a_gang_waits_until_it_can_preempt(office):
    office = office(*nodes("ab", 2), *loose("low", "a", 2), *loose("top", "b", 2, priority=1000))
    assert office.run(*gang("new", 2, 2, **HIGH)).victims() == set()
    assert office.delete("top-0").victims() == {"low-0"}


@pytest.mark.parametrize(
    ("first", "second"), [((5, 5), (5, 5)), ((9, 1), (9, 1)), ((9, 1), (5, 5)), ((1, 1), (5, 5))]
)
def test_two_gangs_do_not_preempt_each_other_for_ever(office, first, second):
    """Each victim is created again, as by its controller."""
    gangs = (("x", first), ("y", second))
    pods = {
        f"{name}-{at}": member(f"{name}-{at}", name, 2, priority=each)
        for name, own in gangs
        for at, each in enumerate(own)
    }
    office, evictions = (
        office(gpu_node("a", 2)).run(pods["x-0"], pods["x-1"]).run(pods["y-0"], pods["y-1"]),
        0,
    )
    for _ in range(3):
        evictions += len(victims := office.victims())
        office.stop().run(*(pods[name] for name in victims)).wake_gangs()
    assert (evictions, len(office.bound())) == (2 if max(first) < min(second) else 0, 2)


def test_a_further_member_does_not_preempt_its_own_gang(office):
    office = office(gpu_node("a", 2), *running("x", "aa")).run(member("x-2", "x", 2, 2, **HIGH))
    assert office.victims() == set()


def test_no_member_is_deleted_until_all_are_marked_and_a_change_of_plan_unmarks_them(office):
    office = office(*nodes("ab", 2), *running("x", "aabb"))
    office.api.refusals["PATCH", "x-3"] = 409
    office.run(gpu_pod("new", 2, **HIGH))
    assert (office.marked(), office.victims()) == ({"x-0", "x-1", "x-2"}, set())
    office.delete("new").retry_preemptions()
    assert (office.marked(), office.victims()) == (set(), set())


@pytest.mark.parametrize("mishap", ["Redis is lost", "the preemptor starts", "the preemptor is deleted"])
def test_a_gang_that_is_half_evicted_goes_whole(office, mishap):
    office = office(*nodes("ab", 2), *running("x", "aabb"))
    office.api.refusals = {("DELETE", name): 409 for name in ("x-2", "x-3")}
    assert office.run(gpu_pod("new", 2, **HIGH)).victims() == {"x-0", "x-1"}
    if mishap == "Redis is lost":
        office.rebuild()
    else:
        office.api.delete(PODS, "new") if "deleted" in mishap else office.api.delete(PODS, "x-0")
        office.stop()
    office.api.refusals.clear()
    assert office.retry_preemptions().victims() >= {"x-2", "x-3"}
    assert office.stop().gpus() == (0 if "deleted" in mishap else 2)
    assert sum(each.reason == "Evicted" for each in read_history(office.desk.store)) >= 2


@pytest.mark.parametrize("second", ["pod", "gang"])
@pytest.mark.parametrize(("minimum", "lost"), [(3, 3), (2, 1)], ids=["at its minimum", "with one to spare"])
def test_a_preemptor_that_shares_a_victim_gang_leaves_no_part_if_the_other_goes(
    office, second, minimum, lost
):
    office = office(gpu_node("a", 4), gpu_node("b", 2), *running("low", "aab", minimum, gpus=2))
    office.api.refusals = {("GET", f"low-{at}"): 503 for at in range(3)}
    office.run(gpu_pod("first", 4, **HIGH))
    office.run(*gang("second", 2, **HIGH) if second == "gang" else [gpu_pod("second", 2, **HIGH)])
    assert (set(office.nominated().values()), office.victims()) == ({"a", "b"}, set())

    office.delete("first").api.refusals.clear()
    assert losses(office.retry_preemptions()) == {"low": lost}


def test_a_preemptor_that_displaces_another_evicts_the_rest_of_its_victim_gang(office):
    office = office(gpu_node("a", 2), gpu_node("b", 2), *running("low", "ab", 2, gpus=2))
    office.api.refusals = {("GET", f"low-{at}"): 503 for at in range(2)}
    office.run(gpu_pod("first", 2, nodeSelector={HOST: "a"}, **HIGH))
    office.run(gpu_pod("second", 2, nodeSelector={HOST: "a"}, priority=HIGH["priority"] + 1))

    office.api.refusals.clear()
    assert losses(office.retry_preemptions()) == {"low": 2}


def test_two_preemptors_do_not_both_count_on_a_gangs_one_spare_member(office):
    nodes = gpu_node("a", 4), gpu_node("b", 2), gpu_node("c", 2)
    office = office(*nodes, *running("low", "aabc", 3, gpus=2))
    office.api.refusals = {("GET", f"low-{at}"): 503 for at in range(4)}
    for name, gpus in ("first", 4), ("second", 2), ("third", 2):
        office.run(gpu_pod(name, gpus, **HIGH))

    office.delete("first").api.refusals.clear()
    assert losses(office.retry_preemptions()) == {"low": 4}
