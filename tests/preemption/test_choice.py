"""Which victims, on which node, and what a pod is told when there are none."""

import pytest

from berth.model.cures import BOUND
from berth.model.hold import HoldState, hold_for, nomination_for
from berth.model.pod import Pod
from berth.model.victims import preempting
from berth.placement import filtering
from berth.placement.preemption import search
from berth.placement.preemption.placer import MOST_PREEMPTIONS, PreemptingPlacer
from berth_cli.sandbox.objects import HOST, ZONE, node
from tests.preemption.objects import budget, ranked
from tests.support.world import World, stored
from tests.volumes.objects import bound, mounts

DB = {"app": "db"}
NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"


def term(kind, key=HOST):
    written = {"topologyKey": key, "labelSelector": {"matchLabels": DB}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [written]}}}


def with_port(made):
    made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return made


def spread():
    written = {"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": DB}}
    return {"labels": DB, "topologySpreadConstraints": [written]}


@pytest.fixture
def judgements(monkeypatch):
    made = []
    monkeypatch.setattr(
        search, "filter_nodes", lambda *given: made.append(given) or filtering.filter_nodes(*given)
    )
    return made


def slim(manifest):
    return Pod.cut(stored(manifest))


def urgent(cpu=2, rank="high", name="urgent", **options):
    return ranked(name, cpu, rank, **options)


def two_nodes(*manifests):
    return World(node("a", 4, zone="east"), node("b", 4, zone="east"), *manifests)


FULL_B = ranked("fixed", 4, "top", "b")
CHOICES = {
    "the less important pod goes": (
        [FULL_B, ranked("x", 2, "mid", "a"), ranked("y", 2, "low", "a")],
        urgent(),
        "a",
        "y",
    ),
    "of equals, the one that started last": (
        [FULL_B, ranked("x", 2, "low", "a", started=2), ranked("y", 2, "low", "a", started=1)],
        urgent(),
        "a",
        "x",
    ),
    "one that has not started is the newest": (
        [FULL_B, ranked("x", 2, "low", "a"), ranked("y", 2, "low", "a", started=9)],
        urgent(),
        "a",
        "x",
    ),
    "a small pod is spared if a more important one must go anyway": (
        [FULL_B, ranked("x", 3, "mid", "a"), ranked("y", 1, "low", "a")],
        urgent(),
        "a",
        "x",
    ),
    "the node with the lowest top priority": (
        [ranked("x", 4, "mid", "a"), ranked("y", 2, "low", "b"), ranked("z", 2, "low", "b")],
        urgent(4),
        "b",
        "y z",
    ),
    "then the fewest victims": (
        [ranked("x", 2, "low", "a"), ranked("y", 2, "low", "a"), ranked("z", 4, "low", "b")],
        urgent(4),
        "b",
        "z",
    ),
    "then the latest start": (
        [ranked("x", 4, "low", "a", started=1), ranked("y", 4, "low", "b", started=2)],
        urgent(),
        "b",
        "y",
    ),
    "a budget outweighs priority between nodes": (
        [budget(DB, 0), ranked("x", 4, "low", "a", labels=DB), ranked("y", 4, "mid", "b")],
        urgent(),
        "b",
        "y",
    ),
    "and within a node": (
        [FULL_B, budget(DB, 0), ranked("x", 2, "low", "a", labels=DB), ranked("y", 2, "mid", "a")],
        urgent(),
        "a",
        "y",
    ),
    "a budget is broken if there is no other way": (
        [FULL_B, budget(DB, 0), ranked("x", 4, "low", "a", labels=DB)],
        urgent(),
        "a",
        "x",
    ),
    **{
        f"a budget does not protect: {why}": (
            [given, ranked("x", 4, "low", "a", labels=DB), ranked("y", 4, "mid", "b")],
            urgent(),
            "a",
            "x",
        )
        for why, given in {
            "it allows one": budget(DB, 1),
            "the pod is disrupted already": budget(DB, 0, disrupted=["x"]),
            "another namespace": budget(DB, 0, namespace="other"),
            "an empty selector": budget({}, 0),
        }.items()
    },
    "for a port": (
        [FULL_B, with_port(ranked("x", 1, "mid", "a")), ranked("y", 1, "low", "a")],
        with_port(urgent()),
        "a",
        "x",
    ),
    "for its anti-affinity": (
        [ranked("x", 1, "mid", "b", labels=DB), ranked("y", 1, "low", "a")],
        urgent(**term("podAntiAffinity", ZONE)),
        "b",
        "x",
    ),
    "for the victim's anti-affinity": (
        [ranked("x", 1, "low", "b", **term("podAntiAffinity", ZONE))],
        urgent(labels=DB),
        "b",
        "x",
    ),
    "for spread": (
        [node("c", 1, zone="west"), ranked("x", 1, "low", "b", labels=DB)],
        urgent(**spread()),
        "b",
        "x",
    ),
    "for a ReadWriteOncePod claim": (
        [*bound("data", modes=["ReadWriteOncePod"]), ranked("x", 1, "low", "b", volumes=mounts("data"))],
        urgent(volumes=mounts("data")),
        "b",
        "x",
    ),
}


