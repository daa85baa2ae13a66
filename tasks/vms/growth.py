"""Tends the VMs that no call is waiting on: grants unmet growth, and finishes abandoned writes."""

import logging

from berth.kube.api import ApiError
from berth.model.cures import RELEASED
from berth.model.kinds import NODES
from berth.policy.grants import RunnerState, further_growth, unmet
from state.permits import Reading, read_runner
from state.queue import PERMIT_QUEUE, Batch, Item, Outcome, Park
from tasks.drain import WRITE_BACKOFF, Tally, drain
from tasks.runtime import Runtime
from tasks.vms.records import VmGone, record

log = logging.getLogger(__name__)


def grant_growth(runtime: Runtime) -> str:
    return drain(runtime, PERMIT_QUEUE, _attempt, _probe)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    return [_grow(runtime, item, batch.owner, tally) for item in batch.items]


def _probe(runtime: Runtime, item: Item) -> int | Park:
    reading = read_runner(runtime.store, item.body)
    account = reading.account
    lacks_room = account and _is_waiting(account.state) and not further_growth(account.state)
    return _park(item, reading) if lacks_room else 1


def _grow(runtime: Runtime, item: Item, owner: str, tally: Tally) -> Outcome:
    reading = read_runner(runtime.store, item.body)
    account = reading.account
    if account is None:
        return Outcome(item.id)
    state, pending = account.state, account.pending
    if pending and pending.due > state.now:
        return Outcome(item.id, wake_at=pending.due)
    grant = None if pending or account.foreign else further_growth(state)
    if not pending and not grant:
        return Outcome(item.id, park=_park(item, reading) if _is_waiting(state) else None)
    try:
        record(runtime, account, grant, owner)
    except VmGone:
        return Outcome(item.id)
    except ApiError as error:
        log.warning("the permit of VM %s is to be written later: %s", item.id, error)
        tally["to be retried"] += 1
        return Outcome(item.id, backoff=WRITE_BACKOFF)
    tally["VMs given room" if grant else "abandoned writes finished"] += 1
    return Outcome(item.id, again=True)


def _is_waiting(state: RunnerState) -> bool:
    return unmet(state.vm) and not state.frozen


def _park(item: Item, reading: Reading) -> Park:
    return Park(item.id, frozenset({RELEASED, NODES.name}), reading.position, gist="no room")
