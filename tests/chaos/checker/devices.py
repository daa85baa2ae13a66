"""No device, no share of one and no counter is given twice. A pool is one slice, named after its node."""

from collections import Counter

from tests.chaos.checker.picture import amounts, devices_of, name_of


def conflicts(picture, claim, pool, name):
    """What would be given twice if the claim had this device, beside what the other claims have."""
    spec = picture.find("ResourceSlice", pool)["spec"]
    devices = {each["name"]: each for each in spec["devices"]}
    others = [
        (other, held)
        for other in picture.all("ResourceClaim")
        for at, held in devices_of(other)
        if at == pool and name_of(other) != name_of(claim)
    ]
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
    claim, pool = picture.find("ResourceClaim", name), picture.find("ResourceSlice", node)
    if not (claim and pool):
        return False
    if own := devices_of(claim):
        return own[0][0] == node
    return any(not any(conflicts(picture, claim, node, each["name"])) for each in pool["spec"]["devices"])


def _asked(claim):
    (request,) = claim["spec"]["devices"]["requests"]
    return amounts(request["exactly"].get("capacity", {}).get("requests", {}))


def _values(named):
    return amounts({name: each["value"] for name, each in named.items()})
