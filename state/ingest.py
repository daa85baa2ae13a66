"""Applies a kind's stream to the ledger: in order, and each entry once however many workers try."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import orjson
from redis import OutOfMemoryError

from berth.model.base import Slim
from berth.model.cures import cure_of
from berth.model.hold import HoldState, hold_for, room_only
from berth.model.kinds import (
    CLAIMS,
    JOB_KINDS,
    KINDS,
    KUEUE_WORKLOADS,
    NODES,
    PODS,
    REQUESTS,
    VMS,
    VOLUME_CLAIMS,
    VOLUMES,
    Kind,
)
from berth.model.node import Node
from berth.model.pod import UNREADABLE, Pod
from berth.model.requests.consumer import names_request
from berth.model.requests.kueue import PREEMPTOR, KueueWorkload
from berth.model.requests.request import Request
from berth.model.requests.unbound import UnboundPod
from berth.model.victims import preempting
from berth.model.vm import VirtualMachine
from berth.model.waiter import FIRST_PRIORITY
from berth.placement.profile import load_profiles
from berth.settings import Settings
from state.feeds import Change, brief
from state.gangs import about_a_gang
from state.holds import in_text, record_of
from state.orders import scale_up_terms
from state.pod_groups import explain_member
from state.queue import Offer
from state.requests import explain_request
from state.shadow import for_comparison
from state.store import Store, present
from state.vms import explain_vm, hold_flags, is_rival

log = logging.getLogger(__name__)

_WORTH_A_CLAIM = 10_000  # characters, which cost more to decode twice than a command does
_CLAIM_MS = 1000

Tokens = Mapping[str, int]
Fields = dict[str, object]


def apply_next(store: Store, settings: Settings, kind: Kind[Slim]) -> int | None:
    """Takes a step through the stream. Gives its number of changes, or None if it has none to take now."""
    with store.redis.pipeline(transaction=False) as pipeline:
        # The step first: if it still stands when the script runs, so does all that was read after it.
        pipeline.hmget(store.key(f"feed:{kind.name}"), ["step", "applied"])
        pipeline.xrange(store.key(f"stream:{kind.name}"), count=1)
        progress, entries = pipeline.execute()
    if not entries:
        return None
    step, applied = (int(each or 0) for each in progress)
    entry_id, entry = entries[0]
    if len(entry["changes"]) > _WORTH_A_CLAIM and not _claim(store, kind, step):
        return None
    header = orjson.loads(entry["header"])
    changes = [Change(*each) for each in orjson.loads(entry["changes"])[applied:]]
    tokens = dict(header["tokens"])
    reply = store.run(
        "ingest",
        kind=kind.name,
        step=step,
        entry=int(entry_id.partition("-")[0]),
        list=header["list"],
        ends_list=header["ends_list"],
        bytes=header["bytes"],
        kinds=len(KINDS),
        shadow=settings.shadow,
        changes=[_translated_or_set_aside(settings, kind, change, tokens) for change in changes],
        **scale_up_terms(settings),
    )
    for each in reply.get("set_aside", ()):
        log.error("set aside an event of %s %s: %s", kind.resource.kind, each["key"], each["problem"])
    return int(reply["changes"]) if reply["result"] == "applied" else None


def _claim(store: Store, kind: Kind[Slim], step: int) -> bool:
    """Only spares other workers the decoding: it is the script that has a step taken once."""
    try:
        return bool(store.redis.set(store.key(f"ingesting:{kind.name}:{step}"), "", nx=True, px=_CLAIM_MS))
    except OutOfMemoryError:
        return True  # the script is refused too, and that is noted


def translated(settings: Settings, kind: Kind[Slim], change: Change, tokens: Tokens) -> Fields:
    """The change, with what the kind's Lua handler needs to know of its opaque body."""
    fields = present(key=change.key, body=change.body, problem=change.problem, fate=change.fate)
    if kind in JOB_KINDS:
        fields["is_job"] = True
    if kind in (CLAIMS, VOLUME_CLAIMS, VOLUMES):
        fields["cure"] = cure_of(kind.name, change.key)
    fields = about_a_gang(settings, kind, fields)
    if change.body and kind in _EXPLAINERS:
        model = kind.model.decode(change.body)
        fields |= _EXPLAINERS[kind](settings, model, tokens)
        if settings.shadow:
            return for_comparison(settings, model, fields)
    return fields


