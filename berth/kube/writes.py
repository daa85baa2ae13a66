"""The writes of a scheduler, each with the preconditions that make a late copy harmless."""

import hashlib
import re
import socket
from datetime import UTC, datetime
from typing import Any

from berth.kube.api import Api
from berth.kube.messages import APPLY_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Call, Json, Reply
from berth.model.base import FIELD_MANAGER
from berth.model.kinds import PODS
from berth.model.resource import Resource

EVENTS = Resource("events.k8s.io/v1", "Event", "events", namespaced=True)
_NOTE_BYTES = 1024
_NAME_LENGTH = 253
_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_INSTANCE = socket.gethostname()[:128] or "berth"


def binding(namespace: str, name: str, uid: str, version: str, node: str) -> Call:
    """Bind this very pod, unless it has changed since `version`."""
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": name, "namespace": namespace, "uid": uid, "resourceVersion": version},
        "target": {"kind": "Node", "name": node},
    }
    return Call("POST", PODS.resource.path(namespace, name, "binding"), body)


def pod_condition(namespace: str, name: str, version: str, condition: Json, **status_fields: Any) -> Call:
    """Set one condition and leave the others, unless the pod has changed since `version`."""
    body = {"metadata": {"resourceVersion": version}, "status": {"conditions": [condition], **status_fields}}
    return Call("PATCH", PODS.resource.path(namespace, name, "status"), body, STRATEGIC_PATCH)


def nominated_node(namespace: str, name: str, version: str, node: str) -> Call:
    """Set or clear `nominatedNodeName`, unless the pod has changed since `version`."""
    body = {"metadata": {"resourceVersion": version}, "status": {"nominatedNodeName": node or None}}
    return Call("PATCH", PODS.resource.path(namespace, name, "status"), body, MERGE_PATCH)


def pod_deletion(namespace: str, name: str, uid: str, version: str, *, dry_run: bool = False) -> Call:
    """Delete this very pod with its own grace period, unless it has changed since `version`."""
    body = {"preconditions": {"uid": uid, "resourceVersion": version}, "dryRun": ["All"] if dry_run else []}
    return Call("DELETE", PODS.resource.path(namespace, name), body)


def event(
    name: str, regarding: Json, type: str, reason: str, action: str, note: str, controller: str, at: float
) -> Call:
    """Create an Event. Sent twice with the same `name`, the second gets a 409."""
    namespace = regarding.get("namespace") or "default"
    body = {
        "apiVersion": EVENTS.api_version,
        "kind": EVENTS.kind,
        "metadata": {"name": _event_name(name), "namespace": namespace},
        "regarding": regarding,
        "type": type,
        "reason": reason,
        "action": action,
        "note": note.encode(errors="replace")[:_NOTE_BYTES].decode(errors="ignore"),
        "reportingController": controller,
        "reportingInstance": _INSTANCE,
        "eventTime": datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    }
    return Call("POST", EVENTS.path(namespace), body)


def _event_name(name: str) -> str:
    """`name` if the server would accept it, else a valid name that is as unique."""
    if len(name) <= _NAME_LENGTH and _SUBDOMAIN.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[: _NAME_LENGTH - len(digest) - 1].strip("-")
    return f"{stem}.{digest}" if stem else digest


def update_or_apply(
    api: Api,
    resource: Resource,
    namespace: str,
    name: str,
    uid: str,
    version: str,
    fields: Json,
    *,
    subresource: str = "",
    update: Json | None = None,
) -> Reply:
    """Write fields that no promise shares, even if the object has changed since `version`.

    First a merge patch of `update` (by default `fields`) at that version. On a conflict, one forced
    server-side apply of `fields` alone, which neither creates the object nor touches a successor of its name.
    If it was replaced (409 or 422), or a subresource changed yet again (409), nothing is written.
    """
    path = resource.path(namespace, name, subresource)
    patch = _with_metadata(fields if update is None else update, resourceVersion=version)
    reply = api.send(Call("PATCH", path, patch, MERGE_PATCH, {"fieldManager": FIELD_MANAGER}))
    if reply.status != 409:
        return reply
    guard = {"uid": uid}
    if subresource:
        # On a custom resource's status the server ignores the UID, so a version of that UID stands in for it.
        current = api.send(Call("GET", resource.path(namespace, name)))
        if not current.ok:
            return current
        metadata = current.json()["metadata"]
        if metadata["uid"] != uid:
            return reply
        guard["resourceVersion"] = metadata["resourceVersion"]
    applied = {"apiVersion": resource.api_version, "kind": resource.kind}
    applied |= _with_metadata(fields, name=name, **guard)
    return api.send(
        Call("PATCH", path, applied, APPLY_PATCH, {"fieldManager": FIELD_MANAGER, "force": "true"})
    )


def _with_metadata(fields: Json, **metadata: str) -> Json:
    return {**fields, "metadata": {**fields.get("metadata", {}), **metadata}}
