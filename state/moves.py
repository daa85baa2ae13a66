"""Changes that reach other requests' bookings: moving their slots, and displacing them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from berth.model.requests.booking import Booking, slot_id
from berth.model.requests.request import Request
from berth.placement.bookings.displacing import MARK_SECONDS, Victim
from berth.placement.bookings.moving import Move, ReadBookings
from berth.placement.snapshot import Snapshot
from berth.policy.requests.terms import is_large
from state.bookings import Change, give_up, in_one_step, read_bookings
from state.holds import in_text
from state.nominations import nominate
from state.queue import REQUEST_QUEUE, offer
from state.store import Store


def reader(store: Store) -> ReadBookings:
    """It leaves large bookings out, since those take too long to read."""

    def read(requests: Sequence[Request]) -> Mapping[str, Booking]:
        return read_bookings(store, [each for each in requests if not is_large(each)])

    return read


def move(store: Store, owner: str, snapshot: Snapshot, moves: Sequence[Move]) -> bool:
    """Makes all the moves or none, and wakes their requests to record them. Ends the turn."""
    growth = defaultdict[str, Counter[str]](Counter)
    for each in moves:
        for slot in each.added:
            growth[slot.node].update(each.sets[slot.set].shape.requests)
    for each in moves:
        for slot in each.vacated:
            # A kept slot has the size of the pod that left, which need not be its set's.
            if slot.node in growth and (hold := snapshot.holds.get(slot_id(each.request.uid, slot.name))):
                growth[slot.node].subtract(hold.amounts)
    result = store.run(
        "move",
        owner=owner,
        position=snapshot.position,
        coupled=any(each.coupled for each in moves),
        changes=[in_one_step(Change(*each)) for each in moves],
        needs={node: in_text(+amounts) for node, amounts in growth.items()},
    )
    return bool(result["done"])


def displace(store: Store, owner: str, victims: Sequence[Victim]) -> None:
    """Frees the kept slots. Marks the bookings and wakes their requests; a mark expires by itself."""
    for each in victims:
        if each.is_kept:
            give_up(store, each.request.uid, [slot.id.rpartition("/")[2] for slot in each.slots])
    if new := [each for each in victims if not (each.is_marked or each.is_kept)]:
        nominate(store, [each.mark for each in new], MARK_SECONDS, owner=owner)
        offer(store, REQUEST_QUEUE, woken=[each.request.uid for each in new])
