"""Sizes a runner pod: per resource, the larger of its guest and its own requests."""

from berth.model.kinds import VMS
from berth.model.pod import Pod
from berth.model.quantity import larger
from berth.placement.snapshot import Snapshot


def sized(snapshot: Snapshot, pod: Pod) -> Pod | None:
    """The pod with the requests that it will be charged, or None if its VM is missing."""
    runner = pod.shape.runner
    if runner is None:
        return pod
    vm = snapshot.objects(VMS).get(runner.vm)
    if vm is None:
        return None
    return pod.model_copy(update={"shape": pod.shape.changed(requests=larger(runner.requests, vm.use))})
