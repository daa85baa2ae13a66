"""The open slots of every booking, and the bookings that each ticket leads to."""

from collections.abc import Iterator

import numpy as np

from berth.model.base import Slim
from berth.model.gangs.membership import is_gang_key
from berth.model.hold import Hold
from berth.model.kinds import OTHERS_REQUESTS, REQUESTS, UNSETTLED_BOOKINGS, Kind
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, request_of
from berth.model.requests.request import Request
from berth.placement.arrays import Counts, Mask
from berth.placement.snapshot import Snapshot, View


class Tickets(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._requests: dict[str, set[tuple[str, bool]]] = {}
        """Each one's UID, and whether Berth answers it."""
        for kind in (REQUESTS, OTHERS_REQUESTS):
            for uid, request in snapshot.objects(kind).items():
                self.object_changed(kind, uid, None, request)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        for ticket in old.tickets if isinstance(old, Request) else ():
            self._requests[ticket].discard((key, kind is REQUESTS))
            if not self._requests[ticket]:
                del self._requests[ticket]
        for ticket in new.tickets if isinstance(new, Request) else ():
            self._requests.setdefault(ticket, set()).add((key, kind is REQUESTS))

    def served(self, ticket: str) -> list[str]:
        """The UIDs of Berth's requests that the ticket leads to."""
        return sorted(uid for uid, is_served in self._requests.get(ticket, ()) if is_served)

    def is_known(self, ticket: str) -> bool:
        return ticket in self._requests


class Slots(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.by_request: dict[str, dict[str, dict[str, Hold]]] = {}
        """By UID, then by the key of the set's shape, then by id."""
        self._rows: dict[str, Counts] = {}

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if not hold.id.startswith(OPEN):
            return
        uid = request_of(hold.id)
        self._rows.pop(uid, None)
        sets, key = self.by_request.setdefault(uid, {}), hold.pod.shape.key
        if sign > 0:
            sets.setdefault(key, {})[hold.id] = hold
            return
        del sets[key][hold.id]
        if not sets[key]:
            del sets[key]
        if not sets:
            del self.by_request[uid]

    def bookings_of(self, pod: Pod) -> frozenset[str]:
        """The UIDs of the requests that the pod is a consumer of, or stands in for a pod of."""
        own = [request_of(pod.uid)] if pod.uid.startswith(OPEN) else []
        return frozenset((*own, *self.snapshot.view(Tickets).served(pod.shape.ticket)))

    def count_on(self, uid: str, nodes: Mask) -> int:
        if uid not in self._rows:
            row_of = self.snapshot.nodes.row_of
            sets = self.by_request[uid].values()
            self._rows[uid] = np.array([row_of[slot.node] for each in sets for slot in each.values()])
        return int(np.count_nonzero(nodes[self._rows[uid]]))

    def open_to(self, ticket: str) -> Iterator[list[Hold]]:
        """The slots of each set, of the bookings that are whole. A gang's key leads to its own."""
        unsettled = self.snapshot.objects(UNSETTLED_BOOKINGS)
        for uid in [ticket] if is_gang_key(ticket) else self.snapshot.view(Tickets).served(ticket):
            if uid not in unsettled:
                yield from (list(each.values()) for each in self.by_request.get(uid, {}).values())
