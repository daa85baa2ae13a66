"""What the waiting pods of a gang are told."""

from collections import Counter

from berth.model.gangs.membership import Source
from berth.model.kinds import REQUESTS
from berth.model.quantity import spelled
from berth.model.requests.order import open_order
from berth.model.requests.request import PROVISIONED
from berth.placement.bookings.index import Tickets
from berth.placement.bookings.shortage import Lack, in_the_way, lacks_of
from berth.placement.gangs.gang import Gang, awaiting_requests, membership_of
from berth.placement.gangs.min_resources import Deficit
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.ordering import request_of_gang
from berth.policy.gangs.planning import Shortfall, is_complete
from berth.policy.requests.replacements import demand_of
from berth.policy.scale_up.outcome import progress

_MOST_NAMED = 3
_MOST_SETS_EXPLAINED = 64


def about(gang: Gang, text: str) -> str:
    return f'gang "{gang.name.name}": {text}'


def objection(snapshot: Snapshot, gang: Gang) -> str:
    """Why none of its pods is placed, whatever room there is. Empty if Berth looks for room."""
    if gang.problem:
        return about(gang, gang.problem)
    if gang.is_open or is_complete(gang):
        return ""
    return _incomplete(snapshot, gang) + _why_no_more_come(snapshot, gang)


def _why_no_more_come(snapshot: Snapshot, gang: Gang) -> str:
    """A controller may wait for these pods to run, as in a rolling update, or never want enough."""
    if gang.name.source is not Source.CONTROLLER or not gang.waiting:
        return ""
    kind, demand = (
        membership_of(gang.waiting[0]).controller.kind,
        demand_of(snapshot, gang.waiting[0].shape.job),
    )
    if demand and 0 < (at_once := demand.wanted + demand.needless) < gang.minimum.size:
        return f"; its {kind} runs only {at_once} at once"
    if kind == "StatefulSet" and len(gang.waiting) == 1 and not gang.waiting[0].gated:
        return "; a StatefulSet creates the others only with podManagementPolicy: Parallel"
    return ""


def _incomplete(snapshot: Snapshot, gang: Gang) -> str:
    size, consumers = gang.minimum.size, awaiting_requests(snapshot, gang)
    members = (*map(membership_of, gang.waiting), *(pod.gang for pod in consumers if pod.gang))
    absent = gang.missing.less(members)
    parts = [f"{size - absent.size} of {size} pods exist"]
    parts += [
        f'{count} more of "{role}" must come' for role, count in sorted(absent.roles.items())[:_MOST_NAMED]
    ]
    if gated := sum(pod.gated for pod in gang.waiting) + sum(bool(pod.gated_shape) for pod in consumers):
        parts.append(f"{gated} {'has' if gated == 1 else 'have'} scheduling gates")
    if held := sum(not pod.gated_shape for pod in consumers):
        parts.append(f"{held} {'waits' if held == 1 else 'wait'} for a ProvisioningRequest")
    return about(gang, "; ".join(parts))


def awaits_victims(gang: Gang) -> str:
    return about(gang, "waiting for the pods that it preempts to stop")


def does_not_fit(snapshot: Snapshot, gang: Gang, shortfall: Shortfall) -> str:
    """Members with a claim each are as many pod sets, so those that lack the same are counted together."""
    if shortfall.lacking:
        return about(gang, "; ".join(map(_short_of, shortfall.lacking[:_MOST_NAMED])))
    ordering = request_of_gang(snapshot, gang.key)
    if ordering and (order := open_order(ordering)):
        return about(gang, f'{progress(order)} (ProvisioningRequest "{ordering.name}")')
    request, miss = shortfall.ask.request, shortfall.miss
    first = dict(sorted(miss.short.items())[:_MOST_SETS_EXPLAINED])
    lacks, wanted = lacks_of(snapshot, request, miss._replace(short=first))
    counts = Counter[Lack]()
    for index, lack in lacks.items():
        counts[lack] += first[index]
    if len(counts) == 1:
        counts = Counter(dict.fromkeys(counts, shortfall.pods))
    parts = [f"{gang.minimum.size - shortfall.pods} of {gang.minimum.size} fit"]
    parts += [f"{count} {lack.said_of(count)}" for lack, count in counts.most_common(_MOST_NAMED)]
    tickets = {pod.shape.ticket for pod in gang.waiting}
    own = {gang.key}.union(*map(snapshot.view(Tickets).served, tickets))
    parts += in_the_way(snapshot, own, wanted, lambda uid: _title_of(snapshot, uid)).values()
    if ordering and ordering.condition(PROVISIONED) and not ordering.since(PROVISIONED):
        parts.append(f'ProvisioningRequest "{ordering.name}" says why no nodes are ordered')
    return about(gang, "; ".join(parts))


def _short_of(deficit: Deficit) -> str:
    wanted, free, owed = (spelled(deficit.resource, amount) for amount in deficit[1:])
    text = f"its minResources ask for {wanted} {deficit.resource}, and the nodes have {free} free"
    return f"{text}, less {owed} owed to groups that have begun" if deficit.owed else text


def _title_of(snapshot: Snapshot, uid: str) -> str:
    request = snapshot.objects(REQUESTS).get(uid)
    return request.title if request else "a request that is being deleted"
