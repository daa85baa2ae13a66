"""How much of each node is booked, and which pods that keeps out."""

from itertools import islice

from berth.model.cures import booking_cure
from berth.model.hold import Hold
from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, SPENT
from berth.model.requests.request import PROVISIONED
from berth.placement.arrays import Mask, Totals
from berth.placement.bookings.index import Slots
from berth.placement.filtering import filter_nodes
from berth.placement.nominees import HoldsByShape, room_for
from berth.placement.profile import rules_for
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced

_MOST_LIFTED = 2000


class Booked(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.totals = Totals(snapshot.nodes.size)
        """Of the open slots."""
        self.open = HoldsByShape()
        self.spent: set[str] = set()
        """The holds that go once their requests' statuses are written."""

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if hold.id.startswith(OPEN):
            self.totals.add(row, hold.amounts, sign)
            self.open.add(hold, sign)
        elif hold.id.startswith(SPENT):
            (self.spent.add if sign > 0 else self.spent.discard)(hold.id)


def lift_spent(snapshot: Snapshot) -> bool:
    """Takes out the room that slots have given up, and says if there was any. Use it inside `what_if`."""
    spent = list(islice(snapshot.view(Booked).spent, _MOST_LIFTED))
    for hold_id in paced(spent):
        snapshot.drop_hold(hold_id)
    return bool(spent)


def announcements(snapshot: Snapshot) -> frozenset[str]:
    """The cures that the announcing of each new booking will offer. Only after that can it make way."""
    requests = map(snapshot.objects(REQUESTS).get, snapshot.view(Slots).by_request)
    return frozenset(booking_cure(each.uid) for each in requests if each and not each.since(PROVISIONED))


def roomy_without_slots(snapshot: Snapshot, pod: Pod) -> Mask:
    """The nodes that would have the resources for the pod if they had no open slots."""
    booked, nodes = snapshot.view(Booked).totals, snapshot.nodes.present
    for resource, room in room_for(snapshot, pod).items():
        nodes = nodes & (room + booked[resource] >= pod.shape.requests[resource])
    return nodes


def nodes_lost_to_slots(snapshot: Snapshot, pod: Pod) -> Mask:
    """For a pod that fits nowhere: the nodes that would take it but for open slots."""
    if not (nodes := roomy_without_slots(snapshot, pod)).any():
        return nodes
    rules = [rule for rule in rules_for(snapshot, pod.shape) if not rule.sums]
    with snapshot.what_if():
        for slot in list(islice(snapshot.view(Booked).open.affecting(snapshot, pod, rules), _MOST_LIFTED)):
            snapshot.drop_hold(slot.id)
        return filter_nodes(snapshot, pod, nodes, rules).feasible
