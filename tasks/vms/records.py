"""Writes permits to VMs.

A write names the VM's resourceVersion, so it cannot land once the VM has moved past that. Its room is kept
until the ledger has seen a later version, or every send was refused: never freed on an unknown outcome.
"""

from collections.abc import Mapping

from berth.kube.api import MERGE_PATCH, ApiError, Call, Reply
from berth.model.base import FIELD_MANAGER
from berth.model.kinds import VMS
from berth.model.vm import VirtualMachine
from berth.policy.grants import Grant
from state import permits
from state.permits import Account
from tasks.runtime import Runtime


class VmGone(ApiError):
    def __init__(self, key: str) -> None:
        super().__init__(404, f'VirtualMachine "{key}" not found')


def record(runtime: Runtime, account: Account, grant: Grant | None, owner: str | None = None) -> None:
    """Books and writes the grant, or with None sends the pending write again.

    On return the account has changed, though perhaps by another's hand: read it and decide again.
    `owner` is that of the VM's item in the queue, if the caller has taken it.
    """
    annotations = permits.book(runtime.store, account, grant, owner)
    if annotations is None:
        return
    vm = account.state.vm
    reply = runtime.api.send(annotate(vm, annotations))
    try:
        conclude(runtime, vm, reply)
    except ApiError:
        if not reply.unknown:
            permits.note_refused(runtime.store, vm)
        raise


def annotate(vm: VirtualMachine, annotations: Mapping[str, str]) -> Call:
    body = {"metadata": {"resourceVersion": vm.version, "annotations": annotations}}
    path = VMS.resource.path(vm.namespace, vm.name)
    return Call("PATCH", path, body, MERGE_PATCH, {"fieldManager": FIELD_MANAGER})


def conclude(runtime: Runtime, vm: VirtualMachine, reply: Reply) -> VirtualMachine:
    """The VM after a write to it, which the ledger now knows too."""
    if reply.status == 404:
        raise VmGone(vm.key)
    newer = refresh(runtime, vm) if reply.status == 409 else permits.see_vm(runtime.store, reply.checked())
    if newer.version == vm.version:
        raise ApiError(reply.status, f'the API server did not keep the annotations of "{vm.key}"')
    return newer


def refresh(runtime: Runtime, vm: VirtualMachine) -> VirtualMachine:
    raw = runtime.api.get(VMS.resource.path(vm.namespace, vm.name))
    if raw is None or raw["metadata"]["uid"] != vm.uid:
        raise VmGone(vm.key)
    return permits.see_vm(runtime.store, raw)
