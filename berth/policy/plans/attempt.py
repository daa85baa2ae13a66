"""One workload's pods on their way into a snapshot."""

from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, Slot, stand_in
from berth.model.shape import Shape
from berth.placement.bookings.domains import with_domains
from berth.placement.bookings.fitting import Fit, Miss, fit, occupy
from berth.placement.placer import Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.policy.plans.workloads import Workload


class Attempt:
    """It changes the snapshot, so use it inside `Snapshot.what_if`."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.sets = workload.sets
        self.placements: list[Placement] = []
        self._is_searched = workload.is_whole or len(workload.sets) > 1
        self.left = self._all_pods()
        """The pods of each set that have no room."""
        self._holds_room = False

    @property
    def short(self) -> int:
        return sum(map(len, self.left))

    @property
    def miss(self) -> Miss:
        short = {index: len(pods) for index, pods in enumerate(self.left) if pods}
        return Miss(self.sets, self.placements, short)

    def advance(self, placer: Placer, *, in_part: bool = False) -> bool:
        """Whether it took more room. Unless `in_part`, a whole workload that is short takes none."""
        if self._holds_room or not self._is_searched:
            self._holds_room = True
            return sum(self.place(placer, index) for index in range(len(self.sets))) > 0
        self.left = self._all_pods()
        wanted = [
            Slot(_name(i, number), i) for i, pods in enumerate(self.left) for number in range(len(pods))
        ]
        found = fit(placer, self.workload.request, self.workload.sets, wanted)
        self.sets, self.placements = found.sets, found.placements
        placed = {each.hold.id for each in found.placements}
        self.left = [[pod for pod in pods if pod.uid not in placed] for pods in self.left]
        if isinstance(found, Fit) or in_part:
            self._book(placer.snapshot)
        return self._holds_room

    def place(self, placer: Placer, index: int) -> int:
        """Places what fits of one set's remaining pods, and says how many."""
        placed = self.try_out(placer, index, self.left[index])
        self.placements += placed
        uids = {each.hold.id for each in placed}
        self.left[index] = [pod for pod in self.left[index] if pod.uid not in uids]
        return len(placed)

    def try_out(self, placer: Placer, index: int, pods: list[Pod]) -> list[Placement]:
        """Places pods of one set, within its domain, without counting them as placed."""
        pod_set = self.sets[index]
        within = None
        if pod_set.topology:
            within = placer.snapshot.nodes.label(pod_set.topology).among([pod_set.domain or ""])
        return [each for _, each in placer.place(pods, within) if isinstance(each, Placement)]

    def confine(self, index: int, domain: str | None) -> None:
        self.sets = with_domains(self.sets, {} if domain is None else {index: domain})

    def _all_pods(self) -> list[list[Pod]]:
        request = self.workload.request

        def pod(shape: Shape, name: str) -> Pod:
            if self._is_searched:
                return stand_in(request, shape, name)
            return Pod(uid=f"{request.uid}/{name}", name=request.name, shape=shape)  # not taken for a slot

        return [
            [pod(each.shape, _name(index, number)) for number in range(each.size)]
            for index, each in enumerate(self.workload.sets)
        ]

    def _book(self, snapshot: Snapshot) -> None:
        self._holds_room = True
        if self.workload.kind == REQUESTS.resource.kind:  # so that its consumers find the slots
            snapshot.put_object(REQUESTS, self.workload.request.uid, self.workload.request)
        else:  # its pods will be real, so unlike slots they attract others
            self.left = [[pod._replace(uid=pod.uid.removeprefix(OPEN)) for pod in pods] for pods in self.left]
            self.placements = [
                each._replace(hold=each.hold._replace(id=each.hold.id.removeprefix(OPEN)))
                for each in self.placements
            ]
        occupy(snapshot, self.placements)


def _name(index: int, number: int) -> str:
    """Unlike the name of any slot that a request already has."""
    return f"tried.{index}.{number}"
