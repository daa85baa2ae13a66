"""One object, as far as the ledger knows it: what it holds, what of it waits, and what `berth why` says."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from berth.model.kinds import REQUESTS, VMS
from berth.model.pod import Pod
from berth.placement.bookings.index import Tickets
from berth.placement.snapshot import Snapshot
from berth.policy.overview.line import Waiting
from berth.policy.overview.names import Ref, gang_of
from berth.policy.overview.shares import RUNNING, Holding, Shares
from berth.policy.why import subjects
from berth.policy.why.diagnosis import Diagnosis


class Subject(NamedTuple):
    ref: Ref
    holdings: list[Holding]
    """Its own, and those of its pods."""
    waiting: list[Pod]
    """Its pods that have no room."""
    row: Waiting | None
    """Its place in line."""
    belongs_to: list[Ref]
    """A pod's gang, VM and request."""

    @property
    def placed(self) -> list[Pod]:
        return [each.hold.pod for each in self.holdings if each.part == RUNNING]


def subject_of(shares: Shares, line: Sequence[Waiting], ref: Ref) -> Subject:
    request = next(
        (each for each in shares.snapshot.objects(REQUESTS).values() if each.title == ref.title), None
    )

    def is_its(pod: Pod) -> bool:
        match ref.kind:
            case "pod":
                return pod.name == ref.name
            case "gang":
                return gang_of(pod) == ref
            case "vm":
                return bool(pod.shape.runner and pod.shape.runner.vm == ref.title)
        return bool(request and pod.shape.ticket in request.tickets)

    holdings = [
        each
        for node in shares.nodes.values()
        for each in node.holdings
        if each.holder.namespace == ref.namespace
        and (each.holder == ref or (each.part == RUNNING and is_its(each.hold.pod)))
    ]
    rows = [row for row in line if row.ref.namespace == ref.namespace]
    waiting = [pod for row in rows for pod in row.pods if is_its(pod)]
    own = next((row for row in rows if row.ref == ref), None)
    row = own or next((row for row in rows if any(map(is_its, row.pods))), None)
    pods = waiting or [each.hold.pod for each in holdings]
    owners = _owners(shares.snapshot, pods[0]) if pods and ref.kind == "pod" else ()
    return Subject(ref, holdings, waiting, row, list(owners))


def _owners(snapshot: Snapshot, pod: Pod) -> Iterator[Ref]:
    if gang := gang_of(pod):
        yield gang
    if runner := pod.shape.runner:
        yield Ref("vm", pod.namespace, runner.vm.partition("/")[2])
    for uid in snapshot.view(Tickets).served(pod.shape.ticket) if pod.shape.ticket else ():
        yield Ref("request", pod.namespace, snapshot.objects(REQUESTS)[uid].name)


def explain(snapshot: Snapshot, subject: Subject) -> Diagnosis | None:
    """None if the ledger has no such object."""
    settings, ref, placed = snapshot.settings, subject.ref, subject.placed
    if ref.kind == "request":
        found = (each for each in snapshot.objects(REQUESTS).values() if each.title == ref.title)
        request = max(found, key=lambda each: each.created, default=None)
        return subjects.why_request(snapshot, settings, request) if request else None
    pods = (*subject.waiting, *(each.hold.pod for each in subject.holdings))
    if ref.kind == "gang" and (member := next((pod.shape.gang for pod in pods if pod.shape.gang), None)):
        return subjects.why_gang(snapshot, settings, member.key, subject.waiting)
    if subject.waiting and subject.row:
        return subjects.why_pods(snapshot, settings, subject.waiting, subject.row.pods)
    if ref.kind == "vm" and (vm := snapshot.objects(VMS).get(ref.title)):
        if not placed:
            return Diagnosis(state="It has no runner pod yet.")
        return subjects.why_running_vm(snapshot, settings, vm, placed[0])
    if ref.kind == "gang" and subject.holdings:
        return Diagnosis(state="It has no pods, and room is kept for their replacements.")
    return subjects.why_pods(snapshot, settings, placed[:1]) if placed else None
