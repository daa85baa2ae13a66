"""Points that are carried from one ranking to the next are those that a new snapshot gives."""

import random

import pytest

from berth.placement.ranking import Ranking
from berth_cli.sandbox.objects import node, pod
from tests.support.world import World


def chosen(world, askers):
    return [each.hold.node for each in world.place(*askers)]


@pytest.mark.parametrize("seed", range(5))
def test_carried_points_equal_fresh_ones_whatever_comes_and_goes(seed):
    choose = random.Random(seed)
    nodes = {name: node(name, choose.randint(8, 32)) for name in "abcd"}
    world, pods = World(*nodes.values()), []
    for number in range(60):
        name, step = choose.choice("abcd"), choose.random()
        if step < 0.05:
            nodes[name] = node(name, choose.randint(8, 32))
            world.put(nodes[name])
        elif step < 0.35 and pods:
            world.remove(pods.pop(choose.randrange(len(pods))))
        else:
            pods.append(pod(f"p{number}", "500m" if step < 0.9 else 1, "1Gi", node=name))
            world.put(pods[-1])
        askers = [pod(f"asker-{at}", "500m", "1Gi") for at in range(choose.randint(1, 9))]
        fresh = World(*nodes.values(), *pods)
        assert world.scores(askers[0]) == fresh.scores(askers[0])
        with world.snapshot.what_if():
            assert chosen(world, askers) == chosen(fresh, askers)


def test_like_pods_in_many_small_batches_are_scored_as_often_as_in_one(monkeypatch):
    calls, real = [], Ranking._points_with
    monkeypatch.setattr(Ranking, "_points_with", lambda *given: calls.append(1) or real(*given))
    world = World(*(node(f"n{number}") for number in range(20)))
    for number in range(10):
        world.place(pod(f"p{number}", 1), pod(f"q{number}", 1))
    assert len(world.snapshot.holds) == 20
    assert len(calls) == 2
