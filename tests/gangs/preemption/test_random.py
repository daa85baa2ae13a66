"""Random arrivals, ends, replacements and losses of Redis, with the promises checked after each."""

import itertools
import random
from collections import Counter

import pytest

from berth.model.kinds import PODS
from tests.gangs.objects import GPU, PREFERRED, REQUIRED, member
from tests.gangs.test_placement import rack_nodes
from tests.gangs.test_staying_whole import leftovers

_NODES = rack_nodes(a=2, b=3)


def gpus_of(raw):
    return int(raw["spec"]["containers"][0]["resources"]["requests"][GPU])


def check(office, pods, terms):
    used = Counter()
    for raw in office.api.all(PODS):
        used[raw["spec"].get("nodeName")] += gpus_of(raw)
    free = {name: 2 - used[name] for name in (each["metadata"]["name"] for each in _NODES)}
    assert min(free.values()) >= 0
    assert office.gpus() == 10 - sum(free.values())
    for name, own in pods.items():
        size, gpus, topology, _ = terms[name]
        nodes = list(office.bound(f"{name}-").values())
        room = Counter()
        for node, left in free.items():
            room[node[0] if topology is REQUIRED else ""] += left // gpus
        if nodes:
            assert len(nodes) >= size, f"{name} is partly bound"
            assert topology is not REQUIRED or len({node[0] for node in nodes}) == 1
            spare = room[nodes[0][0] if topology is REQUIRED else ""]
            assert len(nodes) == len(own) or not spare, f"a further member of {name} fits"
        else:
            assert len(own) < size or max(room.values()) < size, f"{name} fits"


@pytest.mark.parametrize("seed", range(2))
def test_gangs_are_whole_hold_only_their_room_and_start_if_they_fit(office, seed):
    office, chance, numbers, terms = office(*_NODES), random.Random(seed), itertools.count(), {}

    def add(name):
        size, gpus, topology, priority = terms[name]
        return member(f"{name}-{next(numbers)}", name, size, gpus, topology, priority=priority)

    def pods():
        names = sorted(raw["metadata"]["name"] for raw in office.api.all(PODS))
        return {name: list(own) for name, own in itertools.groupby(names, lambda each: each.split("-")[0])}

    for _ in range(25):
        step = chance.choice(["new", "new", "grow", "end", "replace", "rebuild"] if pods() else ["new"])
        name = chance.choice(list(pods()) or [""])
        if step == "new":
            name, size = f"g{next(numbers)}", chance.randint(1, 4)
            topology = chance.choice([{}, REQUIRED, PREFERRED])
            terms[name] = size, chance.randint(1, 2), topology, chance.randint(0, 2)
            office.run(*(add(name) for _ in range(size + chance.choice([-1, 0, 0, 1]))))
        elif step == "grow":
            office.run(add(name))
        elif step == "end":
            office.delete(*pods()[name])
        elif step == "replace":
            office.delete(chance.choice(pods()[name])).run(add(name))
        else:
            office.rebuild()
        while office.run().victims():
            office.stop()
        check(office, pods(), terms)
    office.delete(*itertools.chain(*pods().values()))
    assert (office.gpus(), leftovers(office)) == (0, [])
