"""What a batch of pods asks of bookings, and what its refused pods are told of them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.placement.bookings.booked import Booked, nodes_lost_to_slots
from berth.placement.bookings.moving import Move, moves_for_consumers
from berth.placement.bookings.placer import BookingPlacer
from berth.placement.filtering import Refusal
from berth.placement.time_limit import OverTime, time_limit
from state import ledger
from state.moves import displace, move
from state.queue import Batch
from tasks.runtime import Runtime

_REMARK_SECONDS = 0.05


def make_room(runtime: Runtime, batch: Batch, placer: BookingPlacer) -> list[Pod]:
    """Gives the consumers that are to be decided again at once, since their slots have not been moved."""
    displace(runtime.store, batch.owner, list(placer.victims.values()))
    if not (pods := list(placer.pinned.values())):
        return []
    for has_turn in (False, True):
        if has_turn:
            ledger.take_turn(runtime.store, batch.owner)
        snapshot = runtime.catch_up()
        served, moves = _plan(runtime, batch, placer, pods)
        if not moves:
            ledger.end_turn(runtime.store, batch.owner)
            break
        if move(runtime.store, batch.owner, snapshot, moves):
            return pods[served:]
    return pods


def _plan(runtime: Runtime, batch: Batch, placer: BookingPlacer, pods: list[Pod]) -> tuple[int, list[Move]]:
    """The moves for as many of the first pods as it finds, so that a job's statuses are written once."""
    served = len(pods)
    while served:
        search = partial(moves_for_consumers, runtime.snapshot, placer.read, pods[:served])
        with suppress(OverTime):
            if moves := runtime.limits.run(batch.lane, pods[0].namespace, search, served):
                return served, moves
        served //= 2
    return 0, []


def with_booked_room(runtime: Runtime, refused: Sequence[tuple[Pod, Refusal]]) -> list[tuple[Pod, str]]:
    """Each pod's message. It names no booking, which may be another namespace's."""
    snapshot, nodes = runtime.snapshot, dict[int, int]()
    if refused and snapshot.objects(REQUESTS) and snapshot.view(Booked).open:
        with suppress(OverTime), time_limit(_REMARK_SECONDS):
            for pod, refusal in refused:
                if id(refusal) not in nodes and not refusal.outright:
                    nodes[id(refusal)] = nodes_lost_to_slots(snapshot, pod)
    return [(pod, _message(refusal, nodes.get(id(refusal), 0))) for pod, refusal in refused]


def _message(refusal: Refusal, nodes: int) -> str:
    remark = f" {nodes} node(s) had room for it that is booked for a ProvisioningRequest." if nodes else ""
    return refusal.message + remark
