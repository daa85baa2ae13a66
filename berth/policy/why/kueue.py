"""Finds what Kueue holds a Job or a pod for: its Workload, and the request that Kueue made for that."""

from collections.abc import Callable
from typing import NamedTuple

from berth.model.base import Raw
from berth.model.kinds import KUEUE_WORKLOADS, REQUESTS
from berth.model.pod import Pod
from berth.model.requests.consumer import workload_ticket
from berth.model.requests.kueue import GROUP, KueueWorkload
from berth.model.requests.request import Request
from berth.placement.snapshot import Snapshot

_QUEUE_LABEL = f"{GROUP}/queue-name"
_PREBUILT_LABEL = f"{GROUP}/prebuilt-workload-name"


class Admission(NamedTuple):
    workload: KueueWorkload | None
    request: Request | None
    """The latest."""
    queue: str

    @property
    def awaited(self) -> Request | None:
        """None if the Workload has stopped, or the request has ended and Kueue gives another reason."""
        workload, request = self.workload, self.request
        if workload and not workload.goes_on:
            return None
        return None if request and request.ended_at and workload and workload.held_because else request

    @property
    def said(self) -> str:
        """In Kueue's words where it has any."""
        workload = self.workload
        if workload is None:
            return f'It waits for Kueue\'s queue "{self.queue}", and Berth sees no Workload for it.'
        if workload.admitted and workload.goes_on:
            return f"Kueue has admitted Workload {workload.name}, and has yet to release it."
        if not workload.active:
            return f"Its Workload {workload.name} is deactivated: Kueue waits until spec.active is true."
        evicted = workload.eviction and f"it was evicted ({workload.eviction.reason})"
        reason = workload.held_because or evicted or "it has given no reason yet"
        return f"Kueue has not admitted Workload {workload.name}: {reason.removesuffix('.')}."


def admission_of_job(snapshot: Snapshot, metadata: Raw) -> Admission | None:
    labels = metadata.get("labels") or {}
    owners = {metadata["uid"], *(each["uid"] for each in metadata.get("ownerReferences") or ())}

    def is_its(name: str) -> bool:
        return name == labels.get(_PREBUILT_LABEL) or _is_named_after(name, "job", metadata["name"])

    return _admission(snapshot, metadata["namespace"], owners, is_its, labels.get(_QUEUE_LABEL, ""))


def admission_of_pod(snapshot: Snapshot, pod: Pod) -> Admission | None:
    def is_its(name: str) -> bool:
        return workload_ticket(pod.namespace, name) == pod.shape.ticket or _is_named_after(
            name, "pod", pod.name
        )

    return _admission(snapshot, pod.namespace, {pod.uid}, is_its, pod.shape.labels.get(_QUEUE_LABEL, ""))


def _is_named_after(workload: str, kind: str, name: str) -> bool:
    """Kueue names a Workload KIND-NAME-HASH."""
    return workload.rpartition("-")[0] == f"{kind}-{name}"


def _admission(
    snapshot: Snapshot, namespace: str, owners: set[str], is_its: Callable[[str], bool], queue: str
) -> Admission | None:
    """None if Kueue has no part in it. A request is found by name too, since Workloads may be unreadable."""
    workloads = [
        each
        for each in snapshot.objects(KUEUE_WORKLOADS).values()
        if each.namespace == namespace and not each.finished
        if (each.owner and each.owner.uid in owners) or is_its(each.name)
    ]
    workload = max(workloads, key=lambda each: each.created, default=None)
    requests = [
        each
        for each in snapshot.objects(REQUESTS).values()
        if each.namespace == namespace and each.workload
        if (each.workload == workload.name if workload else is_its(each.workload))
    ]
    request = max(requests, key=lambda each: (not each.ended_at, each.created), default=None)
    return Admission(workload, request, queue) if workload or request or queue else None
