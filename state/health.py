"""How Berth is doing, for `berth status` and the cluster page. It all comes from the running Berth."""

from typing import Literal

import orjson

from berth.settings import Lane
from state.epochs import cause_of_epoch
from state.presence import Process, read_processes
from state.shadow import SHADOW_SUFFIX, Findings, read_findings
from state.status import Status, read_status
from state.store import Store


class Health(Status):
    ready: bool
    problems: list[str]
    state: Literal["ready", "rebuilding", "not ready"]
    rebuilding: bool
    epoch_cause: str
    scheduler_names: list[str]
    processes: list[Process]
    shadow: Findings | None
    """None unless this is the ledger of shadow mode."""


def read_health(store: Store) -> Health:
    status, processes = read_status(store), read_processes(store)
    # A new epoch knows no replica until one has looked at the Lease.
    is_starting = not status.gate_open and any(each.role == "watcher" for each in processes)
    waiting_for = status.waiting_for() if status.replicas or is_starting else ["a replica: none is running"]
    if not waiting_for and not status.may_write:
        waiting_for = [status.troubles.get("lease", "the Lease")]
    stalls = [each for each in status.stalls() if each not in waiting_for] if status.replicas else []
    problems = [f"waiting for {each}" for each in waiting_for + stalls] + [
        f"{subject}: {trouble}"
        for subject, trouble in sorted(status.troubles.items())
        if not any(trouble in each for each in waiting_for)
    ]
    if processes:
        served = {lane for each in processes for lane in each.lanes}
        problems += [f"no worker serves the {lane} lane" for lane in Lane if lane not in served]
    settings = orjson.loads(store.redis.hget(f"{store.prefix}:epoch", "settings") or "{}")
    return Health(
        **dict(status),
        ready=not waiting_for,
        problems=problems,
        state="rebuilding" if status.is_rebuilding else "not ready" if waiting_for else "ready",
        rebuilding=status.is_rebuilding,
        epoch_cause=cause_of_epoch(store.redis, store.prefix),
        scheduler_names=settings.get("scheduler_names", []),
        processes=processes,
        shadow=read_findings(store, status.counts) if store.prefix.endswith(SHADOW_SUFFIX) else None,
    )
