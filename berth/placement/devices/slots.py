"""Whether a slot's devices are still there for its consumer."""

from berth.model.claim_takes import DEVICES, device_takes
from berth.model.hold import Hold
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import Unmet, require_unallocated, usable_from
from berth.placement.matching import matching_selector
from berth.placement.snapshot import Snapshot


def devices_are_lost(snapshot: Snapshot, slot: Hold, row: int) -> bool:
    """One was withdrawn by its driver, went out of the node's reach, or was given to a claim from outside."""
    if DEVICES not in slot.takes:
        return False
    inventory = snapshot.view(Inventory)
    for take in device_takes(slot.takes):
        try:
            require_unallocated(snapshot, take.claim, take.grants)
            nodes = usable_from(
                inventory, [each for each in take.grants if not inventory.may_return(each.id)]
            )
        except Unmet:
            return True
        if nodes and not matching_selector(snapshot.nodes, nodes)[row]:
            return True
    return False
