"""Changes to devices reach the pods, gangs and bookings that they bear on, for each sort of device."""

from itertools import cycle, product

import pytest

from berth.model.kinds import DEVICE_CLASSES, SLICES, TAINT_RULES
from berth.model.requests.request import BOOKING_DEGRADED
from berth_cli.sandbox.objects import node
from tests.devices.objects import DRIVER, GPU, allocation, claim, device_class, resource_slice, taint_rule
from tests.gangs.preemption.test_devices import SORTS

ASKERS = ("pod", "gang", "request")


def ask(office, sort, asker):
    """For both halves of a node."""
    if asker == "request":
        office.ask("new", 2, template=sort.template(1))
    return office.run(*{"pod": sort.pod("new", 2), "gang": sort.gang("new", 2)}.get(asker, ()))


def has_room(office):
    return bool(office.bound("new") or office.slots())


def obstacles(sort):
    """For each: what stands in the way, and the manifest that clears it, or the object that is to go."""
    whole = resource_slice("a", sort.devices, sets=sort.sets)
    devices, serving = whole["spec"]["devices"], device_class(extendedResourceName=GPU)
    tainted = [each | {"taints": [{"key": "k", "effect": "NoExecute"}]} for each in devices]
    outsider = claim("outsider") | {"status": {"allocation": allocation("a", devices[0]["name"])}}
    return {
        "a rule goes": (taint_rule("r", driver=DRIVER), (TAINT_RULES, "r")),
        "a rule only informs": (taint_rule("r"), taint_rule("r", "None")),
        "a taint goes": (resource_slice("a", tainted, sets=sort.sets), whole),
        "a claim is freed": (outsider, claim("outsider")),
        "a slice comes": ((SLICES, "a"), whole),
        "a slice comes in reach": (resource_slice("a", devices, sets=sort.sets, nodeName="b"), whole),
        "a class comes": ((DEVICE_CLASSES, "gpu"), serving),
        "a class selects more": (device_class("gpu", "false", extendedResourceName=GPU), serving),
    }


def change(office, what):
    office.api.delete(*what) if isinstance(what, tuple) else office.api.put(what)
    return office.run()


@pytest.mark.parametrize(
    ("sort", "asker", "name"),
    [(*pair, name) for pair, name in zip(product(SORTS, ASKERS), cycle(obstacles(SORTS["whole"])))],
)
def test_what_waits_is_woken(office, sort, asker, name):
    sort = SORTS[sort]
    obstacle, cure = obstacles(sort)[name]
    office = change(office(*sort.cluster("a")), obstacle)
    assert not has_room(ask(office, sort, asker))
    assert has_room(change(office, cure))


@pytest.mark.parametrize("asker", ASKERS)
def test_what_waits_for_a_plain_resource_is_woken_when_a_class_comes_to_serve_it(office, asker):
    office = office(node("a"), resource_slice("a", 2), device_class())
    assert not has_room(ask(office, SORTS["extended"], asker))
    assert has_room(office.run(device_class(extendedResourceName=GPU)))


@pytest.mark.parametrize(
    ("sort", "name"),
    [
        ("whole", "a class comes"),
        ("shared", "a class selects more"),
        ("partitioned", "a claim is freed"),
        ("extended", "a class comes"),
    ],
)
def test_a_booking_loses_its_devices_and_gets_them_back(office, sort, name):
    sort = SORTS[sort]
    obstacle, cure = obstacles(sort)[name]
    office = ask(office(*sort.cluster("a")), sort, "request")
    assert change(office, obstacle).request("new").since(BOOKING_DEGRADED)
    assert not change(office, cure).request("new").since(BOOKING_DEGRADED)
    assert office.slots() == {"a": 2}


def test_booked_partitions_go_only_to_the_consumers_even_after_a_rebuild(office):
    sort = SORTS["partitioned"]
    office = ask(office(*sort.cluster("a")), sort, "request")
    office.rebuild()
    assert office.run(*sort.pod("half"), *sort.pod("both", 2)).bound() == {}
    office.run(*sort.pod("one", consumes="new"), *sort.pod("two", consumes="new"))
    assert office.bound() == {"one": "a", "two": "a"}


@pytest.mark.parametrize(("scarce", "nodes"), [("", 2), ("gpu", 1)])
@pytest.mark.parametrize(("sort", "asker"), [("extended", "gang"), ("shared", "request")])
def test_gangs_and_bookings_strand_the_least(office, sort, asker, scarce, nodes):
    sort = SORTS[sort]
    office = office(*sort.cluster("ab"), scarce_resources=scarce)
    if asker == "request":
        office.ask("new", 2, template=sort.template(1))
    office.run(*sort.gang("new", 2, cpu=1) if asker == "gang" else ())
    assert len({*office.slots(), *office.bound().values()}) == nodes
