"""Writes out a claim's `status.allocation` from the devices that were chosen for it."""

from berth.model.base import Raw
from berth.model.claims import ClaimSpec, Grant, ResourceClaim
from berth.model.kinds import DEVICE_CLASSES
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import Unschedulable, published, usable_from
from berth.placement.devices.rechecks import require_tolerated, require_unallocated
from berth.placement.snapshot import Snapshot


def allocation_for(snapshot: Snapshot, raw: Raw, grants: tuple[Grant, ...], node: str, time: str) -> Raw:
    """`raw` is the whole claim, unallocated. Raises `Unschedulable` if the choice no longer holds."""
    inventory, claim = snapshot.view(Inventory), ResourceClaim.cut(raw)
    require_unallocated(inventory, claim.uid, grants)
    require_tolerated(inventory, claim.spec, grants)
    tolerations = _tolerations(raw)
    results = [_result(inventory, grant, tolerations.get(grant.request)) for grant in grants]
    allocation: Raw = {"devices": {"results": results, "config": _config(snapshot, raw, claim.spec, grants)}}
    if nodes := usable_from(inventory, grants, node):
        allocation["nodeSelector"] = nodes.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if any("bindingConditions" in each for each in results):
        allocation["allocationTimestamp"] = time
    return allocation


def _result(inventory: Inventory, grant: Grant, tolerations: list[Raw] | None) -> Raw:
    device = published(inventory, grant).device
    fields = {
        "request": grant.request,
        "driver": grant.driver,
        "pool": grant.pool,
        "device": grant.device,
        "adminAccess": grant.admin,
        "shareID": grant.share,
        "consumedCapacity": dict(grant.consumed),
        "tolerations": tolerations,
        "bindingConditions": list(device.binding_conditions),
        "bindingFailureConditions": list(device.binding_failure_conditions),
    }
    return {name: value for name, value in fields.items() if value}


def _tolerations(raw: Raw) -> dict[str, list[Raw] | None]:
    """By request, as written: the controller that evicts for device taints reads them in the results."""
    found = {}
    for request in (raw["spec"].get("devices") or {}).get("requests") or ():
        found[request["name"]] = (request.get("exactly") or {}).get("tolerations")
        for each in request.get("firstAvailable") or ():
            found[f"{request['name']}/{each['name']}"] = each.get("tolerations")
    return found


def _config(snapshot: Snapshot, raw: Raw, spec: ClaimSpec, grants: tuple[Grant, ...]) -> list[Raw]:
    """The classes' configuration and then the claim's, which wins, for the alternatives chosen."""
    chosen = {grant.request for grant in grants}
    by_class: dict[str, list[str]] = {}
    for request in spec.requests:
        for each in request:
            if each.name in chosen:
                by_class.setdefault(each.device_class, []).append(each.name)
    config = []
    for name, requests in by_class.items():
        device_class = snapshot.objects(DEVICE_CLASSES).get(name)
        if device_class is None:
            raise Unschedulable(f"device class {name} does not exist")
        config += [{**each, "source": "FromClass", "requests": requests} for each in device_class.config]
    chosen |= {name.partition("/")[0] for name in chosen}
    return config + [
        {**each, "source": "FromClaim"}
        for each in (raw["spec"].get("devices") or {}).get("config") or ()
        if not each.get("requests") or not chosen.isdisjoint(each["requests"])
    ]
