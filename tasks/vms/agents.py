"""Answers a VM's agent. Any number of threads and replicas may do so at once: none uses a snapshot."""

import time

from berth.kube.api import ApiError
from berth.model.agent import AgentCall
from berth.model.base import qualified
from berth.model.guest import RESOURCES
from berth.model.hold import HoldState
from berth.model.kinds import PODS, VMS, read
from berth.model.quantity import Amounts, larger
from berth.policy.grants import rule_on
from state import permits
from state.feeds import want_list
from state.permits import Account, Reading
from tasks.runtime import Runtime
from tasks.vms.records import VmGone, record, refresh

_POLL_SECONDS = 0.02


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NeedsApi(Exception):
    """The ledger alone cannot answer the call. Nothing has changed."""


def permit_for(runtime: Runtime, call: AgentCall, deadline: float, *, ledger_only: bool = False) -> Amounts:
    """The permit to answer with, by a `time.monotonic` deadline. Raises `Refused` with Neon's status."""
    try:
        return _Answer(runtime, call, ledger_only).by(deadline)
    except VmGone as error:
        raise Refused(404, error.message) from None
    except ApiError as error:
        raise Refused(500, f"the API server: {error}") from None


class _Answer:
    def __init__(self, runtime: Runtime, call: AgentCall, ledger_only: bool) -> None:
        self.store = runtime.store
        self._runtime = None if ledger_only else runtime
        self.call = call
        self.name = qualified(call.namespace, call.pod)
        self.uid: str | None = None
        """The runner's, once the API server has shown it to be bound."""
        self.vm_was_read = False

    @property
    def runtime(self) -> Runtime:
        """For the steps that wait for the API server."""
        if self._runtime is None:
            raise NeedsApi
        return self._runtime

    def by(self, deadline: float) -> Amounts:
        while time.monotonic() < deadline:
            reading = permits.read_runner(self.store, self.name, self.uid)
            if not reading.open:
                raise Refused(503, "Berth is not ready (see /readyz), or its Lease is not freshly renewed")
            if reading.state != HoldState.BOUND and not (self.uid and reading.state):
                self._look_for_runner(reading)
            elif reading.account is None:
                self._look_for_vm(reading)
            elif permit := self._rule(reading.account):
                return permit
        raise Refused(500, f"the permit for {self.name} could not be settled in time")

    def _rule(self, account: Account) -> Amounts | None:
        """None if the account must be read again."""
        call, vm = self.call, account.state.vm
        is_fixed = account.foreign or not vm.autoscaling
        is_unusable = "use" in vm.broken or "overcommit" in vm.broken
        # These rest on the VM's spec, whose event may still be on its way.
        below_use = larger(call.wanted, vm.use) != call.wanted
        if not self.vm_was_read and (is_unusable or below_use or (is_fixed and call.wanted != vm.use)):
            self.vm_was_read = True
            refresh(self.runtime, vm)
        elif is_unusable:
            raise Refused(400, f'Berth cannot read VirtualMachine "{vm.key}": {vm.problem}')
        elif is_fixed:
            return {resource: min(call.wanted[resource], vm.size[resource]) for resource in RESOURCES}
        elif account.pending:
            record(self.runtime, account, None)
        elif (ruling := rule_on(call, account.state)).grant:
            record(self.runtime, account, ruling.grant)
        elif not ruling.agent or permits.tell(self.store, account, ruling.agent):
            return ruling.answer
        return None

    def _look_for_runner(self, reading: Reading) -> None:
        if self.uid:
            time.sleep(_POLL_SECONDS)
        raw = self.runtime.api.get(PODS.resource.path(self.call.namespace, self.call.pod))
        if raw is None or (raw.get("status") or {}).get("phase") in ("Succeeded", "Failed"):
            raise Refused(404, f"pod {self.name} not found, or finished")
        pod, _ = read(PODS, raw)
        if pod is None or pod.shape.runner is None:
            raise Refused(400, f"pod {self.name} is not the runner of a VirtualMachine")
        if not pod.node:
            raise Refused(404, f"pod {self.name} is not bound yet")
        self.uid = pod.uid
        if not reading.state:
            permits.see_runner(self.store, self.runtime.settings, pod, reading)

    def _look_for_vm(self, reading: Reading) -> None:
        if not self.uid:
            return self._look_for_runner(reading)  # a successor may have its name
        if not self.vm_was_read:
            self.vm_was_read = True
            raw = self.runtime.api.get(VMS.resource.path(*reading.vm.split("/")))
            if raw is None or raw["metadata"]["uid"] != reading.vm_uid:
                raise VmGone(reading.vm)
            want_list(self.store, VMS, reading.vm_lists)
        return time.sleep(_POLL_SECONDS)
