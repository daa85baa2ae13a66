"""Calculations that the scripts and the workers must each do give the same results in both."""

from random import Random

import pytest

from berth.model.hold import nomination_id
from berth.model.kinds import NODES, PODS, VMS, Reading, read
from berth.model.requests.booking import slot_id, slot_name
from berth.model.shape import shape_of
from berth.model.waiter import ranked
from berth.placement.bookings.consumers import _unlikeness
from berth.placement.sizing import sized
from berth.policy.grants import unmet
from berth.policy.survey import survey
from berth_cli.sandbox.objects import node, runner_pod
from state import booking_steps, bookings, queue, scripts
from state.holds import in_text
from state.queue import POD_QUEUE, Offer
from tests.neon.objects import REQUESTED, UNIT, scaling, text
from tests.support.desk import stored

pytestmark = pytest.mark.parametrize("redis", ["redis"], indirect=True)


@pytest.fixture
def random():
    return Random(14)


@pytest.fixture
def lua(desk, monkeypatch):
    """Gives the value of an expression for each case, with a shared file's names in scope."""

    def evaluate(library, expression, cases=({},)):
        script = f"""--include {library}
            local values = {{}}
            for index, case in ipairs(input.cases) do values[index] = {expression} end
            return {{ values = values }}
        """
        read_file = scripts.read
        monkeypatch.setattr(scripts, "read", lambda name: script if name == script else read_file(name))
        return desk.store.run(script, cases=cases)["values"]

    return evaluate


def random_vm(random, name):
    cpu, slots = random.randint(1, 4), random.randint(1, 8)
    factors = {each: f"{random.randint(1, 9000)}m" for each in ("cpu", "memory") if random.random() < 0.6}
    machine = scaling(
        name,
        cpu,
        slots,
        approved=random.choice([None, random.randint(1, 8)]),
        annotations={UNIT: text(1, 1), REQUESTED: text(random.randint(1, 8), slots)},
        autoscaling=random.random() < 0.8,
        scheduler=random.choice(["berth", "berth", "another"]),
        slot_size=random.choice(["1Gi", "333Mi", "1000001", "31999999999999"]),
        overcommit=factors,
    )
    return stored(machine, f"uid-{name}")


def random_runner(random, machine):
    runner = runner_pod(machine, cpu=random.choice([None, "100m", 6]), node="a")
    owners = runner["metadata"]["ownerReferences"]
    if random.random() < 0.2:
        owners.append(owners[0] | {"kind": "VirtualMachineMigration", "controller": random.random() < 0.5})
    if random.random() < 0.1:
        owners[0] = owners[0] | {"uid": "an earlier VM of that name"}
    return stored(runner)


@pytest.mark.parametrize("order", [(VMS, PODS), (PODS, VMS)], ids=["VMs first", "pods first"])
def test_the_ledger_prices_runners_as_a_survey_does(desk, random, order):
    machines = [random_vm(random, f"vm{number}") for number in range(150)]
    objects = {VMS: machines[:-10], PODS: [random_runner(random, each) for each in machines]}
    for kind in order:
        desk.see(kind, *objects[kind])
    readings = [Reading(kind, kind.key(raw), read(kind, raw)[0]) for kind in order for raw in objects[kind]]
    surveyed, holds = survey(readings, desk.settings).snapshot.holds, desk.snapshot().holds
    assert len(surveyed) == len(machines)
    assert {uid: holds[uid].amounts for uid in surveyed} == {
        uid: each.amounts for uid, each in surveyed.items()
    }


def test_a_commit_charges_a_runner_what_the_worker_sized_it_at(desk, random):
    machines = [random_vm(random, f"vm{number}") for number in range(60)]
    desk.see(NODES, node("a", 10**7, "1Pi"))
    desk.see(VMS, *machines)
    desk.see(PODS, *(runner_pod(each, cpu=random.choice([None, 6]), scheduler="berth") for each in machines))
    batch = desk.take()
    wanted = {
        item.id: sized(desk.snapshot(), PODS.model.decode(item.body)).shape.requests for item in batch.items
    }
    held = desk.commit(batch, dict.fromkeys(wanted, "a"))
    assert len(held) > 30
    assert {uid: desk.snapshot().holds[uid].amounts for uid in held} == {uid: wanted[uid] for uid in held}


def test_the_ledger_queues_the_vms_whose_growth_a_worker_finds_unmet(desk, random):
    machines = [random_vm(random, f"vm{number}") for number in range(100)]
    desk.see(VMS, *machines)
    desk.see(PODS, *(runner_pod(each, node="a", scheduler="berth") for each in machines))
    wanting = {key for key, vm in desk.snapshot().objects(VMS).items() if unmet(vm)}
    assert 5 < len(wanting) < 95
    assert set(desk.store.redis.hkeys(desk.store.key("queue:permits:items"))) == wanting


def test_a_pod_is_most_like_the_same_pod_set_when_adopted_as_when_placed(lua, random):
    def size():
        return {each: random.randint(1, 64) for each in ("cpu", "memory", "a/gpu") if random.random() < 0.8}

    def shape(requests):
        return shape_of({"namespace": "-", "requests": requests})

    pairs = [(size(), size()) for _ in range(300)]
    cases = [{"pod": in_text(pod), "slot": in_text(slot)} for pod, slot in pairs]
    in_python = [_unlikeness(shape(pod), shape(slot)) for pod, slot in pairs]
    in_lua = lua("consumers", "unlikeness(case.pod, case.slot)", cases)
    assert in_lua == pytest.approx([1000 * is_larger + distance for is_larger, distance, *_ in in_python])


def test_ranks_are_the_same_and_sort_as_the_queue_does(desk, lua, random):
    priorities = [-(2**31), -1, 0, 1, 2**31 - 1]
    offers = {
        f"p{number}": Offer(f"p{number}", "", "", random.choice(priorities), random.choice([0, 7, 2**31]))
        for number in range(100)
    }
    queue.offer(desk.store, POD_QUEUE, list(offers.values()))
    items = desk.take().items
    ranks = [item.rank for item in items]
    assert len(ranks) == len(offers)
    assert ranks == sorted(ranks)
    assert ranks == lua("queue", "queue.rank(queue.get('pods', case))", [item.id for item in items])
    assert ranks == [ranked(item.rank, offers[item.id].priority, offers[item.id].age) for item in items]


def test_queues_have_the_same_home_lanes_and_bells(lua):
    cases = [{"name": each.name, "lane": each.lane} for each in queue._ALL]
    assert lua("queue", "queue.bell(case.name, case.lane)", cases) == [each.bell for each in queue._ALL]


def test_bookings_have_the_same_names_and_bounds(lua):
    name = slot_name(7, 12)
    assert lua("bookings", "{ slots.id('uid', case), TAG_LENGTH, budget }", [name]) == [
        [slot_id("uid", name), bookings._TAG_LENGTH, booking_steps.SLOTS_A_SCRIPT]
    ]
    assert lua("bookings", "kept_id('uid', 3)") == [nomination_id(slot_id("uid", "kept.3"))]
