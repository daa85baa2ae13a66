"""No device, no share of one and no counter is given twice. A pool is one slice, named after its node."""

from collections import Counter

from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import amounts, devices_of, name_of, node_of

DRIVEN = "example.com/device"
"""On 1.30, the node label that names the one device which the driver has there."""
UNLIMITED = "nic"
"""On 1.30, the class that the driver can serve on any node, any number of times."""
_REQUEST = "ProvisioningRequest"


def conflicts(picture, claim, pool, name):
    """What would be given twice if the claim or request had this device, beside what the others have."""
    if _is_driven(claim):
        if driven_device(picture, claim, pool) != name:
            yield f"has {pool}/{name}, which its driver cannot give"
        return
    spec = picture.find("ResourceSlice", pool)["spec"]
    if not all(f'device.driver == "{spec["driver"]}"' in each for each in _selectors(claim)):
        yield f"does not select {pool}/{name}"
    devices = {each["name"]: each for each in spec["devices"]}
    others = _held_by_others(picture, claim, pool)
    sharers = [other for other, held in others if held == name]
    if sharers and not devices[name].get("allowMultipleAllocations"):
        yield f"shares a device with {name_of(sharers[0])}"
        return
    capacity = _values(devices[name].get("capacity", {}))
    if not sum((_asked(each) or capacity for each in (claim, *sharers)), Counter()) <= capacity:
        yield f"overdraws the capacity of {pool}/{name}"
    in_use = {name, *(held for _, held in others)}
    drawn = [each for held in in_use for each in devices[held].get("consumesCounters", ())]
    for counters in spec.get("sharedCounters", ()):
        own = (_values(each["counters"]) for each in drawn if each["counterSet"] == counters["name"])
        if not sum(own, Counter()) <= _values(counters["counters"]):
            yield f"overdraws the counters of {pool}/{counters['name']}"


def has_device(picture, name, node):
    """Whether the claim has a device on the node, or could get one."""
    if not (claim := picture.find("ResourceClaim", name)):
        return False
    if own := devices_of(claim):
        return own[0][0] == node
    return bool(driven_device(picture, claim, node)) if _is_driven(claim) else could_get(picture, claim, node)


def could_get(picture, claim, node):
    """Whether one of the node's published devices is left for the claim or request."""
    pool = picture.find("ResourceSlice", node)
    offered = pool["spec"]["devices"] if pool else ()
    return any(not any(conflicts(picture, claim, node, each["name"])) for each in offered)


def driven_device(picture, claim, node):
    """The device that the driver could give the claim there, if any."""
    if claim["spec"]["resourceClassName"] == UNLIMITED:
        return UNLIMITED
    if node not in picture.last_nodes:
        return None
    device = picture.domain(node, DRIVEN)
    return None if any(held == device for _, held in _held_by_others(picture, claim, node)) else device


def judge_devices(picture, old, new, seen):
    """Bookings, and the Bindings that follow a negotiation."""
    kind = new and new["kind"]
    if kind == read.CONTEXT:
        seen["negotiations"] += not old
    elif kind == _REQUEST and "resourceClaims" in picture.template(new):
        booked = read.booked_devices_of(new)
        if Counter(pool for pool, _ in set(booked)) != read.record_of(new)[0]:
            yield "lacks a device of its own for each slot"
        for pool, device in set(booked) - set(read.booked_devices_of(old or {})):
            seen["booked devices"] += 1
            yield from conflicts(picture, new, pool, device)
    elif kind == "Pod" and old and node_of(new) and not node_of(old):
        for name in read.device_claims_of(new):
            if (claim := picture.find("ResourceClaim", name)) and _is_driven(claim):
                users = claim["status"].get("reservedFor", ())
                if read.uid_of(new) not in (each["uid"] for each in users):
                    yield f"is bound, though claim {name} is not reserved for it"


def _held_by_others(picture, claim, pool):
    """A consumer's claim is named after its request, whose status may still list the device that it took."""
    holders = [
        *((each, devices_of(each)) for each in picture.all("ResourceClaim")),
        *((each, read.booked_devices_of(each)) for each in picture.all(_REQUEST)),
    ]
    return [
        (other, held)
        for other, devices in holders
        for at, held in devices
        if at == pool and not (_is_of(claim, other) or _is_of(other, claim))
    ]


def _is_of(claim, other):
    name = name_of(claim)
    return name_of(other) == (name if other["kind"] == claim["kind"] else name.rpartition("-")[0])


def _is_driven(claim):
    return "resourceClassName" in claim["spec"]


def _wanted(claim):
    """A ProvisioningRequest wants any whole device for each slot."""
    if claim["kind"] == _REQUEST:
        return {}
    (request,) = claim["spec"]["devices"]["requests"]
    return request["exactly"]


def _selectors(claim):
    """Each of the load's is true if it names the device's driver."""
    return [each["cel"]["expression"] for each in _wanted(claim).get("selectors", ())]


def _asked(claim):
    return amounts(_wanted(claim).get("capacity", {}).get("requests", {}))


def _values(named):
    return amounts({name: each["value"] for name, each in named.items()})
