"""Builds from the API's objects alone what a ledger would hold: pods, permits, buffers and bookings."""

from collections.abc import Iterable
from typing import NamedTuple

from berth.model.guest import charge_for
from berth.model.hold import Hold, HoldState, hold_for
from berth.model.kinds import VOLUME_CLAIMS, Reading
from berth.model.pod import Pod
from berth.model.quantity import larger
from berth.model.requests.booking import Slot, slot_hold
from berth.model.requests.record import read_record
from berth.model.requests.request import Request
from berth.model.victims import preempting
from berth.placement.profile import load_profiles
from berth.placement.sizing import vm_of
from berth.placement.snapshot import Snapshot
from berth.placement.storage.claims import default_class
from berth.settings import Settings


class Survey(NamedTuple):
    snapshot: Snapshot
    waiting: list[Pod]
    """The pods that have no node."""


def survey(readings: Iterable[Reading], settings: Settings) -> Survey:
    """The order of the readings makes no difference."""
    load_profiles(settings)  # so that a mistake in them is not blamed on the first pod
    snapshot, pods = Snapshot(settings), []
    for kind, key, model in sorted(readings, key=lambda each: (each.kind.name, each.key)):
        if isinstance(model, Pod):
            pods.append(model)
            continue
        snapshot.put_object(kind, key, model)
        if isinstance(model, Request) and not (model.is_over or model.terminating):
            _restore_slots(snapshot, model)
    _admit_claims(snapshot)
    for pod in pods:
        if pod.node:
            snapshot.put_hold(_priced(snapshot, settings, hold_for(pod, pod.node, HoldState.BOUND)))
        elif pod.nominated and not pod.gated:
            snapshot.put_hold(preempting(pod, pod.nominated, ()))
    return Survey(snapshot, [pod for pod in pods if not pod.node])


def _admit_claims(snapshot: Snapshot) -> None:
    """A claim that comes from a file has yet to get the default class."""
    for key, claim in list(snapshot.objects(VOLUME_CLAIMS).items()):
        if not claim.uid and claim.storage_class is None:
            admitted = claim.model_copy(update={"storage_class": default_class(snapshot)})
            snapshot.put_object(VOLUME_CLAIMS, key, admitted)


def _restore_slots(snapshot: Snapshot, request: Request) -> None:
    if booking := read_record(request.details):
        for slot in booking.slots:
            if slot.node:
                snapshot.put_hold(slot_hold(request, booking.sets[slot.set].shape, slot))
        for number, (seat, kept) in enumerate(booking.vacant):
            if seat.node:
                slot = Slot(f"kept.{number}", seat.set, seat.node, kept=kept)
                hold = slot_hold(request, booking.sets[seat.set].shape, slot)
                own = {resource: int(amount) for resource, amount in seat.amounts}
                snapshot.put_hold(hold._replace(amounts=own or hold.amounts))


def _priced(snapshot: Snapshot, settings: Settings, hold: Hold) -> Hold:
    """As the ledger's `runners.price` has it while no permit is in flight."""
    runner, vm = hold.pod.shape.runner, vm_of(snapshot, hold.pod)
    if not (runner and vm and vm.use):
        return hold
    may_grow = vm.autoscaling and not runner.role and hold.pod.scheduler in settings.scheduler_names
    size = larger(vm.size, vm.most) if may_grow and not vm.permit else vm.size
    return hold._replace(amounts=larger(runner.requests, charge_for(size, vm.overcommit)))
