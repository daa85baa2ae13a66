"""The wire format of Neon's autoscaler agent, protocol version 7."""

import re
from typing import NamedTuple

import orjson

from berth.model.base import Raw
from berth.model.guest import read_size, size_text
from berth.model.quantity import Amounts

PROTOCOL_VERSION = 7
LONGEST_BODY = 1024

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


class AgentCall(NamedTuple):
    namespace: str
    pod: str
    unit: Amounts
    wanted: Amounts
    last_permit: Amounts
    """Empty until the agent has received one."""


def read_call(body: bytes) -> AgentCall:
    """Raises `ValueError`, in words for whoever reads the agent's log. Unknown fields are ignored."""
    try:
        fields = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ValueError("the body must be a JSON object")
    version = fields.get("protoVersion")
    if type(version) is not int or version != PROTOCOL_VERSION:
        raise ValueError(f"protoVersion must be {PROTOCOL_VERSION}, not {orjson.dumps(version).decode()}")
    return AgentCall(
        _name(fields, "namespace"),
        _name(fields, "name"),
        _size(fields, "computeUnit"),
        _size(fields, "resources"),
        {} if fields.get("lastPermit") is None else _size(fields, "lastPermit"),
    )


def answer_text(permit: Amounts) -> str:
    return f'{{"permit":{size_text(permit)}}}'


def _name(fields: Raw, part: str) -> str:
    pod = fields.get("pod")
    name = pod.get(part) if isinstance(pod, dict) else None
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(f"pod.{part} must be a Kubernetes name")
    return name


def _size(fields: Raw, name: str) -> Amounts:
    try:
        return read_size(fields.get(name))
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
