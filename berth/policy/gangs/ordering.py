"""What a gang that does not fit asks of the provider, by an atomic request of its own."""

from collections.abc import Sequence

from berth.model.gangs.orders import MOST_SETS, WantedSet, template_name, ticket_for
from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.requests import topology
from berth.model.requests.booking import PodSet
from berth.model.requests.request import Request
from berth.placement.bookings.index import Tickets
from berth.placement.gangs.gang import Gang
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.ask import ask_for


def request_of_gang(snapshot: Snapshot, key: str) -> Request | None:
    if not (requests := snapshot.objects(REQUESTS)):
        return None
    named = (requests[uid] for uid in snapshot.view(Tickets).served(ticket_for(key)))
    return max((each for each in named if each.gang), key=lambda each: each.created, default=None)


def wanted_sets(snapshot: Snapshot, gang: Gang, pods: Sequence[Pod]) -> list[WantedSet]:
    """For the pods that its minimum lacks. Empty if new nodes would be of no use, or cannot be planned."""
    if any(_needs_no_order(snapshot, pod) for pod in pods):
        return []
    ask, first, wanted = ask_for(snapshot, gang, pods), 0, []
    for each in ask.sets:
        wanted.append(_wanted(gang, each, ask.pods[first]))
        first += each.size
    return wanted if len(wanted) <= MOST_SETS else []


def is_for(request: Request, wanted: Sequence[WantedSet]) -> bool:
    return request.pod_sets == tuple((each.template, each.size) for each in wanted)


def _needs_no_order(snapshot: Snapshot, pod: Pod) -> bool:
    """It has a request of its user's, or cannot run on a node that is yet to come."""
    shape = pod.shape
    has_request = shape.ticket and snapshot.view(Tickets).is_known(shape.ticket)
    return bool(has_request or shape.claims or shape.runner or shape.problem)


def _wanted(gang: Gang, pod_set: PodSet, pod: Pod) -> WantedSet:
    asked = {
        topology.REQUIRED_ANNOTATION: pod_set.topology,
        topology.PREFERRED_ANNOTATION: pod_set.preferred,
        topology.GROUP_ANNOTATION: pod_set.group,
    }
    return WantedSet(
        template=template_name(gang.key, pod.uid, pod_set.domain),
        size=pod_set.size,
        pod=pod.name,
        uid=pod.uid,
        annotations=pod.shape.annotations | {name: value for name, value in asked.items() if value},
        node_selector={} if pod_set.domain is None else {pod_set.topology: pod_set.domain},
    )
