"""Edits contended objects side by side. A write carries the version just read; a 409 means reading again."""

import logging
from collections.abc import Callable, Mapping

from berth.kube.api import MERGE_PATCH, ApiError, Call, Json
from berth.model.base import FIELD_MANAGER
from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.model.resource import Resource
from berth.placement.devices.needs import Unschedulable
from tasks.pre_bind import GiveUp, Results
from tasks.refusals import reread
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

FINALIZER = "resource.kubernetes.io/delete-protection"
DEALLOCATED = {"status": {"allocation": None, "reservedFor": None, "devices": None}}
_MOST_ROUNDS = 10

Edit = Callable[[Json | None], Json | None]
"""Given an object, or None if it is gone: the next patch, of metadata or of status, or None when done."""
Failures = dict[str, Unschedulable | ApiError]
Users = dict[str, list[Hold]]
"""By the key of a claim."""


def edit_all(runtime: Runtime, resource: Resource, edits: Mapping[str, Edit]) -> Failures:
    """Edits each object by its key until it is done. Gives those that failed: for good, or for now."""
    failures: Failures = {}
    calls = {key: Call("GET", _path(resource, key)) for key in edits}
    for _ in range(_MOST_ROUNDS):
        replies = dict(zip(calls, runtime.api.send_all(list(calls.values())), strict=True))
        calls = {}
        for key, reply in replies.items():
            try:
                if reply.status == 409:
                    calls[key] = Call("GET", _path(resource, key))
                    continue
                raw = None if reply.status == 404 else reply.checked()
                if (patch := edits[key](raw)) and raw:
                    calls[key] = guarded(resource, key, raw["metadata"]["resourceVersion"], patch)
            except Unschedulable as reason:
                failures[key] = reason
            except ApiError as error:
                may_pass = reply.ok or reply.may_yet_work
                failures[key] = (
                    error if may_pass else Unschedulable(f"{resource.kind} {key}: {reply.message}")
                )
    return failures | {key: ApiError(409, f"{resource.kind} {key} keeps changing") for key in calls}


def results_for(users: Users, failures: Failures) -> Results:
    return {
        hold.id: GiveUp(str(failure)) if isinstance(failure, Unschedulable) else failure
        for key, failure in failures.items()
        for hold in users[key]
    }


def undo_all(runtime: Runtime, resource: Resource, edits: Mapping[str, Edit]) -> None:
    """A lasting refusal is only logged, or the pod would keep its room for good."""
    for failure in edit_all(runtime, resource, edits).values():
        if isinstance(failure, ApiError):
            raise failure
        log.warning("cannot withdraw a reservation: %s", failure)


def is_bound(runtime: Runtime, pod: Pod) -> bool:
    raw = reread(runtime, pod)
    return bool(raw and raw["spec"].get("nodeName"))


def guarded(resource: Resource, key: str, version: str, patch: Json) -> Call:
    body = {**patch, "metadata": {**patch.get("metadata", {}), "resourceVersion": version}}
    path = _path(resource, key, "status" if "status" in patch else "")
    return Call("PATCH", path, body, MERGE_PATCH, {"fieldManager": FIELD_MANAGER})


def finalizers(raw: Json) -> list[str]:
    return list(raw["metadata"].get("finalizers") or ())


def without_finalizer(raw: Json) -> Json | None:
    others = [each for each in finalizers(raw) if each != FINALIZER]
    return {"metadata": {"finalizers": others}} if FINALIZER in finalizers(raw) else None


def reservations(raw: Json) -> list[Json]:
    return list((raw.get("status") or {}).get("reservedFor") or ())


def reservation(pod: Pod) -> Json:
    return {"resource": "pods", "name": pod.name, "uid": pod.uid}


def _path(resource: Resource, key: str, subresource: str = "") -> str:
    namespace, _, name = key.partition("/")
    return resource.path(namespace, name, subresource)
