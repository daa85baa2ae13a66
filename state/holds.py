"""A hold as the scripts store it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import orjson

from berth.model.hold import NOTHING, UNKNOWN_POD, Hold, HoldState, room_only
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.requests.consumer import needs_exact_size
from berth.model.runner import Runner
from berth.model.shape import parse_shape, shape_in_use

_STATES = {state.value: state for state in HoldState}


def in_text(amounts: Amounts) -> dict[str, str]:
    """Amounts as strings, which Lua's JSON passes through exactly."""
    return {resource: str(value) for resource, value in amounts.items() if value}


def record_of(hold: Hold) -> dict[str, object]:
    pod, shape = hold.pod, hold.pod.shape
    record: dict[str, object] = {
        "node": hold.node,
        "state": hold.state,
        "amounts": in_text(hold.amounts),
        "digest": f"{shape.key}-" if pod.terminating else shape.key,  # all that other pods' rules can see
        "shape": shape.common.key,
    }
    if shape.repels:
        record["repels"] = True
    if hold.version:
        record["version"] = hold.version
    if shape.ticket and hold.state in (HoldState.BOUND, HoldState.BINDING):
        record |= {"ticket": shape.ticket, "exact": needs_exact_size(shape.ticket), "created": pod.created}
    if shape.job and hold.state in (HoldState.BOUND, HoldState.BINDING):
        record["job"] = shape.job
    if shape.gang and hold.state in (HoldState.BOUND, HoldState.BINDING):
        record["gang"] = shape.gang.key
    if hold.slot:
        record["slot"] = hold.slot
    if hold.takes:
        record["takes"] = orjson.dumps(dict(hold.takes)).decode()
    if shape.runner and hold.state in (HoldState.BOUND, HoldState.BINDING):
        record |= {"vm": shape.runner.vm, "runner": _runner_record(pod, shape.runner)}
    if hold.state is HoldState.NOMINATED:
        record["priority"] = shape.priority
    return record


def _runner_record(pod: Pod, runner: Runner) -> dict[str, object]:
    flags = {"role": runner.role, "terminating": pod.terminating}
    return {name: value for name, value in flags.items() if value} | {
        "uid": pod.uid,
        "name": pod.title,
        "vm_uid": runner.vm_uid,
        "priority": pod.shape.priority,
        "requests": in_text(runner.requests),
        "guest": in_text(runner.guest),
    }


def parse_room_only(hold_id: str, text: str) -> Hold:
    record_text, _, _ = text.partition("\n")
    return room_only(_hold(hold_id, orjson.loads(record_text), UNKNOWN_POD))


def parse_hold(hold_id: str, text: str, text_of_shape: Callable[[str], str]) -> Hold:
    """`text_of_shape` is asked, by key, only for a shape that neither the text nor this process has."""
    record_text, own, *inline = text.split("\n")
    record = orjson.loads(record_text)
    key = record["shape"]
    common = shape_in_use(key) or parse_shape(inline[0] if inline else text_of_shape(key))
    return _hold(hold_id, record, Pod.decode_own(own, common))


def _hold(hold_id: str, record: dict[str, Any], pod: Pod) -> Hold:
    return Hold(
        hold_id,
        record["node"],
        _STATES[record["state"]],
        _in_numbers(tuple(dict(record["amounts"]).items())),
        pod,
        orjson.loads(record["takes"]) if "takes" in record else NOTHING,
        record.get("version", ""),
        record["since"] / 1000,
        kept="kept" in record,
    )


@lru_cache(maxsize=256)
def _in_numbers(amounts: tuple[tuple[str, str], ...]) -> Amounts:
    """Holds of one size share the result, which nobody alters."""
    return {resource: int(value) for resource, value in amounts}
