"""What ties a pod to a booking: a ticket, which names a request or a Kueue Workload."""

from berth.model.base import Raw

_REQUEST_ANNOTATIONS = (
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
)
_WORKLOAD_ANNOTATION = "kueue.x-k8s.io/workload"
_WORKLOAD_LABELS = ("kueue.x-k8s.io/prebuilt-workload-name", "kueue.x-k8s.io/pod-group-name")


def request_ticket(namespace: str, name: str) -> str:
    return f"request/{namespace}/{name}"


def workload_ticket(namespace: str, name: str) -> str:
    return f"workload/{namespace}/{name}"


def names_request(ticket: str) -> bool:
    return ticket.startswith("request/")


def needs_exact_size(ticket: str) -> bool:
    """A Workload's pod that names no request may be of a pod set that Kueue left out of it."""
    return ticket.startswith("workload/")


def cut_ticket(metadata: Raw) -> str:
    namespace = metadata.get("namespace") or "default"
    annotations, labels = metadata.get("annotations") or {}, metadata.get("labels") or {}
    for key in _REQUEST_ANNOTATIONS:
        if name := annotations.get(key):
            return request_ticket(namespace, name)
    for name in (annotations.get(_WORKLOAD_ANNOTATION), *map(labels.get, _WORKLOAD_LABELS)):
        if name:
            return workload_ticket(namespace, name)
    return ""
