"""A booking of any size is handled in short scripts, and is all or nothing to whoever looks between them."""

from collections import Counter
from contextlib import suppress

import pytest

from berth.model.hold import HoldState, hold_for
from berth.model.kinds import NODES, PODS, REQUESTS
from berth.model.pod import Pod
from berth.model.quantity import total
from berth.model.requests.booking import Booking, PodSet, Slot, slot_id, slot_name
from berth.model.requests.record import write_record
from berth.model.requests.request import Request
from berth.model.shape import shape_of
from berth.placement.bookings.index import Slots
from berth.placement.placer import Placement
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod, request
from state import booking_steps, bookings, ledger, queue
from state.bookings import Change, Recorded, book, read_bookings, release_recorded
from state.connection import connect
from state.feeds import last_change
from state.queue import REQUEST_QUEUE, Outcome, Park
from state.requests import explain_request
from state.status import read_status
from state.store import Store
from tests.requests.test_races import OPERATOR
from tests.support.desk import Desk, stored

NODE_NAMES = [f"n{number:02}" for number in range(12)]
WEIGHT = 200
"""Makes a script's budget five slots."""


class Killed(Exception):
    pass


class Observed(Store):
    """Calls `after` with each script's name. With `repeats`, the first reply of each is lost."""

    after, repeats = None, False

    def run(self, script, /, *attached, **fields):
        if self.repeats and script == "reserve" and not fields.get("is_last"):
            super().run(script, *attached, **fields)
        result = super().run(script, *attached, **fields)
        if after := self.after:
            self.after = None
            after(script)
            self.after = after
        return result


class Ledger:
    """Nodes of 4 CPUs, and the request `big`."""

    def __init__(self, redis, nodes=NODE_NAMES):
        self.desk = Desk(redis, Observed).open_gate()
        self.store, self.redis = self.desk.store, redis
        self.desk.see(NODES, *(node(name, cpu=4, resources={"pods": 10_000}) for name in nodes))
        self.request = self.ask("big")

    def ask(self, name):
        self.desk.see(REQUESTS, asked := stored(request(name, {"pods": 1})))
        return Request.cut(asked)

    def book(self, *changes):
        return book(self.store, "worker", self.desk.snapshot().position, changes)

    def read(self):
        return read_bookings(self.store, [self.request]).get("big")

    def settle(self):
        while self.has("transitions"):
            self.store.run("advance")

    def has(self, key):
        return bool(self.redis.exists(self.store.key(key)))

    def cpu(self):
        """By node, having checked that the totals are the sum of the holds."""
        snapshot, cpu = self.desk.snapshot(), Counter()
        for name in NODE_NAMES:
            used = total(hold.amounts for hold in snapshot.holds.values() if hold.node == name)
            assert self.desk.used(name) == used
            cpu[name] = used.get("cpu", 0)
        return +cpu

    def open_slots(self):
        """As a consumer finds them."""
        return sum(map(len, self.desk.snapshot().view(Slots).open_to(self.request.tickets[0])))

    def place(self, manifest, where, *, coupled=False, slot=""):
        self.desk.see(PODS, manifest)
        batch = self.desk.take()
        hold = hold_for(Pod.decode(batch.items[0].body), where, HoldState.BINDING)._replace(slot=slot)
        position = self.desk.snapshot().position
        return bool(ledger.commit(self.store, batch.owner, position, [Placement(hold, coupled)]))

    def let_the_draft_expire(self):
        key = self.store.key("transitions")
        for uid, text in self.redis.hgetall(key).items():
            self.redis.hset(key, uid, text.replace('"expires":', '"expires":-'))
        self.redis.delete(self.store.key("turn"))

    def leftovers(self):
        parts = {key.split(":")[2] for key in self.redis.keys(self.store.key("*"))}
        ours = "arrived booked bookings holds open reserved restoring slots spent steps tickets transitions"
        return parts & set(ours.split()) or self.has("objects:unsettled-bookings")


