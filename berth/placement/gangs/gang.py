"""A gang as a snapshot has it: its minimum, wherever that is stated, and how far it is from it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from berth.model.gangs.membership import SIZE_ANNOTATION, GangName, Membership
from berth.model.gangs.pod_group import PodGroup
from berth.model.gangs.succeeded import SucceededPod
from berth.model.hold import Hold
from berth.model.job import Job
from berth.model.kinds import GROUP_KINDS, JOBS, UNSERVED
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.requests.consumer import names_request
from berth.model.requests.unbound import UnboundPod
from berth.placement.bookings.index import Slots
from berth.placement.gangs.index import Members
from berth.placement.snapshot import Snapshot
from berth.placement.unbound import UnboundPods

_MOST_SIZES_NAMED = 4


class Quorum(NamedTuple):
    """A number of members, of which some must have certain roles."""

    size: int = 0
    roles: Mapping[str, int] = {}

    def less(self, members: Iterable[Membership]) -> "Quorum":
        """What is still wanted beside these."""
        present = Counter(member.role for member in members)
        roles = Counter(self.roles) - present
        return Quorum(max(self.size - present.total(), roles.total()), roles)


class Gang(NamedTuple):
    key: str
    name: GangName
    minimum: Quorum
    missing: Quorum
    """What the placed and the succeeded members leave of the minimum."""
    placed: Sequence[Hold]
    waiting: Sequence[Pod]
    """In the order of the line."""
    slots: Sequence[Hold] = ()
    """The room that is kept for replacements."""
    group: PodGroup | None = None
    problem: str = ""
    """Why none of its pods can be placed, whatever room there is."""
    succeeded: Sequence[Membership] = ()

    @property
    def is_open(self) -> bool:
        """Whether its waiting pods may be placed one by one, as ordinary pods."""
        is_alone = self.minimum.size <= 1 and not self.min_resources
        return not self.problem and (not self.missing.size or is_alone)

    @property
    def min_resources(self) -> Amounts:
        """What must be free for its first pod to start. Nothing if each waiting pod asks for that itself."""
        wanted = self.group.min_resources if self.group and self.missing.size else {}
        is_more = wanted and any(Counter(wanted) - Counter(pod.shape.requests) for pod in self.waiting)
        return wanted if is_more else {}


def membership_of(pod: Pod) -> Membership:
    assert pod.shape.gang
    return pod.shape.gang


def gang_of(snapshot: Snapshot, key: str, waiting: Sequence[Pod]) -> Gang:
    """`waiting` are those of its pods without room that the caller knows of."""
    name, index = GangName.of(key), snapshot.view(Members)
    placed, kept = index.placed(key), snapshot.view(Slots).by_request.get(key, {})
    slots = [slot for of_one_set in kept.values() for slot in of_one_set.values()]
    pods = [*(hold.pod for hold in placed), *waiting]
    members, group = list(map(membership_of, pods)), None
    if (kind := GROUP_KINDS.get(name.source)) is None:
        former = chain((slot.pod.shape.gang for slot in slots), (pod.gang for pod in index.succeeded(key)))
        apart = (pod.gang for pod in snapshot.view(UnboundPods).waiting_apart(key).values())
        minimum, problem = _annotated_minimum(members, apart, former)
    elif kind.name in snapshot.objects(UNSERVED):
        return Gang(key, name, Quorum(), Quorum(), placed, waiting, slots)
    elif (group := snapshot.objects(kind).get(name.title)) is None:
        minimum, problem = Quorum(), "its PodGroup does not exist"
    else:
        minimum = Quorum(group.min_member, group.min_task_member)
        problem = group.problem and f"its PodGroup is not valid: {group.problem}"
    problem = next((each.problem for each in members if each.problem), problem)
    succeeded = _of_this_run(group, pods, index.succeeded(key))
    if len(placed) + len(succeeded) < minimum.size:
        succeeded += _known_to_their_jobs(snapshot, pods, succeeded)
    missing = minimum.less((*members[: len(placed)], *succeeded))
    return Gang(key, name, minimum, missing, placed, waiting, slots, group, problem, succeeded)


def awaiting_requests(snapshot: Snapshot, gang: Gang) -> list[UnboundPod]:
    """The members that exist but are not among `gang.waiting`, since they wait for their requests first."""
    joined = {pod.uid for pod in gang.waiting}
    return [
        pod
        for uid, pod in snapshot.view(UnboundPods).waiting_apart(gang.key).items()
        if names_request(pod.ticket) and uid not in joined and uid not in snapshot.holds
    ]


def job_of(snapshot: Snapshot, pod: Pod) -> Job | None:
    """The Job that controls a member, and not an earlier or later one of its name."""
    kind, _, title = pod.shape.job.partition("/")
    job = snapshot.objects(JOBS).get(title) if kind == JOBS.name else None
    return job if job and job.uid == membership_of(pod).controller.uid else None


def _annotated_minimum(*sources: Iterable[Membership | None]) -> tuple[Quorum, str]:
    """From the first source that states a size. The only member with one may wait apart, or have ended."""
    stated = ({member.size for member in source if member and member.size} for source in sources)
    sizes = sorted(next(filter(None, stated), set[int]()))
    if len(sizes) == 1:
        return Quorum(sizes[0]), ""
    if not sizes:
        return Quorum(), f"none of its pods has the annotation {SIZE_ANNOTATION}"
    return (
        Quorum(),
        f"its pods disagree on {SIZE_ANNOTATION}: {', '.join(map(str, sizes[:_MOST_SIZES_NAMED]))}",
    )


def _of_this_run(
    group: PodGroup | None, live: Sequence[Pod], succeeded: Collection[SucceededPod]
) -> list[Membership]:
    """A name can be used again while an earlier run's finished pods still exist. Those must not count."""
    if not succeeded:
        return []
    began = min((each.created for each in (*live, group) if each), default=0)
    controllers = {membership_of(pod).controller.uid for pod in live}
    return [
        pod.gang
        for pod in succeeded
        if pod.gang and (pod.finished > began or pod.gang.controller.uid in controllers)
    ]


def _known_to_their_jobs(
    snapshot: Snapshot, live: Sequence[Pod], seen: Sequence[Membership]
) -> list[Membership]:
    """Finished members whose pods are gone, as when their node is scaled away. A last wave needs them."""
    counted, found = Counter(each.controller.uid for each in seen), list[Membership]()
    for pod in {pod.shape.job: pod for pod in live}.values():
        if job := job_of(snapshot, pod):
            found += [membership_of(pod)] * (job.needless - counted[job.uid])
    return found
