"""Whether a namespace's ResourceQuotas could hold a request's pods.

A quota's `status.used` counts the pods that exist. To that come the pods that are yet to be created: for the
namespace's other bookings and orders, and for the request. So each pod counts once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from berth.model.base import Slim, qualified
from berth.model.claims import MOST_DEVICES
from berth.model.cures import RELEASED
from berth.model.hold import Hold, HoldState
from berth.model.kinds import (
    CLAIM_TEMPLATES,
    POD_TEMPLATES,
    QUOTAS,
    REQUESTS,
    UNBOUND_PODS,
    UNSETTLED_BOOKINGS,
    Kind,
)
from berth.model.pod import UNREADABLE, Pod
from berth.model.quantity import Amounts, spelled
from berth.model.requests.admission import admitted
from berth.model.requests.consumer import needs_exact_size
from berth.model.requests.order import open_order
from berth.model.requests.quota import (
    CLAIMS,
    DEVICES,
    Charge,
    ResourceQuota,
    charge_of,
    quota_amounts,
    resource_of,
)
from berth.model.requests.request import PROVISIONED, Request
from berth.model.requests.unbound import UnboundPod, unbound_tickets
from berth.model.shape import Shape
from berth.placement.bookings.index import Slots
from berth.placement.bookings.pod_sets import SOURCES, defaults_in, pod_sets_of
from berth.placement.bookings.shortage import Shortage
from berth.placement.indexes import Index
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import check_time
from berth.placement.unbound import UnboundPods

OVER_QUOTA = "QuotaExceeded"
QUOTA_CURES = frozenset(
    {RELEASED, *(kind.name for kind in (QUOTAS, REQUESTS, UNBOUND_PODS, CLAIM_TEMPLATES, *SOURCES.values()))}
)

Pods = list[tuple[Charge, int]]
"""So many of each sort."""
Size = tuple[frozenset[tuple[str, int]], int]
"""A pod's requests and priority, by which it is matched to a pod set."""


class Quotas(View):
    """By namespace, then by key."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.by_namespace: defaultdict[str, dict[str, ResourceQuota]] = defaultdict(dict)
        for key, quota in snapshot.objects(QUOTAS).items():
            self.object_changed(QUOTAS, key, None, quota)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if isinstance(old, ResourceQuota):
            del self.by_namespace[old.namespace][key]
        if isinstance(new, ResourceQuota):
            self.by_namespace[new.namespace][key] = new


class Usage(View):
    """The pods and requests that the ledger knows of. It is built only once some request meets a quota."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.requested: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By namespace, of the pods that have a node."""
        self.placed = Index[str, str, Pod]()
        """By ticket, then by UID."""
        self.requests = Index[str, str, Request]()
        """Those that have not ended, by namespace and UID."""
        self.charges: dict[str, Charge] = {}
        """By template."""
        for uid, request in snapshot.objects(REQUESTS).items():
            self.object_changed(REQUESTS, uid, None, request)

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        pod = hold.pod
        if hold.state is HoldState.SLOT or pod.terminating:
            return
        requested = self.requested[pod.namespace]
        for name, amount in pod.shape.requests.items():
            requested[name] += sign * amount
        if pod.shape.ticket:
            self.placed.set(pod.shape.ticket, hold.id, pod if sign > 0 else None)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if isinstance(old, Request):
            self.requests.set(old.namespace, key, None)
        if isinstance(new, Request) and not new.ended_at:
            self.requests.set(new.namespace, key, new)
        if kind is CLAIM_TEMPLATES or kind in SOURCES.values():
            self.charges.clear()


class _Set(NamedTuple):
    shape: Shape
    size: int
    charge: Charge


class _Account(NamedTuple):
    """One request's pods."""

    existing: Pods
    due: Pods
    """All the pods that it will have, the existing ones included."""

    def to_come(self, quota: ResourceQuota) -> Counter[str]:
        return _sum(quota, self.due) - _sum(quota, self.existing)


def has_quota(snapshot: Snapshot, namespace: str) -> bool:
    return bool(snapshot.objects(QUOTAS) and snapshot.view(Quotas).by_namespace.get(namespace))


