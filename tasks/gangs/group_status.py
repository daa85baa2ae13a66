"""Writes the status of PodGroups. Each write carries a resourceVersion, and gives way to Bindings."""

import logging

from berth.kube.messages import MERGE_PATCH, Call, Reply
from berth.model.base import FIELD_MANAGER, timestamp
from berth.model.gangs.group_status import GroupStatus
from berth.model.gangs.membership import GangName, Source
from berth.model.kinds import GROUP_KINDS
from berth.policy.gangs.group_status import status_for
from state.pod_groups import read_group
from state.queue import ADMISSION_QUEUE, POD_GROUP_QUEUE, Backoff, Batch, Outcome
from state.standing_back import yielded_names
from tasks.drain import Tally, drain
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_PAUSE = Backoff(1, 30)
"""The pause after each write. It limits writes where pods churn, or another controller keeps the status."""


def write_group_statuses(runtime: Runtime) -> str:
    return drain(runtime, POD_GROUP_QUEUE, _attempt)


def admit_groups(runtime: Runtime) -> str:
    """Writes the status sooner for a group whose operator may create no pod until it is `Inqueue`."""
    return drain(runtime, ADMISSION_QUEUE, _admit)


def _admit(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    seen = read_group(runtime.store, item.id)
    is_awaited = seen and not (seen.pods.live or seen.group.status.is_admitted)
    return _attempt(runtime, batch, tally) if is_awaited else [Outcome(item.id)]


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,), settings = batch.items, runtime.settings
    if batch.now < item.backoff_ends:
        return [Outcome(item.id, backoff=_PAUSE)]
    if not (seen := read_group(runtime.store, item.id)):
        return [Outcome(item.id)]
    name, served = (
        GangName.of(item.id),
        {*settings.scheduler_names} - {*yielded_names(runtime.store, settings)},
    )
    status = status_for(name.source, *seen, served, timestamp(batch.now))
    if status is None or status == seen.group.status:
        return [Outcome(item.id)]
    reply = _write(runtime, name, seen.group.version, status)
    tally["PodGroups written"] += reply.ok
    if not (reply.ok or reply.status in (404, 409) or item.misses):
        log.warning("the status of PodGroup %s was not written: %s", name.title, reply.message)
    return [Outcome(item.id, backoff=_PAUSE)]


def _write(runtime: Runtime, name: GangName, version: str, status: GroupStatus) -> Reply:
    is_volcanos = name.source is Source.VOLCANO
    fields = status.model_dump(
        by_alias=True, exclude={"schedule_start_time" if is_volcanos else "conditions"}
    )

    def patch(subresource: str) -> Reply:
        path = GROUP_KINDS[name.source].resource.path(name.namespace, name.name, subresource)
        body = {"metadata": {"resourceVersion": version}, "status": fields}
        return runtime.api.send(Call("PATCH", path, body, MERGE_PATCH, {"fieldManager": FIELD_MANAGER}))

    # Volcano's CRD has no status subresource. With one that has, this patch changes nothing.
    if is_volcanos and not (
        (reply := patch("")).ok and reply.json()["metadata"]["resourceVersion"] == version
    ):
        return reply
    return patch("status")
