"""Writes to requests. Only `Accepted` may be forced; all else carries the version that it was decided on."""

from berth.kube import writes
from berth.kube.api import MERGE_PATCH, Api, Call, Reply
from berth.kube.watch import list_objects
from berth.model.base import FIELD_MANAGER
from berth.model.kinds import PODS, REQUESTS
from berth.model.requests.consumer import cut_ticket
from berth.model.requests.request import ACCEPTED, Request
from berth.policy.requests.status import Status


def status_write(request: Request, status: Status) -> Call:
    details = dict.fromkeys(request.details) | dict(status.details)
    fields: dict[str, object] = {"conditions": [each.as_json() for each in status.conditions]}
    if details:
        fields["provisioningClassDetails"] = details
    body = {"metadata": {"resourceVersion": request.version}, "status": fields}
    return Call("PATCH", _path(request, "status"), body, MERGE_PATCH, {"fieldManager": FIELD_MANAGER})


def deletion(request: Request) -> Call:
    return Call("DELETE", _path(request), {"preconditions": {"uid": request.uid}})


def reading(request: Request) -> Call:
    return Call("GET", _path(request))


def has_running_pods(api: Api, request: Request) -> bool:
    """Asks the API server, since the watch may have yet to bring a pod that another scheduler has bound."""
    selector = f"metadata.namespace={request.namespace},spec.nodeName!=,{PODS.field_selector}"
    pods = list_objects(api, PODS.resource, selector)
    return any(cut_ticket(pod["metadata"]) in request.tickets for pod in pods)


def accept(api: Api, request: Request, now: float) -> Reply:
    conditions = [each.as_json() for each in Status.of(request, now).accepted().conditions]
    return writes.update_or_apply(
        api,
        REQUESTS.resource,
        request.namespace,
        request.name,
        request.uid,
        request.version,
        {"status": {"conditions": [each for each in conditions if each["type"] == ACCEPTED]}},
        subresource="status",
        update={"status": {"conditions": conditions}},
    )


def _path(request: Request, subresource: str = "") -> str:
    return REQUESTS.resource.path(request.namespace, request.name, subresource)
