"""VMs' accounts. A permit is booked here, then written to the VM, and only then told to its agent.

Each change names the serial of the account that it was decided on, and fails if there has been another.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import orjson

from berth.model.base import Raw
from berth.model.guest import size_text
from berth.model.kinds import PODS, VMS
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.vm import ANNOTATIONS, VirtualMachine
from berth.policy.grants import AgentState, Grant, RunnerState
from berth.settings import Settings
from berth.waiting import sleep
from state.feeds import Change
from state.holds import in_text
from state.ingest import translated
from state.ledger import TURN_POLL_SECONDS
from state.queue import Backoff
from state.store import Store, milliseconds
from state.vms import explain_vm

RECOVERY_SECONDS = 2.0

_FAILURES_AT_ONCE = 1000


class Pending(NamedTuple):
    """A write that may have been sent."""

    annotations: dict[str, str]
    due: float
    """From when its sender is presumed gone."""


class Account(NamedTuple):
    runner: str
    runner_uid: str
    serial: int
    state: RunnerState
    pending: Pending | None
    foreign: bool
    """Another scheduler answers for it."""


class Reading(NamedTuple):
    open: bool
    position: int
    pod_cursor: int
    vm_lists: int
    state: str
    """That of the runner's hold. Empty if it has none, or if several have its name."""
    vm: str
    vm_uid: str
    account: Account | None


def read_runner(store: Store, name: str, uid: str | None = None) -> Reading:
    found = store.run("runner", name=name, uid=uid)
    hold = found.get("hold", {})
    return Reading(
        found["open"],
        found["position"],
        found["pod_cursor"],
        found["vm_lists"],
        hold.get("state", ""),
        hold.get("vm", ""),
        hold["runner"]["vm_uid"] if hold else "",
        _account(name, found) if "account" in found else None,
    )


def book(store: Store, account: Account, grant: Grant | None, owner: str | None) -> dict[str, str] | None:
    """Books the grant, or with None another send of the pending write.

    Gives the annotations to write, or None if the account is to be read again.
    """
    if grant:
        annotations = {key: size_text(getattr(grant, field)) for field, key in ANNOTATIONS.items()}
    else:
        assert account.pending
        annotations = account.pending.annotations
    fields = {
        "key": account.state.vm.key,
        "serial": account.serial,
        "name": account.runner,
        "owner": owner,
        "permit": grant and in_text(grant.permit),
        "needs": grant and in_text(grant.needs),
        "write": orjson.dumps(annotations).decode(),
        "recover_ms": milliseconds(RECOVERY_SECONDS),
    }
    if (result := store.run("grant", **fields)["result"]) == "wait":
        sleep(TURN_POLL_SECONDS)
    return annotations if result == "done" else None


def note_refused(store: Store, vm: VirtualMachine) -> None:
    """Only for a booked write that is known not to have been carried out."""
    store.run("ungrant", key=vm.key, version=vm.version)


def tell(store: Store, account: Account, agent: AgentState) -> bool:
    result = store.run(
        "tell",
        key=account.state.vm.key,
        serial=account.serial,
        runner=account.runner_uid,
        held=in_text(agent.held),
        agent=agent.model_dump_json(),
    )
    return bool(result["done"])


def see_vm(store: Store, raw: Raw) -> VirtualMachine:
    vm = VirtualMachine.salvage(raw, "")
    store.run("see_vm", change={"key": vm.key, "body": vm.encode()} | explain_vm(vm))
    return vm


def see_runner(store: Store, settings: Settings, pod: Pod, before: Reading) -> None:
    change = translated(settings, PODS, Change(pod.uid, pod.encode()), {})
    store.run("see_runner", change=change, cursor=before.pod_cursor)


def rest_vms(store: Store, failures: Mapping[str, str], backoff: Backoff) -> dict[str, float]:
    """Counts failed migrations, by VM. Gives each VM that may not move yet, and until when."""
    initial, longest = map(milliseconds, backoff)
    run = partial(store.run, "rest_vms", initial_ms=initial, longest_ms=longest)
    listed = list(failures.items())
    for start in range(0, len(listed), _FAILURES_AT_ONCE):
        run(failures=dict(listed[start : start + _FAILURES_AT_ONCE]))
    resting: dict[str, float] = {}
    cursor = "0"
    while True:
        page = run(failures={}, cursor=cursor)
        resting |= {vm: until / 1000 for vm, until in dict(page["resting"]).items()}
        if (cursor := page["cursor"]) == "0":
            return resting


def serves_vms(store: Store) -> bool:
    """Whether the ledger is complete, and the cluster has NeonVM's kinds."""
    version = store.redis.hget(store.key(f"feed:{VMS.name}"), "version")
    return version != "" and bool(store.redis.exists(store.key("gate")))


def _account(name: str, found: dict[str, Any]) -> Account:
    hold, account = found["hold"], found["account"]
    ceiling: Amounts = {resource: int(value) for resource, value in found["ceiling"].items()}
    has_called = account.get("heard") == found["id"]
    state = RunnerState(
        VirtualMachine.decode(found["vm"]),
        ceiling,
        now=found["now"] / 1000,
        known_since=account["since"] / 1000,
        agent=AgentState.model_validate_json(account["agent"]) if has_called else None,
        frozen="role" in hold["runner"] or "terminating" in hold["runner"],
        other_agent=account.get("heard", found["id"]) != found["id"],
    )
    write = account.get("pending")
    pending = Pending(orjson.loads(write["write"]), write["due"] / 1000) if write else None
    return Account(name, found["id"], account["serial"], state, pending, "foreign" in hold)
