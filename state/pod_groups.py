"""Each PodGroup as it was last seen, with the counts of its pods. See `lua/lib/pod_groups.lua`."""

from typing import NamedTuple, cast

from berth.model.gangs.group_status import Count, GroupStatus, Stage
from berth.model.gangs.membership import Membership, Source, has_pod_group
from berth.model.gangs.pod_group import PodGroup
from berth.model.gangs.succeeded import EndedPod, SucceededPod
from berth.model.pod import Pod
from berth.policy.gangs.group_status import VOLCANO_SCHEDULER, Census
from berth.settings import Settings
from state.store import Store

_UNSEEN = {"version": "", "status": GroupStatus(), "has_berths_status": False}


class Seen(NamedTuple):
    group: PodGroup
    pods: Census


def explain_group(settings: Settings, source: Source, body: str) -> dict[str, object]:
    """Snapshots get only the spec, so a status write wakes nothing."""
    group = PodGroup.decode(body)
    admits = source is Source.VOLCANO and VOLCANO_SCHEDULER in settings.scheduler_names
    spec = group.model_copy(update=_UNSEEN).encode()
    return {"body": spec, "pod_group": body, "admits": admits and not group.status.is_admitted}


def explain_member(settings: Settings, pod: Pod | EndedPod) -> dict[str, object]:
    if isinstance(pod, EndedPod):
        stage = Stage.SUCCEEDED if isinstance(pod, SucceededPod) else Stage.FAILED
        return _counted(settings, pod.gang, f"{stage} {pod.finished} {pod.scheduler}")
    return _counted(settings, pod.shape.gang, f"{_stage_of(pod)} 0 {pod.scheduler}", pod.refusal)


def _stage_of(pod: Pod) -> Stage:
    if pod.terminating:
        return Stage.TERMINATING
    if pod.node:
        return Stage.RUNNING if pod.running else Stage.BOUND
    return Stage.REFUSED if pod.refusal and not pod.gated else Stage.WAITING


def _counted(
    settings: Settings, member: Membership | None, state: str, refusal: str = ""
) -> dict[str, object]:
    if settings.shadow or not (member and has_pod_group(member.key)):
        return {}
    fields = {"gang": member.key, "state": state}
    return {"member": fields | {"refusal": refusal} if state.startswith(Stage.REFUSED) else fields}


def read_group(store: Store, key: str) -> Seen | None:
    fields = cast(dict[str, str], store.redis.hgetall(store.key(f"podgroup:{key}")))
    if (body := fields.pop("group", None)) is None:
        return None
    group, refusal, counts = PodGroup.decode(body), fields.pop("refusal", ""), []
    for state, pods in fields.items():
        stage, finished, scheduler = state.split(" ", 2)
        counts.append(Count(Stage(stage), scheduler, int(finished), int(pods)))
    return Seen(group, Census(group, counts, refusal))
