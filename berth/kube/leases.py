"""Kubernetes Leases, written by compare-and-set."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from berth.kube.api import Api, Call
from berth.model.resource import Resource

LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", namespaced=True)
_LAST_EPOCH = "berth/epoch"


class Lease(NamedTuple):
    namespace: str
    name: str
    version: str = ""
    """Empty if there is no such Lease."""
    epoch: str = ""
    """The epoch that holds it, or held it last."""
    held: bool = False
    duration: int = 0
    uid: str = ""


def lease_names(scheduler_names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(f"berth-{name}" for name in scheduler_names))


def read_lease(api: Api, namespace: str, name: str) -> Lease:
    raw = api.get(LEASES.path(namespace, name))
    if raw is None:
        return Lease(namespace, name)
    metadata, spec = raw["metadata"], raw.get("spec") or {}
    holder = spec.get("holderIdentity") or ""
    epoch = holder or (metadata.get("annotations") or {}).get(_LAST_EPOCH, "")
    duration = spec.get("leaseDurationSeconds") or 0
    return Lease(namespace, name, metadata["resourceVersion"], epoch, bool(holder), duration, metadata["uid"])


def write_lease(api: Api, lease: Lease) -> Lease:
    """Gives it as written. Raises `ApiError` with status 409 if it has changed or gone since it was read."""
    body = {
        "apiVersion": LEASES.api_version,
        "kind": LEASES.kind,
        "metadata": {
            "name": lease.name,
            "resourceVersion": lease.version,
            "uid": lease.uid,  # with the version alone, a PUT creates a Lease that has been deleted
            "annotations": {_LAST_EPOCH: lease.epoch},
        },
        "spec": {
            "holderIdentity": lease.epoch if lease.held else "",
            "leaseDurationSeconds": lease.duration,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        },
    }
    if lease.version:
        call = Call("PUT", LEASES.path(lease.namespace, lease.name), body)
    else:
        call = Call("POST", LEASES.path(lease.namespace), body)
    written = api.send(call).checked()["metadata"]
    return lease._replace(version=written["resourceVersion"], uid=written["uid"])
