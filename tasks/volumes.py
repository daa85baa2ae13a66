"""Gets a pod's unbound claims bound before the pod is.

Each write carries the resourceVersion that the choice rested on and is never forced, so even a choice made
on a stale picture cannot take a volume from another claim. Nothing is undone: once written, a choice is the
PV controller's or the provisioner's to finish, and the pod's next attempt finds it there.
"""

from collections.abc import Sequence
from itertools import islice

from berth.kube.api import MERGE_PATCH, ApiError, Call, Reply
from berth.model.cures import cure_of
from berth.model.hold import Hold
from berth.model.kinds import VOLUME_CLAIMS, VOLUMES
from berth.model.storage.claim import SELECTED_NODE
from berth.placement.arguments import VolumeBindingArgs
from berth.placement.profile import profile_of
from berth.placement.storage.claims import Choice, choices_in
from berth.placement.storage.progress import Failure, Stage, progress
from tasks.pre_bind import GiveUp, PreBindPlugin, Results, Wait
from tasks.runtime import Runtime

_OVERTAKEN = (404, 409)  # the change that overtook the write is on its way as an event


class BindVolumes(PreBindPlugin):
    def pre_bind_all(self, runtime: Runtime, holds: Sequence[Hold], now: float) -> Results:
        plans = {hold.id: _plan(runtime, hold, now) for hold in holds}
        replies = iter(runtime.api.send_all([call for _, calls in plans.values() for call in calls]))
        return {
            hold_id: result
            for hold_id, (planned, calls) in plans.items()
            if (result := _setback(list(islice(replies, len(calls)))) or planned)
        }


def _plan(runtime: Runtime, hold: Hold, now: float) -> tuple[Wait | GiveUp | None, list[Call]]:
    """What to do with the pod, and what to write first."""
    stages = {choice: progress(runtime.snapshot, choice, hold.node) for choice in choices_in(hold)}
    for stage in stages.values():
        if isinstance(stage, Failure):
            return GiveUp(f"binding volumes: {stage.reason}"), []
    pending = [choice.claim for choice, stage in stages.items() if stage is not Stage.BOUND]
    if not pending:
        return None, []
    own = profile_of(runtime.snapshot, hold.pod.shape).arguments(VolumeBindingArgs).bind_timeout_seconds
    timeout = runtime.settings.volume_bind_timeout if own is None else own
    if (left := hold.since + timeout - now) <= 0:
        return GiveUp(f"binding volumes: {', '.join(pending)} still unbound after {timeout:g} s"), []
    calls = [_write(choice, hold.node) for choice, stage in stages.items() if stage is Stage.UNWRITTEN]
    return Wait(frozenset(cure for choice in stages for cure in _news_of(runtime, choice)), left), calls


def _news_of(runtime: Runtime, choice: Choice) -> tuple[str, str]:
    """Only these objects wake the pod, or each volume that is bound would wake every pod that waits."""
    volume = runtime.snapshot.objects(VOLUME_CLAIMS)[choice.claim].volume or choice.volume
    return cure_of(VOLUME_CLAIMS.name, choice.claim), cure_of(VOLUMES.name, volume)


def _write(choice: Choice, node: str) -> Call:
    namespace, _, name = choice.claim.partition("/")
    claims = VOLUME_CLAIMS.resource
    if not choice.volume:
        metadata = {"resourceVersion": choice.version, "annotations": {SELECTED_NODE: node}}
        return Call("PATCH", claims.path(namespace, name), {"metadata": metadata}, MERGE_PATCH)
    # The annotation lets the PV controller free the volume again if the claim gets another.
    metadata = {
        "resourceVersion": choice.version,
        "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"},
    }
    reference = {
        "apiVersion": claims.api_version,
        "kind": claims.kind,
        "namespace": namespace,
        "name": name,
        "uid": choice.claim_uid,
    }
    body = {"metadata": metadata, "spec": {"claimRef": reference}}
    return Call("PATCH", VOLUMES.resource.path(name=choice.volume), body, MERGE_PATCH)


def _setback(replies: list[Reply]) -> GiveUp | ApiError | None:
    for reply in replies:
        if reply.may_yet_work:
            return ApiError(reply.status, reply.message)
        if not reply.ok and reply.status not in _OVERTAKEN:
            return GiveUp(f"binding volumes: {reply.message}")
    return None
