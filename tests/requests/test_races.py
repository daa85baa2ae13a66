"""Whatever the order of events, writes, faults and rebuilds, booked room is handed out once."""

import random
from collections import Counter
from functools import partial

import pytest

from berth.model.kinds import NODES, PODS, REQUESTS
from berth.model.pod import Pod
from berth.model.quantity import total
from berth.model.requests.booking import SPENT
from berth.model.requests.record import read_record
from berth.model.requests.request import Request
from berth_cli.sandbox.objects import node, pod, pod_template, request
from state import booking_steps, bookings
from tests.requests.office import REQUEST_JOBS, Office
from tests.state.test_invariants import RepeatingStore
from tests.support.fake_redis import FakeRedis

CPU = 4000
NAMES = ("a", "b", "c")
OPERATOR = {"apiVersion": "example.com/v1", "kind": "Run", "name": "run", "controller": True}


class Story:
    def __init__(self, office, seed, has_jobs=False):
        """With `has_jobs`, pods have a controller, so their room is kept for replacements."""
        self.owners = [OPERATOR] if has_jobs else []
        self.dice = random.Random(seed)
        sizes = [pod_template(f"cpu{cpu}", cpu) for cpu in (1, 2)]
        self.office = office(*(node(name) for name in NAMES), *sizes, batch_size=self.dice.choice([1, 256]))
        self.api = self.office.api
        self.number = 0

    def step(self):
        dice, api, office = self.dice, self.api, self.office
        self.number += 1
        name = dice.choice("rst")
        match dice.choices(range(11), [3, 1, 5, 2, 8, 6, 4, 1, 1, 0.4, 1.5])[0]:
            case 0 if (REQUESTS.name, name) not in api.objects:
                sets = {f"cpu{cpu}": dice.randint(1, 3) for cpu in dice.sample([1, 2], dice.randint(1, 2))}
                api.put(request(name, sets))
            case 1 if (REQUESTS.name, name) in api.objects:
                api.delete(REQUESTS, name)
            case 2:
                self.create(dice.randint(1, 3), consumes=dice.choice([name, name, None]))
            case 3 if api.all(PODS):
                gone = dice.choice(api.all(PODS))
                gone["status"] = {"phase": "Failed" if self.number % 3 else "Succeeded"}
                api.delete(PODS, gone["metadata"]["name"])
            case 4:
                office.deliver(dice.choice([PODS, REQUESTS, NODES]), most=dice.choice([1, None]))
            case 5 | 6 as task:
                api.faults = dice.choices([None, "lost", "unanswered", "late"], [4, 1, 1, 1], k=3)
                office.desk.tick()
                one_lane = partial(dice.choice(REQUEST_JOBS), office.runtime)
                (dice.choice([office.provision, one_lane]) if task == 5 else office.schedule)()
                api.faults = []
            case 7:
                api.land_late()
            case 8:
                api.put(node(dice.choice(NAMES), unschedulable=dice.random() < 0.4))
            case 9:
                office.rebuild(dice.sample([PODS, REQUESTS, NODES], 3))
                office.run()
            case 10:  # another scheduler binds a consumer, to room that is free
                office.deliver(PODS)
                if office.cpu(where := dice.choice(NAMES)) < CPU // 1000:
                    self.create(1, consumes=name, node=where)
                    office.deliver(PODS)

    def create(self, cpu, **options):
        made = pod(f"p{self.number}", cpu, **options)
        made["metadata"]["ownerReferences"] = self.owners
        self.api.put(made)

    def bound(self):
        return [each for each in map(Pod.cut, self.api.all(PODS)) if each.node]

    def promises(self):
        """Each live request that has a record, with that record."""
        requests = map(Request.cut, self.api.all(REQUESTS))
        return [(each, booking) for each in requests if (booking := read_record(each.details))]

    def check(self):
        """Going by the API server alone: no node has more than it can hold, in pods and in promised slots."""
        cpu, pods = Counter(), self.bound()
        for each in pods:
            cpu[each.node] += each.shape.requests["cpu"]
        assert max(cpu.values(), default=0) <= CPU
        for asked, booking in self.promises():
            for slot in booking.slots:
                cpu[slot.node] += booking.sets[slot.set].shape.requests["cpu"]
            for each in pods:
                # A consumer that the record has yet to show may stand in one of its slots.
                if each.shape.ticket in asked.tickets and each.uid[-10:] not in booking.arrived:
                    cpu[each.node] -= each.shape.requests["cpu"]
        assert all(cpu[name] <= CPU for name in NAMES)
        holds = self.office.desk.snapshot().holds.values()
        for name in NAMES:
            assert self.office.desk.used(name) == total(hold.amounts for hold in holds if hold.node == name)

    def come_to_rest(self):
        self.office.run().api.land_late()
        self.office.run()
        self.check()
        self.check_at_rest()

    def check_at_rest(self):
        office, snapshot = self.office, self.office.desk.snapshot()
        promised = Counter(slot.node for _, booking in self.promises() for slot in booking.slots if slot.node)
        promised.update(
            seat.node for _, booking in self.promises() for seat, _ in booking.vacant if seat.node
        )
        assert office.slots() == promised
        assert all(office.cpu(name) <= CPU // 1000 for name in NAMES)
        assert not any(key.startswith(SPENT) for key in snapshot.holds)
        open_nodes = [name for name, each in snapshot.objects(NODES).items() if not each.unschedulable]
        free = [CPU // 1000 - int(office.cpu(name)) for name in open_nodes]
        for asked, booking in self.promises():
            places = [*booking.slots, *(seat for seat, _ in booking.vacant)]
            if lost := [each for each in places if each.node and each.node not in open_nodes]:
                # They wait on their node for a while, if no other has room for them.
                largest = max(booking.sets[each.set].shape.requests["cpu"] for each in lost) // 1000
                assert asked.since("BookingDegraded")
                assert sum(each // largest for each in free) < len(lost), "they could move"
        for asked in map(Request.cut, self.api.all(REQUESTS)):
            if not asked.since("Provisioned"):
                counts = dict(asked.pod_sets)
                ones, twos = counts.get("cpu1", 0), counts.get("cpu2", 0)
                assert twos > sum(each // 2 for each in free) or ones + 2 * twos > sum(free), "it fits"

    def check_nothing_is_left(self):
        for kind in (PODS, REQUESTS):
            for raw in self.api.all(kind):
                self.api.delete(kind, raw["metadata"]["name"])
        store = self.office.run().desk.store
        parts = {
            key.removeprefix(store.key("")).partition(":")[0] for key in store.redis.keys(store.key("*"))
        }
        ours = {
            "arrived",
            "booked",
            "bookings",
            "consumers",
            "open",
            "revisions",
            "assignments",
            "slots",
            "spent",
            *("kept", "owed", "seats", "unrecorded", "unseen"),
        }
        assert not parts & {
            *ours,
            "tickets",
            "holds",
            "used",
            "bound",
            "reserved",
            "assigned",
            "steps",
            "transitions",
        }


@pytest.mark.parametrize("seed", range(8))
def test_any_story_keeps_the_promise(office, seed):
    story = Story(office, seed, has_jobs=seed >= 4)
    for _ in range(2):
        for _ in range(90):
            story.step()
            story.check()
        story.come_to_rest()
    story.check_nothing_is_left()


@pytest.mark.parametrize("seed", [7, 16])
def test_any_story_keeps_the_promise_if_each_slot_takes_a_script(office, monkeypatch, seed):
    monkeypatch.setattr(booking_steps, "weight_of", lambda sets, runs: booking_steps.SLOTS_A_SCRIPT)
    monkeypatch.setattr(bookings, "_PAUSE_SECONDS", 0)
    story = Story(office, seed, has_jobs=seed == 16)
    story.api.put(request("r", {"cpu1": 3}))
    story.office.deliver()
    story.office.provision()
    assert story.office.has_transitions()
    for _ in range(60):
        story.step()
        if story.dice.random() < 0.3:
            story.office.desk.store.run("advance")
        story.check()
    story.come_to_rest()
    story.check_nothing_is_left()


class Stuttering(RepeatingStore):
    def run(self, script, /, *attached, **fields):
        self.repeating = script in ("book", "recorded", "commit", "read_bookings")
        return super().run(script, *attached, **fields)


@pytest.mark.parametrize("server", ["fakeredis", "redis"])
def test_the_scripts_are_safe_to_run_twice(office, server):
    if server == "fakeredis":
        office = partial(Office, FakeRedis())
    made = office(node("a", cpu=2), store=Stuttering)
    made.ask("train", 2)
    made.run().run(pod("p", "500m", consumes="train")).run(node("b"), node("a", cpu=2, unschedulable=True))
    assert (made.cpu("a"), made.slots()) == (0.5, {"b": 1})

    made.api.delete(REQUESTS, "train")
    assert not made.run().slots()
