"""What the waiting pods of a gang are told."""

from collections import Counter

from berth.model.kinds import REQUESTS
from berth.model.quantity import spelled
from berth.model.requests.order import open_order
from berth.model.requests.request import PROVISIONED
from berth.placement.bookings.index import Tickets
from berth.placement.bookings.shortage import Lack, in_the_way, lacks_of
from berth.placement.gangs.gang import Gang, membership_of
from berth.placement.gangs.min_resources import Deficit
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.ordering import request_of_gang
from berth.policy.gangs.planning import Shortfall
from berth.policy.scale_up.outcome import progress

_MOST_NAMED = 3
_MOST_SETS_EXPLAINED = 64


def about(gang: Gang, text: str) -> str:
    return f'gang "{gang.name.name}": {text}'


def incomplete(gang: Gang) -> str:
    size = gang.minimum.size
    absent = gang.missing.less(map(membership_of, gang.waiting))
    parts = [f"{size - absent.size} of {size} pods exist"]
    parts += [
        f'{count} more of "{role}" must come' for role, count in sorted(absent.roles.items())[:_MOST_NAMED]
    ]
    if gated := sum(pod.gated for pod in gang.waiting):
        parts.append(f"{gated} {'has' if gated == 1 else 'have'} scheduling gates")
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
