"""Records a permit in an autoscaling VM before its runner is bound, so that no rebuild needs a buffer."""

from collections.abc import Sequence

from berth.kube.api import ApiError
from berth.model.guest import size_text
from berth.model.hold import Hold
from berth.model.vm import ANNOTATIONS, VirtualMachine
from berth.placement.sizing import vm_of
from tasks.pre_bind import GiveUp, PreBindPlugin, Results
from tasks.runtime import Runtime
from tasks.vms.records import VmGone, annotate, conclude

_ROUNDS = 3


class RecordFirstPermit(PreBindPlugin):
    """The permit is the guest's use, which the hold covers already. One that is there is left alone."""

    def pre_bind_all(self, runtime: Runtime, holds: Sequence[Hold], now: float) -> Results:
        results: Results = {}
        found = {hold.id: vm_of(runtime.snapshot, hold.pod) for hold in holds}
        lacking = {runner: vm for runner, vm in found.items() if vm and _lacks_permit(vm)}
        for _ in range(_ROUNDS):
            sent, lacking = lacking, {}
            calls = [annotate(vm, {ANNOTATIONS["permit"]: size_text(vm.use)}) for vm in sent.values()]
            for (runner, vm), reply in zip(sent.items(), runtime.api.send_all(calls), strict=True):
                try:
                    if _lacks_permit(newer := conclude(runtime, vm, reply)):
                        lacking[runner] = newer
                except VmGone as error:
                    results[runner] = GiveUp(error.message)
                except ApiError as error:
                    is_lasting = reply.status in (400, 403, 422)
                    reason = f"cannot record the VM's permit: {error}"
                    results[runner] = GiveUp(reason) if is_lasting else error
        return results | dict.fromkeys(lacking, ApiError(409, "its VirtualMachine keeps changing"))


def _lacks_permit(vm: VirtualMachine) -> bool:
    return vm.autoscaling and not vm.permit and not vm.broken
