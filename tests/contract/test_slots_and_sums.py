"""Slots repel but do not attract, room is kept only where it can be used, and what pods ask is added up."""

import pytest

from berth.model.hold import HoldState
from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.requests.booking import empty_slots
from berth.model.requests.request import Request
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.bookings.keeping import room_to_keep
from berth.placement.bookings.pod_sets import pod_sets_of
from berth.placement.filtering import filter_nodes, refusal_of
from berth.placement.placer import Placement, Placer, occupy
from berth_cli.sandbox.objects import ZONE, node, pod, pod_template, request
from tests.devices import objects as devices
from tests.support.constraints import avoiding, liking, near, skew, spread, term
from tests.support.world import World, stored
from tests.volumes.objects import (
    DRIVER,
    bound,
    capacity,
    claim,
    csi_driver,
    ephemeral,
    mounts,
    requiring,
    storage_class,
)

DB = {"labels": {"app": "db"}}
ZONES = [node("east", zone="east"), node("west", zone="west")]
NO_PEER = "2 node(s) didn't match pod affinity rules"


def asking(world, name, count, **template):
    world.put(pod_template(name, 1, **template))
    asked = Request.cut(stored(request(name, {name: count})))
    world.snapshot.put_object(REQUESTS, asked.uid, asked)
    return asked, pod_sets_of(world.snapshot, asked)


def book(world, name, count, **template):
    """Whether it fits. If so its slots stay."""
    asked, sets = asking(world, name, count, **template)
    found = fit(Placer(world.snapshot), asked, sets, empty_slots(sets, 1))
    if isinstance(found, Fit):
        occupy(world.snapshot, found.placements)
    return isinstance(found, Fit)


def test_a_slot_attracts_only_its_own_bookings_pods():
    world = World(*ZONES)
    assert book(world, "db", 1, **DB, nodeSelector={ZONE: "east"})
    assert world.verdict(pod("stranger", **near(term("db")))) == NO_PEER
    assert not book(world, "another", 1, **near(term("db")))
    assert world.verdict(pod("own", consumes="db", **near(term("db")))) == {"east"}
    assert world.verdict(pod("rival", **avoiding(term("db")))) == {"west"}
    assert world.verdict(pod("first-of-its-group", **DB, **near(term("db")))) == {"east", "west"}

    world.place(pod("db", consumes="db", **DB))
    assert world.verdict(pod("stranger", **near(term("db")))) == {"east"}


@pytest.mark.parametrize(("weight", "is_felt"), [(100, False), (-100, True)])
def test_a_preference_feels_only_a_slot_that_repels(weight, is_felt):
    def scores(slot, asker):
        world = World(*ZONES)
        assert book(world, "booked", 1, **slot)
        return world.scores(pod("p", **asker))

    wish = liking(term("db"), weight)
    assert (scores(DB, wish) != scores({}, {})) == (scores(wish, DB) != scores({}, {})) == is_felt


def test_a_slot_fills_its_domain_but_makes_no_room_in_another():
    world, spreading = World(*ZONES), DB | spread(skew("db"))
    assert book(world, "db", 1, **DB, nodeSelector={ZONE: "west"})
    assert world.verdict(pod("p", **spreading)) == {"east"}
    world.put(pod("running", node="east", **DB))
    assert world.verdict(pod("p", **spreading)) == {"west"}  # east would be 2 to 0 if the slot expired
    assert world.verdict(pod("own", consumes="db", **spreading)) == {"east", "west"}


IN_USE = {"allocation": devices.allocation("east", "gpu-0"), "reservedFor": [{"uid": "uid-used"}]}
KEPT = {
    "a volume's node affinity": (
        bound("data", terms=[requiring(ZONE, "In", "east")]),
        {"volumes": mounts("data")},
    ),
    "a volume's zone label": (bound("data", labels={ZONE: "east"}), {"volumes": mounts("data")}),
    "a storage class's zones": (
        [storage_class("fast", DRIVER, zones=["east"])],
        {"volumes": mounts(ephemeral(of="fast"))},
    ),
    "devices, though all are in use": (
        [
            devices.device_class(),
            devices.claim_template("one"),
            devices.resource_slice("east", 1),
            devices.claim("used") | {"status": IN_USE},
            devices.user("used", node="east"),
        ],
        devices.from_template("one"),
    ),
}