def over_quota(
    snapshot: Snapshot, request: Request, *, counts_later_orders: bool = False, is_in_used: bool = False
) -> Shortage | None:
    """Why a quota could not hold the request, if one could not. Nothing for one that is provisioned.

    Of two open orders that were made at once, the older request's stands. So it does not count the other,
    unless `counts_later_orders`. With `is_in_used`, a quota's status is taken to count the request's missing
    pods already.
    """
    if request.since(PROVISIONED) or not has_quota(snapshot, request.namespace):
        return None
    own = _account(snapshot, request)
    rivals = _rivals(snapshot, request, counts_later_orders or not open_order(request))
    others = [_account(snapshot, each) for each in rivals]
    for _, quota in sorted(snapshot.view(Quotas).by_namespace[request.namespace].items()):
        if problem := _problem(snapshot, quota, own, others, is_in_used=is_in_used):
            return problem
    return None


def may_be_own_placeholders(snapshot: Snapshot, request: Request) -> bool:
    """Whether its own placeholders could explain an excess: a quota's event may come before theirs."""
    order = open_order(request)
    return order is not None and not order.groups and not over_quota(snapshot, request, is_in_used=True)


def _problem(
    snapshot: Snapshot,
    quota: ResourceQuota,
    own: _Account,
    others: Sequence[_Account],
    *,
    is_in_used: bool,
) -> Shortage | None:
    asked = own.to_come(quota)
    lacking = {name for charge, _ in own.due if quota.covers(charge) for name in charge.unspecified}
    if asked and (required := sorted(lacking & quota.hard.keys())):
        lack = f'ResourceQuota "{quota.name}" admits no pod that does not specify {", ".join(required)}'
        return Shortage(lack, lack, {})
    booked = sum((each.to_come(quota) for each in others), Counter[str]())
    reported = Counter(quota.used) - asked if is_in_used else Counter(quota.used)
    used = reported | _known(snapshot, quota, [own, *others])
    excesses = {
        (
            name,
            hard,
        ): f"{name} is limited to {_spelled(name, hard)}, of which {_spelled(name, used[name])} used "
        f"and {_spelled(name, booked[name])} booked, and it needs {_spelled(name, asked[name])} more"
        for name, hard in sorted(quota.hard.items())
        if asked[name] and used[name] + booked[name] + asked[name] > hard
    }
    heading = f'exceeded quota "{quota.name}": '
    return (
        Shortage(heading + "; ".join(excesses.values()), heading + repr([*excesses]), {})
        if excesses
        else None
    )


def _known(snapshot: Snapshot, quota: ResourceQuota, accounts: Sequence[_Account]) -> Counter[str]:
    """What the pods that Berth knows of come to. The quota's status may lag behind that, or be missing."""
    known = _sum(quota, (pods for each in accounts for pods in each.existing))
    if not quota.scopes:
        requested = snapshot.view(Usage).requested[quota.namespace]
        known |= Counter(
            quota_amounts(requested, {}) | dict.fromkeys(("pods", "count/pods"), requested["pods"])
        )
    return known


def _rivals(snapshot: Snapshot, request: Request, counts_all_orders: bool) -> Iterator[Request]:
    """The namespace's other requests that have room or an order for it."""
    slots, unsettled = snapshot.view(Slots).by_request, snapshot.objects(UNSETTLED_BOOKINGS)
    for uid in snapshot.view(Usage).requests.members(request.namespace).keys() | slots.keys():
        other = snapshot.objects(REQUESTS).get(uid)
        if other is None or other.namespace != request.namespace or uid == request.uid:
            continue
        if uid in unsettled and not other.ended_at:
            yield other
        elif open_order(other):
            is_ahead = (other.created, uid) < (request.created, request.uid)
            held = sum(map(len, slots.get(uid, {}).values()))
            if counts_all_orders or is_ahead or held >= other.pod_count:
                yield other
        elif uid in slots:
            yield other


