"""Makes and deletes the atomic request by which a gang has nodes ordered. The order is that request's.

The gang's cycle says which pod sets it wants, if any. Each event of such a request has its gang decided
again, even a gang that is gone. So no request outlives its use, though Berth dies or Redis is lost.
"""

import logging
from collections.abc import Mapping, Sequence

from pydantic import TypeAdapter

from berth.kube.gang_requests import gang_request, gang_template
from berth.kube.messages import ApiError, Call, Json
from berth.kube.providers import provider_for
from berth.model.base import qualified
from berth.model.gangs.membership import GangName
from berth.model.gangs.orders import WantedSet, request_name
from berth.model.kinds import POD_TEMPLATES, PODS, REQUESTS
from berth.model.requests.request import PROVISIONED, Request
from berth.model.resource import Resource
from berth.policy.gangs.ordering import is_for, request_of_gang
from berth.settings import Settings
from state import queue
from state.queue import GANG_ORDER_QUEUE, Batch, Offer, Outcome
from tasks.drain import WRITE_BACKOFF, Tally, drain
from tasks.events import Event, announce, reference
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_DELIVERY_SECONDS = 0.5
_SETS = TypeAdapter(list[WantedSet])


def want_nodes(runtime: Runtime, wanted: Mapping[str, Sequence[WantedSet]]) -> None:
    """`wanted` is by gang's key. This only queues the writes."""
    offers, withdrawn = [], []
    for key, sets in wanted.items():
        if sets or request_of_gang(runtime.snapshot, key):
            offers.append(
                Offer(
                    key, body := _SETS.dump_json(list(sets)).decode(), body, tenant=GangName.of(key).namespace
                )
            )
        elif runtime.settings.scale_up_gangs:
            withdrawn.append(key)
    queue.offer(runtime.store, GANG_ORDER_QUEUE, offers, withdrawn=withdrawn)


def reason_for(settings: Settings, wanted: Sequence[WantedSet]) -> str:
    """For the waiting pods. An autoscaler would count unschedulable ones beside their placeholders."""
    return "WaitingForNodes" if wanted and settings.provider == "placeholders" else "Unschedulable"


def write_gang_requests(runtime: Runtime) -> str:
    return drain(runtime, GANG_ORDER_QUEUE, _attempt)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    wanted = _SETS.validate_json(item.body)
    try:
        return [Outcome(item.id, wake_at=_reconcile(runtime, item.id, wanted, batch.now, tally))]
    except ApiError as error:
        log.warning("the request for gang %s is to be written again: %s", GangName.of(item.id).title, error)
        if wanted and error.status != 409:
            regarding = reference(PODS.resource, item.tenant, wanted[0].pod, wanted[0].uid)
            by = runtime.settings.scheduler_names[0]
            announce(
                runtime, [Event(regarding, "Warning", "FailedScaleUp", "ScaleUp", str(error), by, batch.now)]
            )
        return [Outcome(item.id, backoff=WRITE_BACKOFF)]


def _reconcile(
    runtime: Runtime, key: str, wanted: Sequence[WantedSet], now: float, tally: Tally
) -> float | None:
    """Says when to go on, if it has to wait."""
    namespace = GangName.of(key).namespace
    raw = runtime.api.get(REQUESTS.resource.path(namespace, request_name(key)))
    request = Request.cut(raw) if raw else None
    if request and not request.gang:
        raise ApiError(0, f"a ProvisioningRequest that is not Berth's has the name {request.name}")
    if request and (request.ended_at or not is_for(request, wanted)):
        due = (request.ended_at or 0) + runtime.settings.node_group_backoff
        if is_for(request, wanted) and now < due:  # the same again might end the same way
            return due
        if _is_being_delivered(runtime, request, now):
            return now + _DELIVERY_SECONDS
        # The request goes last, since it is what leads a later attempt to its templates.
        own = (name for name, _ in request.pod_sets if name.startswith(f"{request.name}-"))
        for name in set(own) - {each.template for each in wanted}:
            _delete(runtime, POD_TEMPLATES.resource.path(namespace, name), {})
        _delete(runtime, REQUESTS.resource.path(namespace, request.name), {"uid": request.uid})
        tally["requests deleted"] += 1
        request = None
    if not wanted or not all(_has_template(runtime, key, namespace, each) for each in wanted):
        return None
    if not request:
        _create(runtime, REQUESTS.resource, gang_request(key, wanted, runtime.settings.processor_instance))
        tally["requests made"] += 1
    return None


def _is_being_delivered(runtime: Runtime, request: Request, now: float) -> bool:
    """Until the provider has closed the order, it would take one with no request for withdrawn."""
    if not request.since(PROVISIONED) or runtime.settings.provider == "none":
        return False
    receipts = provider_for(runtime.settings, runtime.api, now).receipts(request.namespace)
    return any(each.uid == request.uid for each in receipts)


def _has_template(runtime: Runtime, key: str, namespace: str, wanted: WantedSet) -> bool:
    """Creates the template if need be. False if its pod has gone or been bound meanwhile."""
    if qualified(namespace, wanted.template) in runtime.snapshot.objects(POD_TEMPLATES):
        return True
    pod = runtime.api.get(PODS.resource.path(namespace, wanted.pod))
    if not pod or pod["metadata"]["uid"] != wanted.uid or pod["spec"].get("nodeName"):
        return False
    _create(runtime, POD_TEMPLATES.resource, gang_template(key, wanted, pod))
    return True


def _create(runtime: Runtime, resource: Resource, manifest: Json) -> None:
    reply = runtime.api.send(Call("POST", resource.path(manifest["metadata"]["namespace"]), manifest))
    if reply.status != 409:
        reply.checked()


def _delete(runtime: Runtime, path: str, preconditions: Json) -> None:
    if (reply := runtime.api.send(Call("DELETE", path, {"preconditions": preconditions}))).status != 404:
        reply.checked()
