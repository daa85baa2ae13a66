"""On small random cases, the search finds room exactly when some way of placing the pods exists."""

import random
from collections import Counter

from berth.model.requests.booking import empty_slots, stand_in
from berth.model.requests.request import Request
from berth.model.requests.topology import GROUP_ANNOTATION, PREFERRED_ANNOTATION, REQUIRED_ANNOTATION
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.bookings.pod_sets import pod_sets_of
from berth.placement.placer import Placement, Placer
from berth_cli.sandbox.objects import HOST, ZONE, node, pod, pod_template, request
from tests.devices import objects as devices
from tests.support.constraints import avoiding, container, near, skew, spread, term
from tests.support.world import World, stored
from tests.volumes import objects as volumes

CASES = 200
APPS = "xyz"


def random_cluster(dice, cpus):
    """Its nodes have the cpu for one way of sharing out the pods, and little more."""
    names = "abcd"[: dice.randint(2, 4)]
    room = Counter({name: dice.choice([0, 0, 1, 3]) for name in names})
    for cpu in cpus:
        room[dice.choice(names)] += cpu
    yield from (
        volumes.storage_class("local"),
        volumes.storage_class("fast", volumes.DRIVER),
        volumes.csi_driver(storageCapacity=True),
        devices.device_class(),
        devices.claim_template("one"),
    )
    for name in names:
        yield node(name, room[name], zone=dice.choice("12"))
        yield volumes.csi_node(name, dice.randint(1, 3))
        yield volumes.capacity(name, f"{dice.randint(1, 4)}Gi", on=name)
        yield devices.resource_slice(name, dice.randint(1, 2))
        for number in range(dice.randint(0, 2)):
            yield volumes.volume(f"{name}{number}", on=name)
        if dice.random() < 0.3:
            yield pod(f"on-{name}", None, node=name, labels={"app": dice.choice(APPS)})


def random_template(dice, index, cpu, sets):
    other, key = dice.choice(APPS[:sets]), dice.choice([HOST, ZONE])
    rules = [
        near(term(other, key)),
        near(term(APPS[index], key)),
        avoiding(term(other, key)),
        spread(skew(other, key)),
        {"containers": [container(port=80, cpu=str(cpu))]},
        {"volumes": volumes.mounts(volumes.ephemeral())},
        {"volumes": volumes.mounts(volumes.ephemeral(f"{dice.randint(1, 2)}Gi", "fast"))},
        devices.from_template("one"),
        {"annotations": {REQUIRED_ANNOTATION: key}},
        {"annotations": {REQUIRED_ANNOTATION: ZONE, GROUP_ANNOTATION: "g"}},
        {"annotations": {PREFERRED_ANNOTATION: key}},
    ]
    options = {
        name: value
        for each in dice.sample(rules, dice.choice([0, 0, 1, 1, 2]))
        for name, value in each.items()
    }
    return pod_template(f"s{index}", cpu, labels={"app": APPS[index]}, **options)


class BruteForce:
    """Places one pod at a time, as the scheduler would, in every order and on every node."""

    def __init__(self, world, asked, sets):
        self.snapshot, self.asked, self.sets = world.snapshot, asked, sets
        self.nodes = {each.name: each for each in world.snapshot.nodes.nodes if each}

    def fits(self, placed, seen):
        counts = Counter(index for index, _ in placed)
        left = [index for index, each in enumerate(self.sets) if counts[index] < each.size]
        for step in ((index, name) for index in left for name in self.nodes):
            if (state := tuple(sorted((*placed, step)))) not in seen:
                with self.snapshot.what_if():
                    if self.takes(placed, *step):
                        seen.add(state)
                        if self.fits(state, seen):
                            return True
        return not left

    def takes(self, placed, index, name):
        own, nodes = self.sets[index], self.nodes
        mates = [on for at, on in placed if at == index or (own.group and self.sets[at].group == own.group)]
        if own.topology and len({nodes[each].labels[own.topology] for each in (*mates, name)}) > 1:
            return False
        member = stand_in(self.asked, own.shape, str(len(placed)))
        [(_, decision)] = Placer(self.snapshot).place([member], self.snapshot.nodes.named([name]))
        return isinstance(decision, Placement)

    def allows(self, steps):
        with self.snapshot.what_if():
            return all(self.takes(steps[:at], *step) for at, step in enumerate(steps))


def test_the_search_agrees_with_brute_force():
    outcomes = Counter()
    for seed in range(CASES):
        dice = random.Random(seed)
        sizes = dice.choice([(3,), (5,), (1, 3), (2, 3), (3, 3), (2, 4), (1, 2, 2), (2, 2, 2)])
        cpus = dice.sample(range(2, 8), len(sizes))
        world = World(
            *random_cluster(dice, [cpu for cpu, size in zip(cpus, sizes, strict=True) for _ in range(size)]),
            *(random_template(dice, at, cpu, len(sizes)) for at, cpu in enumerate(cpus)),
        )
        asked = Request.cut(stored(request("r", {f"s{at}": size for at, size in enumerate(sizes)})))
        sets = pod_sets_of(world.snapshot, asked)
        found, brute = (
            fit(Placer(world.snapshot, seed), asked, sets, empty_slots(sets, 1)),
            BruteForce(world, asked, sets),
        )
        if isinstance(found, Fit):
            slots = {slot.name: slot for slot in found.slots}
            in_order = (slots.pop(each.hold.id.rpartition("/")[2]) for each in found.placements)
            assert brute.allows([(slot.set, slot.node) for slot in in_order]), seed
            assert not slots, seed
        else:
            assert not brute.fits((), set()), seed
        outcomes[isinstance(found, Fit)] += 1
    assert min(outcomes[True], outcomes[False]) > CASES / 5
