"""Kubernetes Events. They give way to Bindings and coalesce per object and reason, but they are written."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import orjson

from berth.kube import writes
from berth.kube.api import Call
from berth.model.kinds import PODS
from berth.model.pod import Pod
from berth.model.resource import Resource
from berth.model.shape import shape_of
from state import queue
from state.queue import EVENT_QUEUE, Batch, Item, Offer, Outcome
from tasks.drain import WRITE_BACKOFF, Tally, drain
from tasks.runtime import Runtime

log = logging.getLogger(__name__)


class Event(NamedTuple):
    regarding: dict[str, str]
    type: str
    reason: str
    action: str
    note: str
    controller: str
    at: float


def reference(resource: Resource, namespace: str, name: str, uid: str) -> dict[str, str]:
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "namespace": namespace,
        "name": name,
        "uid": uid,
    }


def about_pod(pod: Pod, type: str, reason: str, action: str, note: str, at: float) -> Event:
    regarding = reference(PODS.resource, pod.namespace, pod.name, pod.uid)
    return Event(regarding, type, reason, action, note, pod.scheduler, at)


def announce(runtime: Runtime, events: Iterable[Event]) -> None:
    offers = [
        Offer(
            f"{each.regarding['uid']}/{each.reason}",
            orjson.dumps(tuple(each)).decode(),
            digest=each.note,
            tenant=each.regarding["namespace"],
        )
        for each in events
    ]
    queue.offer(runtime.store, EVENT_QUEUE, offers)


def write_events(runtime: Runtime) -> str:
    """A namespace's Events go out together, which is cheaper. One that is slow delays only its Events."""
    return drain(runtime, EVENT_QUEUE, _attempt, together=lambda _, item: item.tenant)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    replies = runtime.api.send_all([_creation(_parse(item)) for item in batch.items])
    for reply in replies:
        if not (reply.ok or reply.may_yet_work or reply.status == 409):
            log.warning("the API server refused an Event: %s", reply.message)
        tally["Events written"] += reply.ok
    return [
        Outcome(item.id, backoff=WRITE_BACKOFF if reply.may_yet_work else None)
        for item, reply in zip(batch.items, replies, strict=True)
    ]


def _creation(event: Event) -> Call:
    """The name follows from the Event, so one that is sent twice is stored once."""
    name = f"{event.regarding['name']}.{event.reason.lower()}.{round(event.at * 1000):x}"
    return writes.event(name, *event)


def _parse(item: Item) -> Event:
    if not item.body.startswith("scheduled\n"):
        return Event(*orjson.loads(item.body))
    # Queued by the script that saw our Binding land: the time in milliseconds, then the pod less its shape.
    _, at, own = item.body.split("\n", 2)
    pod = Pod.decode_own(own, shape_of({"namespace": item.tenant}))
    note = f"Successfully assigned {pod.title} to {pod.node}"
    return about_pod(pod, "Normal", "Scheduled", "Binding", note, int(at) / 1000)
