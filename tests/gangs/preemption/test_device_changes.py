"""Pods, gangs and requests that wait for devices are woken by each change that lets them fit."""

import pytest

from berth.model.kinds import DEVICE_CLASSES, SLICES, TAINT_RULES
from berth.model.requests.request import BOOKING_DEGRADED
from berth_cli.sandbox.objects import node
from tests.devices.objects import DRIVER, GPU, allocation, claim, device_class, resource_slice, taint_rule
from tests.gangs.preemption.test_devices import SORTS, every_sort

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


@every_sort
@pytest.mark.parametrize("asker", ASKERS)
@pytest.mark.parametrize("name", obstacles(SORTS["whole"]))
def test_what_waits_is_woken(office, sort, asker, name):
    obstacle, cure = obstacles(sort)[name]
    office = change(office(*sort.cluster("a")), obstacle)
    assert not has_room(ask(office, sort, asker))
    assert has_room(change(office, cure))


@pytest.mark.parametrize("asker", ASKERS)
def test_what_waits_for_a_plain_resource_is_woken_when_a_class_comes_to_serve_it(office, asker):
    office = office(node("a"), resource_slice("a", 2), device_class())
    assert not has_room(ask(office, SORTS["extended"], asker))
    assert has_room(office.run(device_class(extendedResourceName=GPU)))


@every_sort
@pytest.mark.parametrize("name", obstacles(SORTS["whole"]))
def test_a_booking_loses_its_devices_and_gets_them_back(office, sort, name):
    obstacle, cure = obstacles(sort)[name]
    office = ask(office(*sort.cluster("a")), sort, "request")
    assert change(office, obstacle).request("new").since(BOOKING_DEGRADED)
    assert not change(office, cure).request("new").since(BOOKING_DEGRADED)
    assert office.slots() == {"a": 2}


@every_sort
def test_booked_devices_go_only_to_the_consumers_even_after_a_rebuild(office, sort):
    office = ask(office(*sort.cluster("a")), sort, "request")
    office.rebuild()
    assert office.run(*sort.pod("half"), *sort.pod("both", 2)).bound() == {}
    office.run(*sort.pod("one", consumes="new"), *sort.pod("two", consumes="new"))
    assert office.bound() == {"one": "a", "two": "a"}


@every_sort
@pytest.mark.parametrize("asker", ["gang", "request"])
@pytest.mark.parametrize(("scarce", "nodes"), [("", 2), (GPU, 1), ("gpu", 1)])
def test_gangs_and_bookings_strand_the_least(office, sort, asker, scarce, nodes):
    cluster = [*sort.cluster("ab")]
    office = office(*cluster, scarce_resources=scarce)
    if asker == "request":
        office.ask("new", 2, template=sort.template(1))
    office.run(*sort.gang("new", 2, cpu=1) if asker == "gang" else ())
    assert len({*office.slots(), *office.bound().values()}) == nodes
