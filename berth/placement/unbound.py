"""The pods that have no node yet, by the request or the gang that must count them."""

from collections.abc import Mapping

from berth.model.base import Slim
from berth.model.kinds import UNBOUND_PODS, Kind
from berth.model.requests.request import Request
from berth.model.requests.unbound import UnboundPod, unbound_tickets
from berth.placement.indexes import Index
from berth.placement.snapshot import Snapshot, View


class UnboundPods(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._by_ticket = Index[str, str, UnboundPod]()
        self._gated_by_ticket = Index[str, str, UnboundPod]()
        self._by_gang = Index[str, str, UnboundPod]()
        for uid, pod in snapshot.objects(UNBOUND_PODS).items():
            self.object_changed(UNBOUND_PODS, uid, None, pod)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if isinstance(old, UnboundPod):
            self._file(key, old, None)
        if isinstance(new, UnboundPod):
            self._file(key, new, new)

    def with_ticket(self, ticket: str) -> Mapping[str, UnboundPod]:
        """By UID."""
        return self._by_ticket.members(ticket)

    def gated_for(self, request: Request) -> list[UnboundPod]:
        return [pod for ticket in unbound_tickets(request) for pod in self._gated_by_ticket.values(ticket)]

    def waiting_apart(self, gang: str) -> Mapping[str, UnboundPod]:
        """By UID, the members that may be queued outside their gang, where its cycle cannot read them."""
        return self._by_gang.members(gang)

    def _file(self, uid: str, pod: UnboundPod, entry: UnboundPod | None) -> None:
        self._by_ticket.set(pod.ticket, uid, entry)
        if pod.gated_shape:
            self._gated_by_ticket.set(pod.ticket, uid, entry)
        if pod.gang:
            self._by_gang.set(pod.gang.key, uid, entry)
