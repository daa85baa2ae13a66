"""Places one workload in a snapshot as the scheduler would: as a request, as a gang or pod by pod."""

from collections.abc import Callable

from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.requests.booking import Slot, stand_in
from berth.model.shape import Shape
from berth.placement.arrays import Mask
from berth.placement.bookings.domains import with_domains
from berth.placement.bookings.fitting import Fit, Miss, fit
from berth.placement.bookings.shortage import explain
from berth.placement.gangs.gang import gang_of
from berth.placement.gangs.index import Members
from berth.placement.placer import Placement, Placer, occupy
from berth.placement.snapshot import Snapshot
from berth.policy.gangs import messages, planning
from berth.policy.plans.preempting import Preemption, by_gang, by_pods
from berth.policy.plans.workloads import Workload


class Attempt:
    """Places pods one by one. It changes the snapshot, so use it inside `Snapshot.what_if`."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.sets = workload.sets
        self.placements: list[Placement] = []
        self.left = self._all_pods()
        """The pods of each set that have no room."""
        self.holds_room = False
        """While this is false, `placements` are only its best try."""

    @property
    def short(self) -> int:
        return sum(map(len, self.left))

    @property
    def miss(self) -> Miss:
        short = {index: len(pods) for index, pods in enumerate(self.left) if pods}
        return Miss(self.sets, self.placements, short)

    @property
    def may_have_room(self) -> bool:
        """False if no room would let it in."""
        return True

    def advance(self, placer: Placer, *, in_part: bool = False) -> bool:
        """Whether it took more room. Unless `in_part`, a request or a gang that is short takes none."""
        self.holds_room = True
        return sum(self.place(placer, index) for index, pods in enumerate(self.left) if pods) > 0

    def place(self, placer: Placer, index: int) -> int:
        """Places what fits of one set's remaining pods, and says how many."""
        placed = self.try_out(placer, index, self.left[index])
        self.placements += placed
        uids = {each.hold.id for each in placed}
        self.left[index] = [pod for pod in self.left[index] if pod.uid not in uids]
        return len(placed)

    def try_out(self, placer: Placer, index: int, pods: list[Pod]) -> list[Placement]:
        """Places pods of one set, within its domain, without counting them as placed."""
        within = self._within(placer.snapshot, index)
        return [each for _, each in placer.place(pods, within) if isinstance(each, Placement)]

    def preempt(self, snapshot: Snapshot) -> Preemption | None:
        """The preemption that would give the remaining pods room. It adds their nominations."""
        return by_pods(snapshot, (pod for pods in self.left for pod in pods))

    def confine(self, index: int, domain: str | None) -> None:
        self.sets = with_domains(self.sets, {} if domain is None else {index: domain})

    def placements_by_set(self) -> list[list[Placement]]:
        placed = {each.hold.id: each for each in self.placements}
        return [[placed[pod.uid] for pod in pods if pod.uid in placed] for pods in self._all_pods()]

    def reason(self, snapshot: Snapshot, describe: Callable[[str], str]) -> str:
        """Why it is short. `describe` names the request with a given UID."""
        return explain(snapshot, self.workload.request, self.miss, describe)

    def _within(self, snapshot: Snapshot, index: int) -> Mask | None:
        topology, domain = self.sets[index].topology, self.sets[index].domain
        return None if domain is None else snapshot.nodes.label(topology).among([domain])

    def _adopt(self, placements: list[Placement]) -> None:
        self.placements, placed = placements, {each.hold.id for each in placements}
        self.left = [[pod for pod in pods if pod.uid not in placed] for pods in self._all_pods()]

    def _all_pods(self) -> list[list[Pod]]:
        return [
            [self._pod(each.shape, _name(index, number)) for number in range(each.size)]
            for index, each in enumerate(self.workload.sets)
        ]

    def _pod(self, shape: Shape, name: str) -> Pod:
        request = self.workload.request
        return Pod(uid=f"{request.uid}/{name}", name=request.name, shape=shape, created=request.created)


class _Booking(Attempt):
    """Finds slots for all of a request's pods, or for none."""

    def advance(self, placer: Placer, *, in_part: bool = False) -> bool:
        if self.holds_room:
            return super().advance(placer)
        request, sets = self.workload.request, self.workload.sets
        wanted = [Slot(_name(i, number), i) for i, each in enumerate(sets) for number in range(each.size)]
        found = fit(placer, request, sets, wanted)
        self.sets = found.sets
        self._adopt(found.placements)
        if isinstance(found, Fit) or in_part:
            self.holds_room = True
            placer.snapshot.put_object(REQUESTS, request.uid, request)  # so that its consumers find the slots
            occupy(placer.snapshot, self.placements)
        return self.holds_room

    def preempt(self, snapshot: Snapshot) -> Preemption | None:
        return None

    def _within(self, snapshot: Snapshot, index: int) -> Mask | None:
        pod_set = self.sets[index]
        return (
            snapshot.nodes.label(pod_set.topology).among([pod_set.domain or ""]) if pod_set.topology else None
        )

    def _pod(self, shape: Shape, name: str) -> Pod:
        return stand_in(self.workload.request, shape, name)


class _Gang(Attempt):
    """Places a gang's minimum or nothing, and then its further members one by one."""

    _obstacle = ""
    _shortfall: planning.Shortfall | None = None

    @property
    def may_have_room(self) -> bool:
        return not self._obstacle

    def advance(self, placer: Placer, *, in_part: bool = False) -> bool:
        starts = not self.holds_room and self._start(placer, in_part=in_part)
        if not (starts or self.holds_room):
            return False
        domain_for = placer.snapshot.view(Members).domain_for
        self.sets = tuple(
            each._replace(domain=domain_for(each.shape.gang)) if each.shape.gang else each
            for each in self.sets
        )
        return super().advance(placer) or bool(starts and self.placements)

    def reason(self, snapshot: Snapshot, describe: Callable[[str], str]) -> str:
        if self._shortfall and not self.holds_room:
            gang = gang_of(snapshot, self.workload.gang, self._waiting())
            return messages.does_not_fit(snapshot, gang, self._shortfall)
        return self._obstacle or super().reason(snapshot, describe)

    def preempt(self, snapshot: Snapshot) -> Preemption | None:
        if self.holds_room:
            return super().preempt(snapshot)
        gang = gang_of(snapshot, self.workload.gang, self._waiting())
        return by_gang(snapshot, gang) if self.may_have_room else None

    def _start(self, placer: Placer, *, in_part: bool) -> bool:
        gang = gang_of(placer.snapshot, self.workload.gang, self._waiting())
        if gang.is_open:
            return True
        if objection := messages.objection(placer.snapshot, gang):
            self._obstacle = objection
            return False
        found = planning.plan(placer, gang)
        if not isinstance(found, planning.Shortfall):
            self._adopt(list(found.placements))
            return True
        self._shortfall = found
        self._adopt(found.ask.for_members(found.miss.placements) if found.miss.short else [])
        for each in self.placements if in_part else ():
            placer.snapshot.put_hold(each.hold)
        return in_part

    def _waiting(self) -> list[Pod]:
        return [pod for pods in self._all_pods() for pod in pods]


def attempt_at(workload: Workload) -> Attempt:
    return (_Booking if workload.is_request else _Gang if workload.gang else Attempt)(workload)


def _name(index: int, number: int) -> str:
    """Unlike the name of any slot that a request already has."""
    return f"tried.{index}.{number}"
