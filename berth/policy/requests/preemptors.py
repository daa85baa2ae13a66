"""Keeps room for a Workload that Kueue has evicted others for.

Kueue makes a preemptor's request only once its victims have stopped. Until that request is answered, the room
that they free is kept as for a starving request.
"""

from collections.abc import Collection

from berth.model.hold import Hold
from berth.model.kinds import KUEUE_WORKLOADS, REQUESTS
from berth.model.requests.booking import PodSet
from berth.model.requests.consumer import request_ticket, workload_ticket
from berth.model.requests.kueue import PREEMPTOR, KueueWorkload
from berth.model.requests.request import PROVISIONED, Request
from berth.model.shape import shape_of
from berth.placement.bookings.index import Tickets
from berth.placement.bookings.keeping import room_to_keep
from berth.placement.snapshot import Snapshot


def awaiting_room(snapshot: Snapshot, uid: str) -> KueueWorkload | None:
    """The Workload with that UID, unless it has room or no longer wants any."""
    found = next((each for each in snapshot.objects(KUEUE_WORKLOADS).values() if each.uid == uid), None)
    if not found or found.admitted or found.finished or found.terminating or not found.active:
        return None
    uids = snapshot.view(Tickets).served(workload_ticket(found.namespace, found.name))
    requests = [snapshot.objects(REQUESTS)[each] for each in uids]
    return None if any(each.since(PROVISIONED) and not each.ended_at for each in requests) else found


def evicted_for(snapshot: Snapshot, uid: str) -> list[KueueWorkload]:
    workloads = snapshot.objects(KUEUE_WORKLOADS).values()
    return [each for each in workloads if each.eviction and each.eviction.preemptor == uid]


def nodes_of(snapshot: Snapshot, victims: Collection[KueueWorkload]) -> set[str]:
    """The nodes where the victims still have pods. It goes through every hold, so ask seldom."""
    if not victims:
        return set()
    own = {workload_ticket(each.namespace, each.name) for each in victims}
    # Kueue has deleted their requests by now, whose names began with theirs.
    requests = tuple(request_ticket(each.namespace, f"{each.name}-") for each in victims)
    return {
        hold.node
        for hold in snapshot.holds.values()
        if (ticket := hold.pod.shape.ticket) and (ticket in own or ticket.startswith(requests))
    }


def room_for_preemptor(snapshot: Snapshot, workload: KueueWorkload, nodes: Collection[str]) -> list[Hold]:
    """On its victims' nodes, if those are known and large enough, since its flavor is yet to be chosen."""
    # With no age, it is ahead of all that have its priority.
    stand_in = Request(uid=PREEMPTOR + workload.uid, namespace=workload.namespace, name=workload.name)
    shared = {
        "namespace": workload.namespace,
        "priority": workload.priority,
        "tolerations": [{"operator": "Exists"}],
    }
    sets = [
        PodSet(shape_of(shared | {"requests": each.requests, "nodeSelector": each.node_selector}), each.count)
        for each in workload.pod_sets
        if each.count and each.requests
    ]
    for within in [snapshot.nodes.named(nodes), snapshot.nodes.present] if sets else []:
        if room := room_to_keep(snapshot, stand_in, sets, within, queues=False):
            return room
    return []
