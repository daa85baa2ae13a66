"""A consumer waits for its request, or else part of a job would start on whatever room is free."""

from berth.model.cures import booking_cure
from berth.model.kinds import REQUESTS, UNSERVED, UNSETTLED_BOOKINGS
from berth.model.pod import Pod
from berth.model.requests.consumer import names_request
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.bookings.index import Tickets
from berth.placement.filtering import Refusal
from berth.placement.snapshot import Snapshot


def awaited_request(snapshot: Snapshot, pod: Pod) -> Request | None:
    """The pod's request, if that is yet to be provisioned or the ledger is still writing its slots."""
    if not pod.shape.ticket:
        return None
    for uid in snapshot.view(Tickets).served(pod.shape.ticket):
        request = snapshot.objects(REQUESTS)[uid]
        if request.since(PROVISIONED):
            if uid in snapshot.objects(UNSETTLED_BOOKINGS):
                return request
        elif not request.ended_at:
            return request
    return None


def held_back(snapshot: Snapshot, pod: Pod) -> Refusal | None:
    """Why the pod may not be placed yet, whatever room there is."""
    if (request := awaited_request(snapshot, pod)) is None:
        return None
    until = "to have its slots written" if request.since(PROVISIONED) else "to be provisioned"
    message = f'waiting for ProvisioningRequest "{request.name}" {until}'
    return Refusal(message, frozenset({booking_cure(request.uid)}))


def names_unseen_request(snapshot: Snapshot, pod: Pod) -> bool:
    """Whether the request that the pod names is missing, or its event is late."""
    ticket = pod.shape.ticket
    return (
        names_request(ticket)
        and REQUESTS.name not in snapshot.objects(UNSERVED)
        and not snapshot.view(Tickets).is_known(ticket)
    )
