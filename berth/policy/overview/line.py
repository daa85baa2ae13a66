"""The line: pods, gangs, requests and VMs, in the order in which they would get room."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from berth.model.hold import is_growth
from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.quantity import Amounts, rough, total
from berth.model.requests.admission import Absent
from berth.model.requests.booking import PodSet
from berth.model.requests.request import Request
from berth.model.waiter import LAST, priority_in, ranked
from berth.placement.alike import Likeness
from berth.placement.bookings.pod_sets import Unbuildable, pod_sets_of
from berth.placement.sizing import sized
from berth.placement.snapshot import Snapshot
from berth.policy.overview.names import Ref, gang_named, has_words, holder
from berth.policy.requests.summary import summarise

_UNDECIDED = "It has had no answer yet"


class QueuedPod(NamedTuple):
    pod: Pod
    rank: str
    group: str = ""
    """The alike pods that it is parked with."""


class Queues(NamedTuple):
    """What the ledger's queues add to a snapshot."""

    pods: Sequence[QueuedPod]
    ranks: Mapping[str, str]
    """Of requests and gangs."""


class Waiting(NamedTuple):
    """One row. Alike pods are one, named after the first, and so are the pods of a gang."""

    ref: Ref
    rank: str
    since: float
    reason: str
    pods: Sequence[Pod] = ()
    request: Request | None = None
    growth: Amounts | None = None
    place: int = 0

    @property
    def priority(self) -> int:
        return priority_in(self.rank)

    @property
    def size(self) -> int:
        return self.request.pod_count if self.request else len(self.pods) or 1

    def asks(self, snapshot: Snapshot) -> Amounts:
        """For all its pods together. It is empty for a request whose template is missing."""
        if self.request:
            sets = _sets_of(snapshot, self.request)
            return total({r: n * each.size for r, n in each.shape.requests.items()} for each in sets)
        if self.ref.kind == "pod":
            first = sized(snapshot, self.pods[0]) or self.pods[0]
            return {resource: amount * self.size for resource, amount in first.shape.requests.items()}
        return self.growth or total((sized(snapshot, pod) or pod).shape.requests for pod in self.pods)

    def matches(self, query: str) -> bool:
        titles = (pod.title for pod in self.pods)
        return has_words(query, self.ref.kind, self.ref.title, self.reason, *titles)


def unqueued(snapshot: Snapshot, pods: Iterable[Pod]) -> Queues:
    """With no ledger to ask: the places that these pods and the snapshot's requests would get."""
    names = snapshot.settings.scheduler_names
    ours = [pod for pod in pods if pod.scheduler in names and not pod.gated]
    ranks = {}
    for uid, request in snapshot.objects(REQUESTS).items():
        priority = max((each.shape.priority for each in _sets_of(snapshot, request)), default=0)
        ranks[uid] = ranked("", priority, request.created) + request.title
    return Queues(
        [QueuedPod(pod, ranked("", pod.shape.priority, pod.created) + pod.title) for pod in ours], ranks
    )


def line_of(snapshot: Snapshot, queues: Queues) -> list[Waiting]:
    rows = [*_pods(snapshot, queues), *_requests(snapshot, queues), *_growth(snapshot)]
    rows.sort(key=lambda row: row.rank)
    return [row._replace(place=place) for place, row in enumerate(rows, 1)]


def _pods(snapshot: Snapshot, queues: Queues) -> Iterator[Waiting]:
    groups: dict[tuple[str, str], list[QueuedPod]] = {}
    for each in sorted(queues.pods, key=lambda each: each.rank):
        pod, gang = each.pod, each.pod.shape.gang
        if pod.uid not in snapshot.holds and not pod.terminating and not pod.gated:
            group = gang.key if gang else each.group or snapshot.view(Likeness).name_of(pod)
            groups.setdefault((pod.namespace, group), []).append(each)
    for (namespace, group), members in groups.items():
        pods = [each.pod for each in members]
        ref = gang_named(group) if pods[0].shape.gang else Ref("pod", namespace, pods[0].name)
        reason = next((pod.refusal for pod in pods if pod.refusal), _UNDECIDED)
        since = min(pod.created for pod in pods)
        yield Waiting(ref, queues.ranks.get(group, members[0].rank), since, reason, pods)


def _requests(snapshot: Snapshot, queues: Queues) -> Iterator[Waiting]:
    for uid, request in snapshot.objects(REQUESTS).items():
        if uid in queues.ranks and (summary := summarise(snapshot.settings, request)).is_waiting:
            ref = Ref("request", request.namespace, request.name)
            yield Waiting(ref, queues.ranks[uid], request.created, summary.message, request=request)


def _growth(snapshot: Snapshot) -> Iterator[Waiting]:
    for hold in filter(is_growth, snapshot.nominations.values()):
        rank = ranked("", hold.pod.shape.priority, int(hold.since)) + LAST  # as `line.lets_grow` has it
        more = " and ".join(f"{rough(name, amount)} {name}" for name, amount in sorted(hold.amounts.items()))
        reason = f"It waits to grow by {more} on {hold.node}"
        yield Waiting(holder(snapshot, hold), rank, hold.since, reason, growth=hold.amounts)


def _sets_of(snapshot: Snapshot, request: Request) -> tuple[PodSet, ...]:
    with suppress(Absent, Unbuildable):
        return pod_sets_of(snapshot, request)
    return ()