@pytest.mark.parametrize(("present", "asker", "chosen", "victims"), CHOICES.values(), ids=CHOICES)
def test_the_cheapest_victims_are_chosen(present, asker, chosen, victims):
    world = two_nodes(*present)
    before = dict(world.snapshot.holds), world.snapshot.nodes.used["cpu"].tolist()
    assert world.preempt(asker) == [(world.message(asker), chosen, set(victims.split()))]
    assert (world.snapshot.holds, world.snapshot.nodes.used["cpu"].tolist()) == before


REFUSALS = {
    "equal priority": ([ranked("x", 4, "high", "a")], urgent(), f"2 {NO_VICTIMS}"),
    "larger than any node": ([ranked("x", 4, "low", "a")], urgent(5), f"2 {NOT_HELPFUL}"),
    "not enough to free": (
        [ranked("x", 1, "low", "a"), ranked("y", 3, "top", "a")],
        urgent(),
        f"1 Insufficient cpu, 1 {NO_VICTIMS}",
    ),
    "a port that a higher pod has": (
        [ranked("x", 3, "low", "a"), with_port(ranked("y", 1, "top", "a"))],
        with_port(urgent()),
        f"1 {NO_VICTIMS}, 1 node(s) didn't have free ports for the requested pod ports",
    ),
    "the victim is the pod that it must be near": (
        [ranked("x", 4, "low", "a", labels=DB)],
        urgent(**term("podAffinity")),
        f"1 {NO_VICTIMS}, 1 node(s) didn't match pod affinity rules",
    ),
    "victims never span nodes": (
        [
            node("c", zone="east"),
            ranked("x", 1, "low", "a", labels=DB),
            ranked("y", 1, "low", "c", labels=DB),
        ],
        urgent(**term("podAntiAffinity", ZONE)),
        f"1 {NO_VICTIMS}, 2 node(s) didn't match pod anti-affinity rules",
    ),
}


@pytest.mark.parametrize(("present", "asker", "reasons"), REFUSALS.values(), ids=REFUSALS)
def test_a_pod_is_told_why_preemption_does_not_help(present, asker, reasons):
    world = two_nodes(FULL_B, *present)
    nodes = world.message(asker).partition(":")[0]
    expected = f"{world.message(asker)} no new claims to deallocate, preemption: {nodes}: {reasons}."
    assert world.preempt(asker) == [(expected, "", set())]


def test_a_pod_may_forgo_preemption():
    [(message, chosen, _)] = two_nodes(FULL_B, ranked("x", 4, "low", "a")).preempt(
        urgent(preemptionPolicy="Never")
    )
    assert message.endswith("preemption: not eligible due to preemptionPolicy=Never.")
    assert not chosen


@pytest.mark.parametrize("state", [HoldState.SLOT, HoldState.BINDING])
def test_only_bound_pods_are_victims(state):
    world = two_nodes(FULL_B, ranked("x", 2, "mid", "a"))
    world.snapshot.put_hold(hold_for(slim(ranked("safe", 2, "low")), "a", state))
    assert world.preempt(urgent(2))[0][1:] == ("a", {"x"})
    refusal = PreemptingPlacer(world.snapshot).headroom(slim(urgent(4)))
    assert (BOUND in refusal.cures) == (state is HoldState.BINDING)


def test_the_pods_of_a_batch_do_not_count_on_the_same_room():
    world = two_nodes(ranked("x", 3, "low", "a"), ranked("y", 4, "mid", "b"))
    answers = world.preempt(*(urgent(name=f"u{index}") for index in range(5)), ranked("small", 1, "low"))
    assert [answer[1:] for answer in answers] == [("a", {"x"})] * 2 + [("b", {"y"})] * 2 + [("", set())] * 2


def test_a_budget_is_charged_for_victims_that_its_status_does_not_show_yet():
    covered = [ranked(f"x{each}", 4, "low", each, labels=DB) for each in "ab"]
    world = two_nodes(node("c"), budget(DB, 1), *covered, ranked("y", 4, "mid", "c"))
    assert [answer[1] for answer in world.preempt(urgent(4), urgent(4, name="twin"))] == ["a", "c"]


def test_a_long_batch_stops_before_lesser_pods_take_room_that_preemptors_need():
    names = [f"n{index}" for index in range(MOST_PREEMPTIONS + 1)]
    world = World(*map(node, names), *(ranked(f"x{each}", 3, "low", each) for each in names))
    answers = world.preempt(*(urgent(4, name=f"u{each}") for each in names), ranked("small", 1, "low"))
    assert len({answer[1] for answer in answers}) == len(answers) == MOST_PREEMPTIONS


