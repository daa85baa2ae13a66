"""Writes out a claim's `status.allocation` from the devices that were chosen for it."""

from berth.model.base import Raw
from berth.model.claims import Grant, ResourceClaim
from berth.model.kinds import DEVICE_CLASSES
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import Unschedulable, require_unallocated, usable_from
from berth.placement.snapshot import Snapshot


def allocation_for(snapshot: Snapshot, key: str, raw: Raw, grants: tuple[Grant, ...]) -> Raw:
    """`raw` is the whole claim, unallocated. Raises `Unschedulable` if the choice no longer holds."""
    require_unallocated(snapshot, key, grants)
    devices: Raw = {"results": [_result(grant) for grant in grants], "config": _config(snapshot, raw, grants)}
    allocation: Raw = {"devices": devices}
    if nodes := usable_from(snapshot.view(Inventory), grants):
        allocation["nodeSelector"] = nodes.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    return allocation


def _result(grant: Grant) -> Raw:
    result = {"request": grant.request, "driver": grant.driver, "pool": grant.pool, "device": grant.device}
    return {**result, "adminAccess": True} if grant.admin else result


def _config(snapshot: Snapshot, raw: Raw, grants: tuple[Grant, ...]) -> list[Raw]:
    """The classes' configuration and then the claim's, which wins, for the alternatives chosen."""
    chosen = {grant.request for grant in grants}
    by_class: dict[str, list[str]] = {}
    for request in ResourceClaim.cut(raw).spec.requests:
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
