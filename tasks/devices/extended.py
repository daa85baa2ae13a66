"""Makes, publishes and removes the claim that serves a pod's extended resources by devices.

A pod's status names such a claim only while that exists and is allocated: it is written last and cleared
first. The claim is allocated only once the ledger has it, or the note of the allocation in flight would end
before the claim's event came.
"""

import logging
from functools import partial
from typing import NamedTuple

from berth.kube.api import MERGE_PATCH, ApiError, Call, Json, Reply
from berth.model.base import FIELD_MANAGER, qualified
from berth.model.claims import Take
from berth.model.cures import cure_of
from berth.model.hold import Hold
from berth.model.kinds import CLAIMS, PODS
from berth.model.pod import Pod
from berth.placement.devices.extended_claim import claim_name, extended_claim
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import Unschedulable
from tasks.devices.edits import DEALLOCATED, reservations, undo_all, without_finalizer
from tasks.pre_bind import Wait
from tasks.refusals import reread
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_STATUS = "extendedResourceClaimStatus"
_SECONDS_TO_ARRIVE = 5


class Made(NamedTuple):
    take: Take
    """As for any other claim."""
    pod: Json
    status: Json


def claim_key(hold: Hold) -> str:
    return qualified(hold.pod.namespace, claim_name(hold))


def make_claim(runtime: Runtime, hold: Hold, take: Take) -> Made | Wait:
    key = claim_key(hold)
    if (pod := reread(runtime, hold.pod)) is None:
        raise Unschedulable("the pod was deleted")
    claim = extended_claim(hold, pod, take.grants, runtime.snapshot.nodes.device_classes)
    if known := runtime.snapshot.objects(CLAIMS).get(key):
        return Made(Take(take.name, key, known.uid, claim.grants), pod, claim.status)
    path = CLAIMS.resource.path(hold.pod.namespace)
    reply = runtime.api.send(Call("POST", path, claim.manifest, params={"fieldManager": FIELD_MANAGER}))
    if reply.status != 409:
        _check(reply, f"cannot create ResourceClaim {key}")
    return Wait(frozenset({cure_of(CLAIMS.name, key)}), _SECONDS_TO_ARRIVE)


def publish_claim(runtime: Runtime, made: Made) -> None:
    if made.pod["status"].get(_STATUS) != made.status and not _write_status(runtime, made.pod, made.status):
        raise Unschedulable(f"the API server drops status.{_STATUS}: turn on its gate DRAExtendedResource")


def remove_leftovers(runtime: Runtime, hold: Hold) -> None:
    """The claims of earlier attempts, which a rebuild or another scheduler may have left."""
    if keys := runtime.snapshot.view(Inventory).extended_claims.get(hold.id):
        for key in keys - {claim_key(hold)}:
            remove_claim(runtime, hold.pod, key)


def remove_claim(runtime: Runtime, pod: Pod, key: str) -> None:
    namespace, _, name = key.partition("/")
    raw = reread(runtime, pod)
    if raw and (raw["status"].get(_STATUS) or {}).get("resourceClaimName") == name:
        if raw["spec"].get("nodeName"):  # by a worker that took the pod over from this one
            return
        try:
            _write_status(runtime, raw, None)
        except Unschedulable as refusal:  # the next attempt overwrites it, and the devices must not be kept
            log.warning("pod %s: %s", pod.title, refusal)
    other_users: list[str] = []
    undo_all(runtime, CLAIMS.resource, {key: partial(_emptied, pod, other_users)})
    if other_users:
        return
    reply = runtime.api.send(Call("DELETE", CLAIMS.resource.path(namespace, name)))
    if reply.may_yet_work:  # otherwise it has no devices, and goes with its pod
        raise ApiError(reply.status, reply.message)


def _emptied(pod: Pod, other_users: list[str], raw: Json | None) -> Json | None:
    """Anyone may annotate a claim, so one that another pod uses is left alone."""
    if raw is None:
        return None
    other_users += (each["uid"] for each in reservations(raw) if each["uid"] != pod.uid)
    if other_users:
        return None
    return DEALLOCATED if (raw.get("status") or {}).get("allocation") else without_finalizer(raw)


def _write_status(runtime: Runtime, pod: Json, status: Json | None) -> Json | None:
    """Gives the field as it was stored."""
    metadata = pod["metadata"]
    body = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": {_STATUS: status}}
    path = PODS.resource.path(metadata["namespace"], metadata["name"], "status")
    reply = runtime.api.send(Call("PATCH", path, body, MERGE_PATCH, {"fieldManager": FIELD_MANAGER}))
    _check(reply, f"cannot write status.{_STATUS}")
    stored: Json | None = reply.json()["status"].get(_STATUS)
    return stored


def _check(reply: Reply, attempt: str) -> None:
    if reply.may_yet_work or reply.status == 409:
        raise ApiError(reply.status, reply.message)
    if not reply.ok:
        raise Unschedulable(f"{attempt}: {reply.message}")