NOMINEES = {
    "its port": (with_port(urgent(1)), with_port(urgent(1, name="p")), {"b"}),
    "its anti-affinity": (urgent(1, **term("podAntiAffinity")), urgent(1, name="p", labels=DB), {"b"}),
    "anti-affinity to it": (urgent(1, labels=DB), urgent(1, name="p", **term("podAntiAffinity")), {"b"}),
    "not against a higher pod": (with_port(urgent(4)), with_port(urgent(1, "top", "p")), {"a", "b"}),
    "not against itself": (with_port(urgent(4)), with_port(urgent(4)), {"a", "b"}),
    "it attracts nobody": (
        urgent(1, labels=DB),
        urgent(1, name="p", **term("podAffinity")),
        "2 node(s) didn't match pod affinity rules",
    ),
}


@pytest.mark.parametrize(("nominee", "asker", "verdict"), NOMINEES.values(), ids=NOMINEES)
def test_a_nominee_counts_in_every_filter(nominee, asker, verdict):
    world = two_nodes()
    world.snapshot.put_hold(preempting(slim(nominee), "a", ()))
    assert world.verdict(asker) == verdict


def test_a_nominee_tries_its_own_node_first():
    world = two_nodes(ranked("x", 2, "top", "b"))
    world.snapshot.put_hold(preempting(slim(urgent()), "b", ["gone"]))
    assert world.choice(urgent()) == "a"
    [(_, placement)] = PreemptingPlacer(world.snapshot).place([slim(urgent())])
    assert placement.hold.node == "b"


def test_a_higher_pod_takes_over_victims_and_displaces_only_preemptors():
    world = two_nodes(ranked("x", 4, "mid", "a"), ranked("y", 4, "low", "b"))
    world.snapshot.put_hold(preempting(slim(urgent(4)), "a", ["uid-x"]))
    world.snapshot.put_hold(nomination_for("a request", slim(urgent(name="stand-in")), "a"))
    placer = PreemptingPlacer(world.snapshot)
    placer.place([slim(urgent(4, "top", "boss"))])
    [change] = placer.renominations.values()
    assert change.nomination == preempting(change.pod, "a", ["uid-x"])
    assert [pod.name for pod in change.displaced] == ["urgent"]


def test_a_pod_whose_nomination_expired_still_waits_for_its_terminating_victim():
    world = two_nodes(ranked("x", 4, "mid", "a", terminating=True), ranked("y", 4, "low", "b"))
    assert world.preempt(urgent() | {"status": {"nominatedNodeName": "a"}})[0][1:] == ("a", {"x"})


@pytest.mark.parametrize(
    ("rank", "options", "chosen", "most_judgements"),
    [("low", {}, "", 0), ("high", {}, "n777", 1), ("high", term("podAntiAffinity"), "n777", 1)],
    ids=["nobody is lower", "plain", "with rules that concern no victim"],
)
def test_many_nodes_are_narrowed_without_judging_each(judgements, rank, options, chosen, most_judgements):
    names = [f"n{index}" for index in range(1000)]
    world = World(*map(node, names))
    world.put(*(ranked(f"x{each}", 4, "low" if each == "n777" else "mid", each) for each in names))
    assert world.preempt(urgent(rank=rank, **options))[0][1] == chosen
    assert len(judgements) == most_judgements


def test_the_search_goes_on_past_any_number_of_nodes_that_break_a_budget():
    names = [f"n{index}" for index in range(2 * search.MOST_CANDIDATES)]
    world = World(*map(node, names), node("last"), budget(DB, 0), ranked("y", 4, "mid", "last"))
    world.put(*(ranked(f"x{each}", 4, "low", each, labels=DB) for each in names))
    assert world.preempt(urgent())[0][1] == "last"


@pytest.mark.parametrize(
    ("theirs", "ours", "reason"),
    [
        ({}, term("podAntiAffinity", ZONE), "match pod anti-affinity rules"),
        (term("podAntiAffinity", ZONE), {"labels": DB}, "satisfy existing pods anti-affinity rules"),
        ({}, term("podAffinity"), "match pod affinity rules"),
        ({}, spread(), "match pod topology spread constraints"),
    ],
    ids=["anti-affinity", "theirs", "affinity", "spread"],
)
def test_nodes_where_victims_cannot_cure_a_rule_are_not_judged_one_by_one(judgements, theirs, ours, reason):
    names = [f"n{index}" for index in range(20)]
    world = World(node("tiny", 1, zone="west"), *(node(name, zone="east") for name in names))
    world.put(*(ranked(f"x{each}", 4, "low", each, labels=DB, **theirs) for each in names))
    assert f"20 node(s) didn't {reason}" in world.preempt(urgent(**ours))[0][0]
    assert len(judgements) == 1
