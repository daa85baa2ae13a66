"""Shadow mode's part of the ledger. Nothing is queued to be placed or booked: only to be judged."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson
from pydantic import BaseModel

from berth.model.hold import nomination_for
from berth.model.kinds import PODS, REQUESTS
from berth.model.pod import Pod
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.shadowing import Finding
from berth.policy.requests.terms import serves
from berth.settings import Settings
from state.holds import record_of
from state.queue import SHADOW_QUEUE
from state.store import Store, present

Fields = dict[str, object]

SHADOW_SUFFIX = ".shadow"
"""Ends the prefix of its keys."""

_OWN_WORK = ("offer", "stored", "rival")
_MEANINGS = {
    Finding.POD_AGREED: "decisions on pods that Berth shares",
    Finding.WOULD_REFUSE: "pods bound where Berth would refuse",
    Finding.WOULD_PLACE: "pods left pending that Berth would place",
    Finding.GANG_IN_PART: "gangs left running below their minimum",
    Finding.INCONCLUSIVE: "pods not judged, since their node was changing",
    Finding.REQUEST_AGREED: "decisions on requests that Berth shares",
    Finding.WOULD_NOT_PROVISION: "requests provisioned where Berth finds no room",
    Finding.WOULD_PROVISION: "requests left waiting that Berth would provision",
}


class FindingCount(BaseModel):
    name: str
    count: int
    meaning: str


class Findings(BaseModel):
    findings: list[FindingCount]
    differences: list[str]
    """The latest."""


class Doubt(NamedTuple):
    """A disagreement that a later look has yet to confirm."""

    since: float
    nodes: Sequence[str] = ()


class Look(NamedTuple):
    id: str
    doubt: Doubt | None = None
    finding: str | None = None
    difference: str | None = None


def for_comparison(settings: Settings, model: object, fields: Fields) -> Fields:
    """A change as `lib/shadow.lua` needs it, and with no work for Berth in it."""
    fields = {name: value for name, value in fields.items() if name not in _OWN_WORK}
    if isinstance(model, Pod):
        return fields | {"shadow": _of_pod(model)}
    if isinstance(model, Request) and serves(settings, model) and not (model.terminating or model.ended_at):
        stage = "granted" if model.since(PROVISIONED) else "refused" if is_refused(model) else "new"
        return fields | {"shadow": {"body": f"{REQUESTS.name}\n{model.encode()}", "stage": stage}}
    return fields


def subject(body: str) -> Pod | Request:
    kind, _, text = body.partition("\n")
    return Pod.decode(text) if kind == PODS.name else Request.decode(text)


def is_refused(waiting: Pod | Request) -> bool:
    """Whether the present scheduler or autoscaler has said no, and is doing nothing about it."""
    if isinstance(waiting, Request):
        return any(each.type == PROVISIONED and each.status == "False" for each in waiting.conditions)
    return bool(waiting.refusal) and not (waiting.gated or waiting.terminating or waiting.nominated)


def read_doubts(store: Store, ids: Sequence[str]) -> dict[str, Doubt]:
    texts = store.redis.hmget(store.key("shadow:doubts"), ids)
    return {id: Doubt(*orjson.loads(text)) for id, text in zip(ids, texts, strict=True) if text}


def read_unbound_members(store: Store, key: str) -> list[Pod]:
    """The gang's pods that wait, in the order of the line."""
    uids = list(store.redis.smembers(store.key(f"shadow:gang:{key}")))
    bodies = store.redis.hmget(store.key(f"queue:{SHADOW_QUEUE.name}:bodies"), uids) if uids else []
    found = (subject(str(body)) for body in bodies if body)
    pods = [each for each in found if isinstance(each, Pod) and not each.node]
    return sorted(pods, key=lambda pod: (-pod.shape.priority, pod.created, pod.name))


def node_changed_at(store: Store, node: str) -> float:
    return int(store.redis.hget(store.key("shadow:nodes"), node) or 0) / 1000


def record(store: Store, owner: str, looks: Sequence[Look]) -> set[str]:
    """The ids of those whose finding is news."""
    listed = [
        present(
            id=each.id,
            doubt=each.doubt and orjson.dumps(tuple(each.doubt)).decode(),
            finding=each.finding,
            difference=each.difference,
        )
        for each in looks
    ]
    return set(store.run("shadow_look", owner=owner, looks=listed)["new"])


def latest_differences(store: Store) -> list[str]:
    return [str(each) for each in store.redis.lrange(store.key("shadow:differences"), 0, -1)]


def read_findings(store: Store, counts: Mapping[str, int]) -> Findings:
    findings = [
        FindingCount(name=finding.value, count=counts.get(f"shadow_{finding}", 0), meaning=meaning)
        for finding, meaning in _MEANINGS.items()
    ]
    return Findings(findings=findings, differences=latest_differences(store))


def _of_pod(pod: Pod) -> Fields:
    stage = "granted" if pod.node else "refused" if is_refused(pod) else "new"
    keeps_room = pod.nominated and not pod.terminating
    nomination = record_of(nomination_for(pod.uid, pod, pod.nominated)) if keeps_room else None
    gang = pod.shape.gang.key if pod.shape.gang and not (pod.node or pod.terminating) else None
    return present(body=f"{PODS.name}\n{pod.encode()}", stage=stage, nomination=nomination, gang=gang)
