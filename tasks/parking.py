"""Parks a refused pod with the pods that are alike, and reviews such a group by its first member."""

from berth.model.cures import BOOKED, BOUND, GANGS, RELEASED
from berth.model.hold import nomination_id
from berth.model.kinds import DEVICE_CLASSES, NODES, VMS
from berth.model.pod import Pod
from berth.model.waiter import Wants
from berth.placement.bookings.placer import BookingPlacer
from berth.placement.filtering import Refusal, coupling_rules
from berth.placement.preemption.placer import PreemptingPlacer
from berth.placement.sizing import sized
from state.moves import reader
from state.queue import EVERYONE, Item, Park
from tasks.devices.deallocation import note_refusal
from tasks.gangs.joining import must_join
from tasks.runtime import Runtime

_LOCAL_CURES = frozenset({NODES.name, RELEASED, BOUND, DEVICE_CLASSES.name})


def probe(runtime: Runtime, item: Item) -> int | Park:
    placer = BookingPlacer(runtime.snapshot, reader(runtime.store))
    pod = Pod.decode(item.body)
    if must_join(runtime.snapshot, pod):
        return EVERYONE
    measured = sized(runtime.snapshot, pod)
    found = placer.headroom(measured) if measured else without_vm(pod)
    if not isinstance(found, Refusal):
        return found
    note_refusal(runtime, pod, found)
    return park(placer, measured or pod, found, placer.group_of(pod))


def without_vm(pod: Pod) -> Refusal:
    assert pod.shape.runner
    return Refusal(f'VirtualMachine "{pod.shape.runner.vm}" not found', frozenset({VMS.name}))


def park(placer: PreemptingPlacer, pod: Pod, refusal: Refusal, group: str) -> Park:
    snapshot, shape = placer.snapshot, pod.shape
    is_local = refusal.cures <= _LOCAL_CURES and not coupling_rules(snapshot, pod)
    cures = refusal.cures | {BOOKED} if shape.ticket else refusal.cures
    if shape.gang:
        cures |= {GANGS}
    if shape.runner:
        cures |= {VMS.name}  # its VM sizes it
    renomination = placer.renominations.get(pod.uid)
    nomination = renomination.nomination if renomination else snapshot.nominations.get(nomination_id(pod.uid))
    wants = Wants(
        priority=shape.priority,
        cures=tuple(sorted(cures)),
        needs={} if shape.ticket else shape.requests,  # its slot does not show as free room
        node=nomination.node if nomination else pod.nominated,
        preempts=shape.preemption_policy != "Never",
        is_local=is_local,
    )
    return Park(group, cures, snapshot.position, refusal.gist, wants)
