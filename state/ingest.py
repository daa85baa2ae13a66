"""Applies a kind's stream to the ledger: in order, and each entry once however many workers try."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, cast

import orjson

from berth.model.base import Slim
from berth.model.hold import HoldState, hold_for
from berth.model.kinds import KINDS, NODES, PODS, REQUESTS, VMS, Kind
from berth.model.node import Node
from berth.model.pod import UNREADABLE, Pod
from berth.model.victims import preempting
from berth.model.vm import VirtualMachine
from berth.settings import Settings
from state.bookings import explain_request
from state.changes import scan
from state.feeds import Change
from state.holds import in_text, record_of
from state.ledger import TURN_POLL_SECONDS
from state.orders import scale_up_terms
from state.shadow import overheard
from state.store import Store, present
from state.vms import explain_vm, hold_flags, is_rival

log = logging.getLogger(__name__)

_WORTH_A_CLAIM = 10_000  # characters, which cost more to decode twice than a command does
_CLAIM_MS = 1000

Tokens = Mapping[str, int]
Fields = dict[str, object]


def apply_next(store: Store, settings: Settings, kind: Kind[Slim]) -> int | None:
    """Applies the stream's next entry. Gives its number of changes, or None if it had none to apply."""
    with store.redis.pipeline(transaction=False) as pipeline:
        pipeline.hdel(store.key("bells"), f"ingest:{kind.name}")
        pipeline.xrange(store.key(f"stream:{kind.name}"), count=1)
        entries = cast(list[tuple[str, dict[str, str]]], pipeline.execute()[1])
    if not entries:
        return None
    entry_id, entry = entries[0]
    if len(entry["changes"]) > _WORTH_A_CLAIM and not _claim(store, kind, entry_id):
        return None
    header = orjson.loads(entry["header"])
    changes = [Change(*each) for each in orjson.loads(entry["changes"])]
    if header["ends_list"]:
        # Only this kind's ingest moves its stamps, so the cursor check below covers this read too.
        stamps = scan(store, f"stamps:{kind.name}")
        changes += [Change(key) for key, stamp in stamps if int(stamp) < header["list"]]
    tokens = dict(header["tokens"])
    fields = {
        "kind": kind.name,
        "entry": int(entry_id.partition("-")[0]),
        "list": header["list"],
        "ends_list": header["ends_list"],
        "kinds": len(KINDS),
        "shadow": settings.shadow,
        "changes": [_translated_or_set_aside(settings, kind, change, tokens) for change in changes],
        **scale_up_terms(settings),
    }
    while (result := store.run("ingest", **fields)["result"]) == "wait":
        time.sleep(3 * TURN_POLL_SECONDS)
    return len(changes) if result == "applied" else None


def _claim(store: Store, kind: Kind[Slim], entry_id: str) -> bool:
    """Only spares other workers the decoding: it is the cursor that has an entry applied once."""
    return bool(store.redis.set(store.key(f"ingesting:{kind.name}:{entry_id}"), "", nx=True, px=_CLAIM_MS))


def translated(settings: Settings, kind: Kind[Slim], change: Change, tokens: Tokens) -> Fields:
    """The change, with what the kind's Lua handler needs to know of its opaque body."""
    fields = present(key=change.key, body=change.body, problem=change.problem)
    if change.body and kind in _EXPLAINERS:
        model = kind.model.decode(change.body)
        fields |= _EXPLAINERS[kind](settings, model, tokens)
        if settings.shadow:
            return overheard(settings, model, fields)
    return fields


def _translated_or_set_aside(settings: Settings, kind: Kind[Slim], change: Change, tokens: Tokens) -> Fields:
    try:
        return translated(settings, kind, change, tokens)
    except UNREADABLE as error:
        log.exception("cannot take in %s %s", kind.resource.kind, change.key)
        return {"key": change.key, "problem": repr(error)}


def _explain_node(settings: Settings, node: Node, tokens: Tokens) -> Fields:
    return {"allocatable": in_text(node.allocatable), "created": node.created}


def _explain_vm(settings: Settings, vm: VirtualMachine, tokens: Tokens) -> Fields:
    return explain_vm(vm)


def _explain_pod(settings: Settings, pod: Pod, tokens: Tokens) -> Fields:
    return _hold_or_offer(settings, pod, tokens) | ({"rival": pod.title} if is_rival(settings, pod) else {})


def _hold_or_offer(settings: Settings, pod: Pod, tokens: Tokens) -> Fields:
    if pod.node:
        return {"hold": record_of(hold_for(pod, pod.node, HoldState.BOUND)) | hold_flags(settings, pod)}
    if pod.scheduler not in settings.scheduler_names:
        return {}
    digest = f"{pod.shape.key}{pod.gated:d}{pod.terminating:d}"
    offer: Fields = {"digest": digest, "priority": pod.shape.priority, "age": pod.created}
    if pod.shape.runner:  # no other pod refers to a VM
        offer["tokens"] = tokens
    nomination = record_of(preempting(pod, pod.nominated, ())) if pod.nominated and not pod.gated else None
    return present(offer=offer, nomination=nomination, terminating=pod.terminating or None)


_EXPLAINERS: dict[Kind[Slim], Callable[[Settings, Any, Tokens], Fields]] = {
    NODES: _explain_node,
    PODS: _explain_pod,
    REQUESTS: explain_request,
    VMS: _explain_vm,
}