def _translated_or_set_aside(settings: Settings, kind: Kind[Slim], change: Change, tokens: Tokens) -> Fields:
    try:
        return translated(settings, kind, change, tokens)
    except Exception as error:
        log.exception("set aside an event of %s %s", kind.resource.kind, change.key)
        fields: Fields = {"key": change.key, "problem": brief(repr(error))}
    with suppress(*UNREADABLE):
        if kind is PODS and change.body and (pod := Pod.decode(change.body)).node:
            hold = room_only(hold_for(pod, pod.node, HoldState.BOUND))
            fields["stand_in"] = {"hold": record_of(hold), "pod": hold.pod.encode()}
    return fields


def _explain_node(settings: Settings, node: Node, tokens: Tokens) -> Fields:
    return {"allocatable": in_text(node.allocatable), "created": node.created}


def _explain_vm(settings: Settings, vm: VirtualMachine, tokens: Tokens) -> Fields:
    return explain_vm(vm)


def _explain_workload(settings: Settings, workload: KueueWorkload, tokens: Tokens) -> Fields:
    """A victim puts an item in line for its preemptor, ahead of whatever the end of its pods will wake."""
    eviction = workload.eviction
    if not (eviction and eviction.preemptor and settings.keep_room_for_preemptor) or settings.shadow:
        return {}
    stand_in = Request(uid=PREEMPTOR + eviction.preemptor, namespace="", name="", created=eviction.at)
    offer = Offer(stand_in.uid, stand_in.encode(), f"{workload.uid} {eviction.at}", FIRST_PRIORITY)
    return {"preemptor": offer._asdict()}


def _explain_pod(settings: Settings, pod: Pod, tokens: Tokens) -> Fields:
    rival = {"rival": pod.title} if is_rival(settings, pod) else {}
    found = UnboundPod.of(pod, schedulers=settings.scheduler_names, orders_for_gangs=settings.scale_up_gangs)
    unbound = {"unbound": found.encode()} if found else {}
    member = explain_member(settings, pod) if pod.shape.gang else {}
    return {"tenant": pod.namespace, **_hold_or_offer(settings, pod, tokens), **unbound, **rival, **member}


def _hold_or_offer(settings: Settings, pod: Pod, tokens: Tokens) -> Fields:
    if pod.node:
        record = record_of(hold_for(pod, pod.node, HoldState.BOUND))
        if pod.shape.gang and (settings.shadow or pod.scheduler not in settings.scheduler_names):
            del record["gang"]
        doomed = {"doomed": True} if pod.doomed and not (pod.terminating or settings.shadow) else {}
        return {"hold": record | hold_flags(settings, pod) | _slot_size(settings, pod), **doomed}
    if pod.scheduler not in settings.scheduler_names:
        return {}
    digest = f"{pod.shape.key}{pod.gated:d}{pod.terminating:d}"
    offer: Fields = {"digest": digest, "priority": pod.shape.priority, "age": pod.created}
    offer["shape"] = pod.shape.key
    if pod.shape.runner or pod.shape.ticket or pod.shape.gang:  # no other pod refers to another object
        offer["tokens"] = tokens
    # A pod that names a request waits for that first.
    if pod.shape.gang and not pod.terminating:
        offer["later_gang" if names_request(pod.shape.ticket) else "gang"] = pod.shape.gang.key
    nomination = record_of(preempting(pod, pod.nominated, ())) if pod.nominated and not pod.gated else None
    return present(offer=offer, nomination=nomination, terminating=pod.terminating or None)


def _slot_size(settings: Settings, pod: Pod) -> Fields:
    """A bound consumer is charged in full, but its profile may have booked it a smaller slot."""
    shape = pod.shape
    booked = load_profiles(settings).of(shape).adjusted(shape) if shape.ticket else shape
    return {} if booked is shape else {"slot_size": in_text(booked.requests)}


_EXPLAINERS: dict[Kind[Slim], Callable[[Settings, Any, Tokens], Fields]] = {
    NODES: _explain_node,
    PODS: _explain_pod,
    REQUESTS: explain_request,
    KUEUE_WORKLOADS: _explain_workload,
    VMS: _explain_vm,
}
