"""A hold as the scripts store it."""

import orjson

from berth.model.hold import Hold, HoldState
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.requests.consumer import needs_exact_size
from berth.model.runner import Runner


def in_text(amounts: Amounts) -> dict[str, str]:
    """Amounts as strings, which Lua's JSON passes through exactly."""
    return {resource: str(value) for resource, value in amounts.items() if value}


def record_of(hold: Hold) -> dict[str, object]:
    pod, shape = hold.pod, hold.pod.shape
    record: dict[str, object] = {
        "node": hold.node,
        "state": hold.state.value,
        "amounts": in_text(hold.amounts),
        "digest": f"{shape.key}-" if pod.terminating else shape.key,  # all that other pods' rules can see
    }
    if shape.repels:
        record["repels"] = True
    if hold.version:
        record["version"] = hold.version
    if shape.ticket and hold.state in (HoldState.BOUND, HoldState.BINDING):
        record |= {"ticket": shape.ticket, "exact": needs_exact_size(shape.ticket), "created": pod.created}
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


def parse_hold(hold_id: str, text: str) -> Hold:
    record_text, _, pod = text.partition("\n")
    record = orjson.loads(record_text)
    hold = Hold(
        hold_id,
        record["node"],
        HoldState(record["state"]),
        {resource: int(value) for resource, value in dict(record["amounts"]).items()},
        Pod.decode(pod),
        version=record.get("version", ""),
        since=record["since"] / 1000,
    )
    return hold._replace(takes=orjson.loads(record["takes"])) if "takes" in record else hold