def _account(snapshot: Snapshot, request: Request) -> _Account:
    check_time()
    usage, sets = snapshot.view(Usage), _sets(snapshot, request)
    is_provisioned = bool(request.since(PROVISIONED))
    placed = {
        uid: pod
        for ticket in request.tickets
        for uid, pod in usage.placed.members(ticket).items()
        if is_provisioned or pod.created >= request.created  # an older one is an earlier namesake's
    }
    unbound = [
        pod
        for ticket in unbound_tickets(request)
        for uid, pod in snapshot.view(UnboundPods).with_ticket(ticket).items()
        if uid not in snapshot.holds
    ]
    slots = [
        (next(iter(holds.values())).pod.shape, len(holds))
        for holds in snapshot.view(Slots).by_request.get(request.uid, {}).values()
    ]
    sizes = {_size(each)[0] for each in (*(each.shape for each in sets), *(shape for shape, _ in slots))}

    def counted(pods: Iterable[Shape | UnboundPod]) -> Pods:
        found = Counter((_size(each), needs_exact_size(each.ticket)) for each in pods)
        return [
            (_charge(sets, size), count)
            for (size, is_exact), count in found.items()
            if size[0] in sizes or not is_exact
        ]

    running = counted(pod.shape for pod in placed.values())
    existing = running + counted(pod for pod in unbound if not pod.is_placeholder)
    placeholders = Counter(_size(pod)[0] for pod in unbound if pod.is_placeholder)
    existing += [(Charge(quota_amounts(dict(each), {}), {}), count) for each, count in placeholders.items()]
    is_settled = request.uid not in snapshot.objects(UNSETTLED_BOOKINGS)
    if not sets or (is_provisioned and is_settled):  # the pods that have ended are no longer due
        return _Account(existing, running + [(_slot_charge(sets, shape), count) for shape, count in slots])
    return _Account(existing, [(each.charge, each.size) for each in sets])


def _sets(snapshot: Snapshot, request: Request) -> list[_Set]:
    """Empty if a template has gone, which a booking outlives."""
    charges = snapshot.view(Usage).charges
    try:
        found = list(zip(request.pod_sets, pod_sets_of(snapshot, request), strict=True))
    except UNREADABLE:
        return []
    sets = []
    for (name, _), pod_set in found:
        if (key := qualified(request.namespace, name)) not in charges:
            template, defaults = (
                snapshot.objects(POD_TEMPLATES)[key],
                defaults_in(snapshot, request.namespace),
            )
            charge = charge_of(admitted(template.spec, template.labels, defaults), pod_set.shape, defaults)
            charges[key] = charge._replace(amounts=charge.amounts | _devices(snapshot, pod_set.shape))
        sets.append(_Set(pod_set.shape, pod_set.size, charges[key]))
    return sets


def _devices(snapshot: Snapshot, shape: Shape) -> Amounts:
    """The claims that are made for each pod. Of a request's alternatives, each class counts at its most."""
    amounts = Counter[str]()
    for claim in shape.claims:
        if template := snapshot.objects(CLAIM_TEMPLATES).get(qualified(shape.namespace, claim.template)):
            amounts[CLAIMS] += 1
            for alternatives in template.spec.requests:
                most = Counter[str]()
                for each in alternatives:
                    most |= Counter({each.device_class + DEVICES: each.count or MOST_DEVICES})
                amounts += most
    return amounts


def _size(pod: Shape | UnboundPod) -> Size:
    return frozenset(pod.requests.items()), pod.priority


def _charge(sets: Sequence[_Set], size: Size) -> Charge:
    """The ledger has no pod's limits or scopes, so those come from the set that is most like it."""
    requests, priority = dict(size[0]), size[1]
    like = min(
        sets,
        key=lambda each: (each.shape.requests != requests, each.shape.priority != priority),
        default=None,
    )
    if like is None:
        return Charge(quota_amounts(requests, requests))
    return like.charge._replace(amounts=like.charge.amounts | quota_amounts(requests, {}))


def _slot_charge(sets: Sequence[_Set], shape: Shape) -> Charge:
    return next((each.charge for each in sets if each.shape.key == shape.key), None) or _charge(
        sets, _size(shape)
    )


def _sum(quota: ResourceQuota, pods: Iterable[tuple[Charge, int]]) -> Counter[str]:
    found = Counter[str]()
    for charge, count in pods:
        if quota.covers(charge):
            found.update({name: amount * count for name, amount in charge.amounts.items()})
    return found


def _spelled(name: str, amount: int) -> str:
    return spelled(resource_of(name), amount)
