"""What is kept up to date from changes equals what would be worked out afresh, and stays small."""

from unittest.mock import patch

import pytest

from berth.model.pod import Pod
from berth.model.selectors import Selector
from berth.placement.peers import counts as counts_module
from berth.placement.peers.counts import ExistingTerms, PodCounts
from berth.placement.placer import Placement
from berth_cli.sandbox.objects import namespace, node, pod
from tests.differential import pods
from tests.differential.clusters import random_node
from tests.differential.dice import Dice
from tests.support.constraints import avoiding, term
from tests.support.world import World, stored

NAMES = [f"n{index}" for index in range(12)]


def random_pod(dice, name, **spec):
    made = pods.random_pod(dice, name, NAMES)
    return made | {"spec": made["spec"] | {"volumes": []} | spec}


def loner(app, name="asker", **options):
    return pod(name, labels={"app": app, "shared": "yes"}, **avoiding(term(app)), **options)


@pytest.mark.parametrize("seed", range(4))
def test_answers_after_many_changes_are_those_of_a_fresh_snapshot(seed):
    dice = Dice(seed)
    askers = [random_pod(dice, f"asker{index}") for index in range(15)]
    world, present = World(), {}
    for step in range(150):
        made = dice.choices(
            (
                random_pod(dice, f"p{dice.randrange(25)}", nodeName=dice.choice(NAMES)),
                random_node(dice, dice.choice(NAMES)),
                namespace(dice.choice(pods.NAMESPACES), dice.labels(pods.NAMESPACE_LABELS)),
            ),
            (5, 3, 1),
        )[0]
        if dice.chance(0.2) and made["metadata"]["name"] in present:
            world.remove(present.pop(made["metadata"]["name"]))
        else:
            present[made["metadata"]["name"]] = made
            world.put(made)
        if step % 5 == 0:
            fresh = World(*present.values())
            assert [(world.verdict(each), world.scores(each)) for each in askers] == [
                (fresh.verdict(each), fresh.scores(each)) for each in askers
            ]


@pytest.mark.parametrize("settings", [{}, {"bin_packing": "cpu,memory"}], ids=["default", "packing"])
def test_a_batch_gets_the_nodes_that_its_pods_would_get_one_by_one(settings):
    def nodes_of(outcomes):
        return [each.hold.node if isinstance(each, Placement) else None for each in outcomes]

    dice = Dice(1)
    world = World(*(random_node(dice, name) for name in NAMES), **settings)
    placed = 0
    for _ in range(40):
        model = Pod.cut(stored(random_pod(dice, "model")))
        alike = [model._replace(uid=f"twin{index}") for index in range(25)]
        with world.snapshot.what_if():
            together = nodes_of(world.place(*alike))
        with world.snapshot.what_if():
            assert together == nodes_of(world.place(each)[0] for each in alike)
        placed += sum(map(bool, together))
    assert placed > 100


def test_counts_hold_for_a_group_on_many_nodes():
    world = World(*(node(f"n{index}") for index in range(100)))

    world.place(*(loner("web", f"p{index}") for index in range(99)))

    assert world.verdict(loner("web")) == world.verdict(pod("plain", labels={"app": "web"})) == {"n99"}


def test_counts_go_with_their_last_pod():
    only = loner("web", "only", node="a")
    world = World(node("a"), only)
    world.verdict(loner("web"))
    kept = world.snapshot.view(PodCounts).tallies, world.snapshot.view(ExistingTerms).repelling.tallies
    assert list(map(len, kept)) == [1, 1]

    world.remove(only)

    assert list(map(len, kept)) == [0, 0]


def test_a_count_that_nobody_asks_for_is_dropped(monkeypatch):
    monkeypatch.setattr(counts_module, "IDLE_CHANGES", 5)
    world = World(node("a"), pod("target", node="a", labels={"app": "web"}))
    world.verdict(loner("web"))

    for index in range(10):
        world.verdict(loner("db"))
        world.put(pod(f"p{index}", node="a"))

    assert ["db" in each.query.text for each in world.snapshot.view(PodCounts).tallies] == [True]


def test_counts_are_bounded(monkeypatch):
    monkeypatch.setattr(counts_module, "MOST_COUNTS", 5)
    world = World(node("a"))

    for index in range(20):
        world.verdict(loner(f"app{index}"))

    assert len(world.snapshot.view(PodCounts).tallies) == 5


def test_a_pod_is_not_compared_with_unrelated_selectors():
    def wary(app, name, **options):
        both = {"matchLabels": {"shared": "yes", "app": app}}
        return pod(name, labels=both["matchLabels"], **avoiding(term(app, labelSelector=both)), **options)

    world = World(node("a"), node("b"))
    for index in range(200):
        world.put(wary(f"app{index}", f"p{index}", node="a"))
        world.verdict(wary(f"app{index}", "asker"))

    with patch.object(Selector, "matches", autospec=True, side_effect=Selector.matches) as matches:
        assert world.place(wary("app7", "second"))[0].hold.node == "b"

    assert 0 < matches.call_count < 10
