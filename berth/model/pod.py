"""A pod: its shape, and the little that is its own."""

from contextlib import suppress
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter

from berth.model.base import Raw, qualified, seconds
from berth.model.effective import effective_requests
from berth.model.gangs.membership import has_pod_group
from berth.model.shape import Shape, cut_shape, limited_shape, parse_shape, with_numbered
from berth.scheduler_config import DEFAULT_SCHEDULER

UNREADABLE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What reading a malformed object raises."""

GANG_VICTIM = " (member of a gang)"
"""Ends the message of a member's `DisruptionTarget`, by which a half-evicted gang is found again."""


class Pod(NamedTuple):
    """A `Slim`. It is a tuple because pods are so many: pydantic checks it once, when it is cut."""

    shape: Shape
    uid: str
    name: str
    scheduler: str = ""
    node: str = ""
    created: int = 0
    started: int = 0
    terminating: bool = False
    # Kept only while the pod is unbound, so that a running pod's status updates cause no events.
    version: str = ""
    gated: bool = False
    refusal: str = ""
    nominated: str = ""
    running: bool = False
    """Only for a pod of a PodGroup, whose status counts those."""
    doomed: bool = False
    """It is a gang's member, and Berth has marked it as a victim."""

    @property
    def namespace(self) -> str:
        return self.shape.namespace

    @property
    def title(self) -> str:
        return qualified(self.namespace, self.name)

    @classmethod
    def cut(cls, raw: Raw) -> "Pod":
        return cls._with_shape(raw, cut_shape(raw))

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> "Pod":
        requests = {"pods": 1}
        with suppress(*UNREADABLE):
            requests, _ = effective_requests(raw["spec"], {})
        fields = {
            "namespace": raw["metadata"]["namespace"],
            "labels": raw["metadata"].get("labels"),
            "priority": raw["spec"].get("priority"),
            "requests": requests,
            "problem": f"Berth cannot read this pod: {problem}",
        }
        return cls._with_shape(raw, limited_shape(fields, raw["spec"]))

    @classmethod
    def _with_shape(cls, raw: Raw, shape: Shape) -> "Pod":
        metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
        fields = {
            "uid": metadata["uid"],
            "name": metadata["name"],
            "shape": shape,
            "scheduler": spec.get("schedulerName") or DEFAULT_SCHEDULER,
            "node": spec.get("nodeName") or "",
            "created": seconds(metadata.get("creationTimestamp")),
            "started": seconds(status.get("startTime")),
            "terminating": bool(metadata.get("deletionTimestamp")),
        }
        if shape.gang and has_pod_group(shape.gang.key):
            fields["running"] = status.get("phase") == "Running"
        if shape.gang and fields["node"]:
            fields["doomed"] = is_doomed(status)
        if not fields["node"]:
            fields["version"] = metadata.get("resourceVersion", "")
            fields["gated"] = bool(spec.get("schedulingGates"))
            fields["refusal"] = refusal_in(status)
            fields["nominated"] = status.get("nominatedNodeName", "")
        return _CHECKED.validate_python(fields)

    def encode(self) -> str:
        return f"{self.encode_own()}\n{self.shape.common_text}"

    def encode_own(self) -> str:
        """All but its common shape."""
        numbered = self.shape.numbered
        return orjson.dumps((*self[1:], numbered) if numbered else self[1:]).decode()

    @classmethod
    def decode(cls, text: str) -> "Pod":
        own, _, common = text.partition("\n")
        return cls.decode_own(own, parse_shape(common))

    @classmethod
    def decode_own(cls, text: str, common: Shape) -> "Pod":
        own = orjson.loads(text)
        shape = with_numbered(common, own.pop()) if isinstance(own[-1], dict) else common
        return cls(shape, *own)


_CHECKED = TypeAdapter(Pod)


def refusal_in(status: Raw) -> str:
    for condition in status.get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition.get("status") == "False":
            return str(condition.get("message", ""))
    return ""


def is_doomed(status: Raw) -> bool:
    return any(
        (each["type"], each.get("status")) == ("DisruptionTarget", "True")
        and each.get("message", "").endswith(GANG_VICTIM)
        for each in status.get("conditions") or ()
    )


def has_ended(raw: Raw) -> bool:
    return (raw.get("status") or {}).get("phase") in ("Succeeded", "Failed")


def fate_of(raw: Raw) -> str | None:
    """How a pod ended or went, from its last state. None if it failed or was deleted."""
    status = raw.get("status") or {}
    for each in status.get("conditions") or ():
        said = each.get("type"), each.get("status"), each.get("reason")
        if said == ("DisruptionTarget", "True", "PreemptionByScheduler"):
            return "preempted"
    # A pod that is deleted and exits cleanly gets that phase too.
    has_succeeded = status.get("phase") == "Succeeded" and not raw["metadata"].get("deletionTimestamp")
    return "succeeded" if has_succeeded else None
