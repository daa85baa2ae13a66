"""Tells the owner of a VM that Berth cannot read, with an Event."""

from berth.model.kinds import VMS
from berth.model.vm import VirtualMachine
from state.queue import VM_PROBLEM_QUEUE, Batch, Outcome
from tasks.drain import Tally, drain
from tasks.events import Event, announce, reference
from tasks.runtime import Runtime


def report_vm_problems(runtime: Runtime) -> str:
    return drain(runtime, VM_PROBLEM_QUEUE, _attempt)


def warning(runtime: Runtime, vm: VirtualMachine, reason: str, action: str, note: str, at: float) -> Event:
    regarding = reference(VMS.resource, vm.namespace, vm.name, vm.uid)
    return Event(regarding, "Warning", reason, action, note, runtime.settings.scheduler_names[0], at)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    vms = [VirtualMachine.decode(item.body) for item in batch.items]
    announce(runtime, [warning(runtime, vm, "Unreadable", "Accounting", vm.problem, batch.now) for vm in vms])
    tally["unreadable VMs reported"] += len(vms)
    return [Outcome(item.id) for item in batch.items]
