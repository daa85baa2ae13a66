"""Sizes a pending pod as its profile says. A runner asks for the larger of its guest and its requests."""

from berth.model.kinds import VMS
from berth.model.pod import Pod
from berth.model.quantity import larger
from berth.model.vm import VirtualMachine
from berth.placement.profile import adjusted
from berth.placement.snapshot import Snapshot


def vm_of(snapshot: Snapshot, pod: Pod) -> VirtualMachine | None:
    """The VM that the pod runs. Another of the same name is not it."""
    runner = pod.shape.runner
    vm = snapshot.objects(VMS).get(runner.vm) if runner else None
    return vm if runner and vm and vm.uid == runner.vm_uid else None


def sized(snapshot: Snapshot, pod: Pod) -> Pod | None:
    """The pod with the requests that it will be charged, or None if its VM is missing."""
    runner = pod.shape.runner
    if runner is None:
        shape = adjusted(snapshot, pod.shape)
        return pod if shape is pod.shape else pod._replace(shape=shape)
    vm = snapshot.objects(VMS).get(runner.vm)
    if vm is None or (vm.uid != runner.vm_uid and vm.created < pod.created):
        return None  # an older VM of that name is one whose end has yet to be seen
    if vm.broken:
        shape = pod.shape.changed(problem=f'Berth cannot read VirtualMachine "{vm.key}": {vm.problem}')
    else:
        own = {} if vm.uid == runner.vm_uid else runner.guest
        shape = pod.shape.changed(requests=larger(runner.requests, vm.charge, own))
    return pod._replace(shape=adjusted(snapshot, shape))
