"""Checks that devices which were chosen earlier, for a hold or a slot, can still be had."""

from collections.abc import Iterable

from berth.model.claims import (
    ClaimSpec,
    Grant,
)
from berth.model.kinds import (
    DEVICE_CLASSES,
)
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import Unschedulable


def require_unallocated(inventory: Inventory, uid: str, grants: tuple[Grant, ...]) -> None:
    """Raises `Unschedulable` if claims other than the one with this UID leave too little for the grants."""
    usage = inventory.allocated
    with usage.including(uid, grants):
        for grant in grants:
            if not grant.admin and (usage.is_contested(grant.id) or inventory.is_overdrawn(usage, grant.id)):
                device = "/".join(grant.id)
                raise Unschedulable(
                    "DeviceTaken", "device {device} was allocated to another claim", device=device
                )


def require_tolerated(inventory: Inventory, spec: ClaimSpec, grants: Iterable[Grant]) -> None:
    """Raises `Unschedulable` if a device has been tainted since it was chosen."""
    tolerations = {each.name: each.tolerations for request in spec.requests for each in request}
    for grant in grants:
        found = inventory.find(grant.id)
        if found and not found.is_tolerated(tolerations.get(grant.request, ())):
            raise Unschedulable("DeviceTainted", "device {device} is tainted", device="/".join(grant.id))


def still_suits(inventory: Inventory, spec: ClaimSpec, grant: Grant) -> bool:
    """Whether its request would get as much of the device again, whatever slices and classes now say."""
    found, classes = inventory.find(grant.id), inventory.snapshot.objects(DEVICE_CLASSES)
    asked = next((each for request in spec.requests for each in request if each.name == grant.request), None)
    if found is None or asked is None:
        return False
    return (
        asked.device_class in classes
        and found.is_selected(classes[asked.device_class].selectors + asked.selectors)
        and found.is_tolerated(asked.tolerations)
        and found.cost(asked.capacity) is not None
        and (not grant.share or found.consumed_capacity(asked.capacity) == grant.consumed)
    )