def change(asked, nodes, *, cpu=1000, sets=1, revision=0, vacated=(), coupled=False):
    """A slot on each of the nodes, as often as it is named. The slots go round the sets."""
    shapes = [
        shape_of({"namespace": "default", "labels": {"set": str(each)}, "requests": {"cpu": cpu, "pods": 1}})
        for each in range(sets)
    ]
    slots = [Slot(slot_name(revision + 1, at), at % sets, name) for at, name in enumerate(sorted(nodes))]
    pod_sets = tuple(PodSet(shape, len(slots) // sets) for shape in shapes)
    return Change(asked, revision, pod_sets, slots, vacated, coupled)


def provisioned(name, booking):
    asked = stored(request(name, {"pods": 1}))
    return asked | {"status": {"provisioningClassDetails": write_record(booking)}}


@pytest.fixture
def redis(redis_url):
    with connect(redis_url, "berth") as client:
        yield client


@pytest.fixture
def made(redis, monkeypatch):
    monkeypatch.setattr(booking_steps, "weight_of", lambda sets, runs: WEIGHT)
    monkeypatch.setattr(bookings, "_PAUSE_SECONDS", 0)
    return Ledger(redis)


def test_no_script_of_a_large_bookings_life_runs_more_commands_than_a_thousand_slots_take(redis):
    made, size = Ledger(redis, NODE_NAMES[:2]), 3000
    made.desk.see(PODS, *(pod(f"p{at}", "1m", consumes="big", node="n00") for at in range(600)))
    counts = []

    def count(script):
        counts.append(sum(each["calls"] for each in redis.info("commandstats").values()))
        redis.config_resetstat()

    redis.config_resetstat()
    made.store.after = count
    assert made.book(change(made.request, NODE_NAMES[:2] * (size // 2), cpu=1))
    made.settle()
    booking = made.read()
    assert (len(booking.slots), len(booking.arrived)) == (size - 600, 600)
    release_recorded(made.store, [Recorded("big", booking.revision)])
    made.desk.lose(REQUESTS, "big")
    made.settle()
    assert not made.has("slots:big")
    assert max(counts) < 14_000
    assert sum(counts) > 3 * 14_000, "the booking is too small to show the bound"


@pytest.mark.parametrize("repeats", [False, True])
def test_between_any_two_scripts_there_is_all_of_a_booking_or_none(made, repeats):
    wanted = change(made.request, NODE_NAMES * 3, sets=2)
    seen = []

    def look(script):
        booking = made.read()
        seen.append((script, booking and len(booking.slots), made.open_slots(), made.cpu()))

    made.store.after, made.store.repeats = look, repeats
    assert made.book(wanted) == {"big"}
    made.settle()
    assert {each[1:3] for each in seen} == {(0, 0), (None, 0), (36, 36)}
    written = [cpu for script, *_, cpu in seen if script == "advance"]
    assert len(written) > 3
    assert all(cpu == dict.fromkeys(NODE_NAMES, 3000) for cpu in written)
    assert list(made.read().slots) == sorted(wanted.added)
    assert {hold.amounts["cpu"] for hold in made.desk.snapshot().holds.values()} == {1000}


def test_a_node_whose_slots_take_many_scripts_keeps_exactly_their_room(made):
    assert made.book(change(made.request, ["n00"] * 30, cpu=100, sets=2))
    while made.has("transitions"):
        assert made.cpu() == {"n00": 3000}
        made.store.run("advance")
    assert (made.cpu(), made.open_slots()) == ({"n00": 3000}, 30)


@pytest.mark.parametrize("scripts", range(1, 6))
def test_a_worker_that_dies_before_the_last_part_leaves_nothing(made, scripts):
    wanted, ran = change(made.request, NODE_NAMES * 2), []

    def die(script):
        ran.extend([script] * (script == "reserve"))
        if len(ran) == scripts:
            raise Killed

    made.store.after = die
    with suppress(Killed):
        made.book(wanted)
    made.let_the_draft_expire()
    made.settle()
    if scripts == 5:  # three reserve room, one queues the steps, and one commits
        assert len(made.read().slots) == 24
    else:
        assert (made.read(), made.cpu(), made.leftovers()) == (Booking(), {}, False)
        assert made.book(wanted)


@pytest.mark.parametrize("scripts", [1, 4, 5, 7, 11])
def test_a_request_that_is_deleted_at_any_step_leaves_nothing(made, scripts):
    ran = []

    def delete(script):
        ran.append(script)
        if len(ran) == scripts:
            made.desk.lose(REQUESTS, "big")

    made.store.after = delete
    made.book(change(made.request, NODE_NAMES * 3))
    made.settle()
    assert len(ran) >= scripts
    assert (made.cpu(), made.leftovers(), made.has("revisions"), made.has("turn")) == (
        {},
        False,
        False,
        False,
    )


def test_others_are_placed_while_the_slots_are_written_but_not_in_their_room(made):
    assert made.book(change(made.request, NODE_NAMES * 3))
    assert made.read() is None
    assert (made.place(pod("large", 2), "n11"), made.place(pod("small", 1), "n11")) == (False, True)
    assert not made.place(pod("early", 1, consumes="big"), "n00", slot=slot_id("big", "1.0"))
    made.settle()
    assert (made.open_slots(), made.cpu()["n11"]) == (36, 4000)
    assert made.place(pod("own", 1, consumes="big"), "n00", slot=slot_id("big", "1.0"))


def test_room_that_went_before_a_later_part_undoes_the_earlier_ones(made):
    position = made.desk.snapshot().position
    assert made.place(pod("other", 2), "n11")
    assert not book(made.store, "worker", position, [change(made.request, NODE_NAMES * 3)])
    assert not made.has("turn")
    made.settle()
    assert (made.read(), made.cpu()) == (Booking(), {"n11": 2000})


@pytest.mark.parametrize("coupled", [False, True])
def test_a_long_reservation_gives_way_and_falls_only_with_a_coupled_pod(made, coupled):
    placed = []

    def place(script):
        if script == "reserve" and not placed and not made.has("turn"):
            placed.append((len(made.cpu()), made.place(pod("other", 1), "n11", coupled=coupled)))

    made.store.after = place
    is_made = bool(made.book(change(made.request, NODE_NAMES * 3, sets=3, coupled=True)))
    assert (placed, is_made) == ([(len(NODE_NAMES), True)], not coupled)


def test_a_large_change_holds_the_old_room_until_it_is_recorded(made):
    made.book(change(made.request, NODE_NAMES[:6] * 2))
    made.settle()
    old = made.read()
    assert made.book(change(made.request, NODE_NAMES[6:] * 2, revision=old.revision, vacated=old.slots))
    made.desk.see(PODS, pod("meanwhile", 1, consumes="big", node="n11"))
    assert not made.book(change(made.request, ["n00"], revision=old.revision + 1))
    made.settle()
    new = made.read()
    assert ({slot.node for slot in new.slots}, len(new.slots)) == (set(NODE_NAMES[6:]), 11)
    assert made.cpu() == dict.fromkeys(NODE_NAMES, 2000)
    release_recorded(made.store, [Recorded("big", new.revision)])
    assert made.has("transitions")
    assert (made.read(), made.open_slots()) == (new._replace(unrecorded_since=0), 11)
    made.settle()
    assert made.cpu() == dict.fromkeys(NODE_NAMES[6:], 2000)


def test_a_batch_takes_several_scripts_and_gives_up_what_a_turn_has_no_room_for(made):
    changes = [change(made.ask(f"r{at}"), [name] * 4, coupled=True) for at, name in enumerate(NODE_NAMES)]
    assert made.book(*changes) == {f"r{at}" for at in range(6)}
    assert (made.cpu(), made.has("turn")) == (dict.fromkeys(NODE_NAMES[:6], 4000), False)


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_booking_that_is_read_in_pages_is_as_of_one_moment(made, is_recorded):
    made.book(change(made.request, NODE_NAMES * 3))
    made.settle()
    before = made.read()

    def consume(script):
        if not made.has("assignments"):
            made.desk.see(PODS, pod("late", 1, consumes="big", node="n00"))
            if is_recorded:
                release_recorded(made.store, [Recorded("big", before.revision + 1)])

    made.store.after = consume
    during = made.read()
    after = made.read()
    assert (len(after.slots), after.arrived) == (35, {"late"})
    assert during == (after if is_recorded else before)


@pytest.mark.parametrize("meanwhile", ["nothing", "a pod fails", "a replacement comes"])
def test_the_running_pods_and_kept_slots_of_a_booking_are_read_in_pages_too(made, meanwhile):
    def run(name, where):
        member = pod(name, 1, consumes="big", node=where)
        member["metadata"]["ownerReferences"] = [OPERATOR]
        made.desk.see(PODS, member)
        return member

    def fail(member):
        made.desk.feeds[PODS].append([last_change(PODS, stored(member))])
        made.desk.ingest(PODS)

    def interrupt(script):
        if happenings:
            happenings.pop()()

    made.book(change(made.request, NODE_NAMES * 2))
    made.settle()
    members = [run(f"p{at}", where) for at, where in enumerate(NODE_NAMES)]
    for member in members[:4]:
        fail(member)
    happenings = {"a pod fails": [lambda: fail(members[4])], "a replacement comes": [lambda: run("r", "n00")]}
    happenings, before = happenings.get(meanwhile, []), made.read()
    made.store.after = interrupt
    during = made.read()
    assert (
        "slots"
        not in made.store.run("read_bookings", requests=[bookings._question(made.request)])["views"][0]
    )
    assert (len(before.unused), len(before.kept), len(before.running)) == (12, 4, 8)
    assert during.slots == before.slots
    assert set(before.running) - set(during.running) == set(before.running) - set(made.read().running)
    assert set(during.running) <= set(before.running)


def test_the_gate_stays_shut_until_restored_bookings_hold_their_room(made):
    wanted = change(made.request, NODE_NAMES * 2)
    record = Booking(7, wanted.sets, tuple(wanted.added), frozenset({"counted"}))
    made.redis.flushall()
    made.desk = Desk(made.redis)
    made.store = made.desk.store
    consumers = [pod(name, 1, consumes="big", node="n00") for name in ("counted", "new")]
    listed = {REQUESTS: [provisioned("big", record)], PODS: consumers}
    for kind in made.desk.feeds:
        made.desk.list(kind, *listed.get(kind, ()))
    assert made.has("transitions")
    while made.has("transitions"):
        assert not read_status(made.store).gate_open
        made.store.run("advance")
    assert read_status(made.store).gate_open
    assert (made.read().revision, made.open_slots()) == (8, 23)
    assert made.cpu() == dict.fromkeys(NODE_NAMES, 2000) | {"n00": 3000}


def test_an_event_of_a_request_does_not_list_its_slots():
    wanted = change(None, NODE_NAMES * 1000)
    asked = Request.cut(provisioned("big", Booking(1, wanted.sets, tuple(wanted.added))))
    steps = explain_request(Settings(), asked, {})["stored"]["steps"]
    assert 0 < sum(map(len, steps)) < len(wanted.added) / 2


@pytest.mark.parametrize("is_parked", [False, True])
def test_a_booking_that_settles_wakes_its_request_unless_that_is_parked(made, is_parked):
    made.book(change(made.request, NODE_NAMES))
    made.settle()
    batch = queue.take(made.store, REQUEST_QUEUE, 1, 600)
    release_recorded(made.store, [Recorded("big", 1, closed=True)])
    park = Park("big", frozenset({NODES.name}), made.desk.snapshot().position) if is_parked else None
    rest = Outcome("big", park=park, wake_at=batch.now + 600)
    queue.settle(made.store, REQUEST_QUEUE, batch.owner, [rest])
    assert not queue.take(made.store, REQUEST_QUEUE, 1, 600).items
    made.settle()
    assert bool(queue.take(made.store, REQUEST_QUEUE, 1, 600).items) != is_parked