@pytest.mark.parametrize(("objects", "template"), KEPT.values(), ids=KEPT)
def test_room_is_kept_only_where_the_request_could_run(objects, template):
    world = World(*ZONES, pod("busy", 4, node="east"), *objects)
    assert [hold.node for hold in room_to_keep(world.snapshot, *asking(world, "r", 1, **template))] == [
        "east"
    ]


def test_a_refusal_changes_its_gist_with_its_objects_but_not_with_its_counts():
    def gist(asker):
        return refusal_of(world.snapshot, filter_nodes(world.snapshot, Pod.cut(stored(asker)))).gist

    world, askers = World(*ZONES), (pod("large", 9), pod("p", volumes=mounts("data-0", "data-1")))
    before = [*map(gist, askers)]
    world.put(node("third"), claim("data-0"))
    assert [old == gist(asker) for old, asker in zip(before, askers, strict=True)] == [True, False]


def disks(*objects, **more):
    """Node `small` is the emptier, and has 100Gi. Node `large` has 500Gi."""
    return World(
        *(node("small"), node("large"), pod("busy", 2, node="large")),
        *(storage_class("fast", DRIVER), csi_driver(storageCapacity=True)),
        *(capacity("small", "100Gi", on="small", **more), capacity("large", "500Gi", on="large")),
        *(claim(name, "60Gi", "fast") for name in "xy"),
        *objects,
    )


def test_the_new_volumes_of_one_pod_add_up():
    assert disks().choice(pod("p", volumes=mounts("x"))) == "small"
    assert disks().verdict(pod("p", volumes=mounts("x", "y"))) == {"large"}


def test_a_largest_volume_size_limits_each_volume_and_not_their_sum():
    world = disks(claim("u", "40Gi", "fast"), claim("v", "40Gi", "fast"), maximumVolumeSize="50Gi")
    assert world.verdict(pod("p", volumes=mounts("u", "v"))) == {"small", "large"}
    assert world.verdict(pod("p", volumes=mounts("x"))) == {"large"}


def test_a_new_volume_counts_once_and_until_its_claim_is_bound():
    world = disks()
    assert [each.hold.node for each in world.place(*(pod(n, volumes=mounts("x")) for n in "pq"))] == [
        "small"
    ] * 2
    other = pod("other", volumes=mounts("y"))
    assert world.verdict(other) == {"large"}
    world.put(claim("x", "60Gi", "fast", bound_to="made"))
    assert world.verdict(other) == {"small", "large"}


def test_nodes_that_share_a_capacity_share_its_limit():
    shared = capacity("east", "100Gi", nodeTopology={"matchLabels": {ZONE: "east"}})
    storage = storage_class("fast", DRIVER), csi_driver(storageCapacity=True), shared
    world = World(
        *(node(name, zone="east") for name in "ab"), *storage, *(claim(n, "60Gi", "fast") for n in "xy")
    )
    placed = world.place(*(pod(name, volumes=mounts(name)) for name in "xy"))
    assert [isinstance(each, Placement) for each in placed] == [True, False]


def test_the_volumes_of_a_booking_add_up_and_are_free_again_when_it_ends():
    world, template = disks(), {"volumes": mounts(ephemeral("250Gi", "fast"))}
    assert not book(world, "three", 3, **template)
    assert book(world, "two", 2, **template)
    assert world.verdict(pod("p", volumes=mounts("x"))) == {"small"}
    for hold in [each for each in world.snapshot.holds.values() if each.state is HoldState.SLOT]:
        world.snapshot.drop_hold(hold.id)
    assert world.verdict(pod("p", volumes=mounts("x"))) == {"small", "large"}
