"""Finds the slots that their nodes can no longer honour."""

from collections import Counter

from berth.model.hold import Hold
from berth.model.requests.booking import SPENT, Booking, PodSet, Slot, slot_id
from berth.model.requests.request import Request
from berth.placement.arrays import Mask
from berth.placement.bookings.index import eligible
from berth.placement.devices.slots import devices_are_lost
from berth.placement.rules.host_ports import HostPorts
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time


def damaged(snapshot: Snapshot, request: Request, booking: Booking) -> list[Slot]:
    """Those whose node went, turned their pods away, or was overfilled; of the last, no more than needed."""
    allowed: dict[int, Mask] = {}
    excess: dict[int, Counter[str]] = {}
    resources = {name for each in booking.sets for name in each.shape.requests}
    found = []
    for slot in booking.slots:
        check_time()
        if (hold := snapshot.holds.get(slot_id(request.uid, slot.name))) is None:
            continue  # it has no room, or a consumer is being bound to it
        row = snapshot.nodes.row_of[hold.node]
        if slot.set not in allowed:
            allowed[slot.set] = _allowed(snapshot, booking.sets[slot.set], hold)
        if row not in excess:
            excess[row] = _excess(snapshot, row, resources)
        overfilled = any(excess[row][resource] > 0 for resource in hold.amounts)
        robbed = _ports_are_taken(snapshot, hold, row) or devices_are_lost(snapshot, hold, row)
        if overfilled or robbed or not allowed[slot.set][row]:
            excess[row].subtract(hold.amounts)
            found.append(slot)
    return found


def _allowed(snapshot: Snapshot, pod_set: PodSet, hold: Hold) -> Mask:
    nodes = eligible(snapshot, hold.pod)
    if pod_set.domain is None:
        return nodes
    return nodes & snapshot.nodes.label(pod_set.topology).among([pod_set.domain])


def _excess(snapshot: Snapshot, row: int, resources: set[str]) -> Counter[str]:
    """How far the node is over, not counting what slots have already given up."""
    nodes = snapshot.nodes
    over = Counter({name: int(nodes.used[name][row] - nodes.allocatable[name][row]) for name in resources})
    if any(amount > 0 for amount in over.values()):
        for hold in snapshot.holds_at[row].values():
            if hold.id.startswith(SPENT):
                over.subtract(hold.amounts)
    return over


def _ports_are_taken(snapshot: Snapshot, hold: Hold, row: int) -> bool:
    if not hold.pod.shape.ports:
        return False
    with snapshot.what_if():
        for each in list(snapshot.holds_at[row]):
            if each == hold.id or each.startswith(SPENT):
                snapshot.drop_hold(each)
        rejections = HostPorts().rejections(snapshot, hold.pod, snapshot.nodes.present)
        return any(rejection.nodes[row] for rejection in rejections)
