"""What a batch of pods asks of bookings, and what its refused pods are told of them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from berth.model.gangs.membership import is_gang_key
from berth.model.pod import Pod
from berth.placement.bookings.booked import Booked, nodes_lost_to_slots
from berth.placement.bookings.index import Slots
from berth.placement.bookings.moving import Move, moves_for_consumers
from berth.placement.bookings.placer import BookingPlacer
from berth.placement.filtering import Refusal
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import OverTime, paced, time_limit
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
    snapshot, remarks = runtime.snapshot, dict[int, str]()
    if refused and snapshot.view(Booked).open:
        with suppress(OverTime), time_limit(_REMARK_SECONDS):
            for pod, refusal in refused:
                if id(refusal) not in remarks and not refusal.outright:
                    remarks[id(refusal)] = _remark(snapshot, pod)
    return [(pod, refusal.message + remarks.get(id(refusal), "")) for pod, refusal in refused]


def _remark(snapshot: Snapshot, pod: Pod) -> str:
    if not (nodes := nodes_lost_to_slots(snapshot, pod)).any():
        return ""
    slots = snapshot.view(Slots)
    # A slot may also bar nodes other than its own, by anti-affinity or spread.
    owners = [uid for uid in paced(slots.by_request) if slots.count_on(uid, nodes)] or slots.by_request
    uses = {"kept for a gang" if is_gang_key(uid) else "booked for a ProvisioningRequest" for uid in owners}
    return f" {nodes.sum()} node(s) had room for it that is {' or '.join(sorted(uses))}."
