"""A decision can be interrupted at any check, and then the next one gets the answer that it would have."""

import math
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest

from berth.placement import time_limit as limit_module
from berth.placement.devices.cel.selector import compiled
from berth.placement.placer import Placement
from berth.placement.time_limit import OverTime, check_time, time_limit, uncharged
from berth_cli.sandbox.objects import node, pod
from tests.devices import chance
from tests.differential import pods
from tests.differential.clusters import random_node
from tests.differential.dice import Dice
from tests.preemption.objects import budget
from tests.support.world import World, stored
from tests.volumes import objects as volumes
from tests.volumes.pods import user

NAMES = [f"n{index}" for index in range(6)]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(thread_time=lambda: 0, monotonic=lambda: math.inf)
    monkeypatch.setattr(limit_module, "time", clock)
    return clock


def with_rules(dice):
    def random_pod(name, **spec):
        made = pods.random_pod(dice, name, NAMES)
        return made | {"spec": made["spec"] | {"volumes": []} | spec}

    cluster = [random_node(dice, name) for name in NAMES]
    cluster += [random_pod(f"p{index}", nodeName=dice.choice(NAMES), priority=0) for index in range(20)]
    cluster += [pod(f"filler-{name}", 1000, node=name, labels={"app": "filler"}) for name in NAMES[1:]]
    askers = [random_pod(f"asker{index}", priority=1) for index in range(4)]
    return [*cluster, budget({"app": "filler"}, 1)], askers


def with_devices(dice):
    users = [chance.random_user(dice, f"p{index}", [], may_ask_for_all=True) for index in range(3)]
    claims = [each for _, claims in users for each in claims]
    return [*chance.random_cluster(dice)[0], *claims], [asker for asker, _ in users]


def with_volumes(dice):
    cluster = [*map(node, NAMES), volumes.storage_class()]
    cluster += [volumes.volume(f"v{index}", on=dice.choice(NAMES)) for index in range(10)]
    cluster += [volumes.claim(f"c{index}") for index in range(6)]
    return cluster, [user(f"p{index}", f"c{index}", f"c{index + 3}") for index in range(3)]


def answers(world, askers):
    with world.snapshot.what_if():
        outcomes = world.place(*askers)
    placed = [(each.hold.node, each.hold.takes) if isinstance(each, Placement) else each for each in outcomes]
    refused = [asker for asker, each in zip(askers, outcomes, strict=True) if not isinstance(each, Placement)]
    return placed, [world.preempt(each) for each in refused if isinstance(world.verdict(each), str)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scenario", [with_rules, with_devices, with_volumes])
def test_an_interrupted_decision_leaves_no_trace(clock, scenario, seed):
    dice = Dice(seed)
    cluster, askers = scenario(dice)
    cluster, askers = list(map(stored, cluster)), list(map(stored, askers))
    readings = count()

    def afresh(last_reading):
        """A new world, and a clock that jumps past the limit after this reading."""
        nonlocal readings
        readings = count()
        compiled.cache_clear()
        clock.thread_time = lambda: 0
        world = World(*cluster)
        return world, lambda: 10 * (next(readings) > last_reading)

    world, clock.thread_time = afresh(float("inf"))
    with time_limit(1):
        expected = answers(world, askers)
    interrupted = 0
    for last_reading in dice.sample(range(1, next(readings) - 1), 12):
        world, clock.thread_time = afresh(last_reading)
        holds = dict(world.snapshot.holds)
        try:
            with time_limit(1):
                assert answers(world, askers) == expected
        except OverTime:
            interrupted += 1
        assert (world.snapshot.holds, world.snapshot.nominations) == (holds, {})
        assert answers(world, askers) == expected
    assert interrupted >= 8


def test_shared_work_is_neither_interrupted_nor_charged(clock):
    with time_limit(1):
        with uncharged():
            clock.thread_time = lambda: 5
            check_time()
        check_time()
        clock.thread_time = lambda: 6.5
        with pytest.raises(OverTime):
            check_time()


def test_an_atomic_step_is_undone_if_interrupted_and_otherwise_only_by_its_what_if():
    world = World(node("a"))
    with world.snapshot.what_if():
        with world.snapshot.atomic():
            world.place(pod("kept"))
        with suppress(OverTime), world.snapshot.atomic():
            world.place(pod("undone"))
            raise OverTime
        assert set(world.snapshot.holds) == {"uid-kept"}
    assert not world.snapshot.holds
