"""What a PodGroup's status should say, given its pods."""

from collections import Counter
from collections.abc import Collection, Sequence

from berth.model.gangs.group_status import Count, GroupStatus, Phase, Stage
from berth.model.gangs.membership import Source
from berth.model.gangs.pod_group import PodGroup

VOLCANO_SCHEDULER = "volcano"
_SCHEDULED, _UNSCHEDULABLE = "Scheduled", "Unschedulable"


class Census:
    """A group's pods. Those that ended before it was created are of an earlier group of its name."""

    def __init__(self, group: PodGroup, counts: Sequence[Count], refusal: str) -> None:
        counts = [each for each in counts if not each.finished or each.finished >= group.created]
        pods = Counter[Stage]()
        for each in counts:
            pods[each.stage] += each.pods
        self.schedulers = {each.scheduler for each in counts}
        self.running, self.succeeded = pods[Stage.RUNNING], pods[Stage.SUCCEEDED]
        self.failed = pods[Stage.FAILED]
        self.placed = pods[Stage.BOUND] + self.running
        self.live = pods[Stage.WAITING] + pods[Stage.REFUSED] + self.placed
        self.refusal = refusal if pods[Stage.REFUSED] else ""


def status_for(
    source: Source, group: PodGroup, pods: Census, served: Collection[str], now: str
) -> GroupStatus | None:
    """None if the status is not Berth's to keep. `served` are its scheduler names."""
    admits = source is Source.VOLCANO and VOLCANO_SCHEDULER in served
    if not pods.schedulers:
        has_ended = group.status.phase in (Phase.FINISHED, Phase.FAILED, Phase.COMPLETED)
        if has_ended or not (admits or group.has_berths_status):
            return None
    elif not pods.schedulers.issubset(served):
        return None
    fields: dict[str, object] = {"running": pods.running, "succeeded": pods.succeeded, "failed": pods.failed}
    if source is Source.VOLCANO:
        phase = _volcano_phase(group, pods, admits=admits)
        fields["conditions"] = _conditions(group, pods, phase, now)
    elif (phase := _coscheduling_phase(group, pods)) is not Phase.PENDING:
        fields["schedule_start_time"] = group.status.schedule_start_time or now
    return group.status.model_copy(update=fields | {"phase": phase.value})


def _minimum(group: PodGroup) -> int:
    return max(group.min_member, 1)


def _coscheduling_phase(group: PodGroup, pods: Census) -> Phase:
    minimum = _minimum(group)
    if pods.succeeded >= minimum and not pods.live:
        return Phase.FINISHED
    if pods.running + pods.succeeded >= minimum:
        return Phase.RUNNING
    if pods.live + pods.succeeded >= minimum:
        return Phase.PENDING if group.problem else Phase.SCHEDULING
    return Phase.FAILED if pods.placed + pods.succeeded + pods.failed >= minimum else Phase.PENDING


def _volcano_phase(group: PodGroup, pods: Census, *, admits: bool) -> Phase:
    minimum = _minimum(group)
    if pods.succeeded + pods.failed >= minimum and not pods.live:
        return Phase.COMPLETED
    if pods.placed + pods.succeeded >= minimum:
        return Phase.RUNNING
    if pods.placed:
        return Phase.UNKNOWN
    # Never back to Pending, or an operator that waits for admission would not replace its pods.
    return Phase.INQUEUE if group.status.is_admitted or (admits and not group.problem) else Phase.PENDING


def _conditions(group: PodGroup, pods: Census, phase: Phase, now: str) -> tuple[dict[str, str | None], ...]:
    """Of Volcano's two types, only the one that holds. Other types stay."""
    old = group.status.conditions
    others = tuple(each for each in old if each.get("type") not in (_SCHEDULED, _UNSCHEDULABLE))
    members = pods.live + pods.succeeded
    if phase in (Phase.RUNNING, Phase.COMPLETED):
        type, reason, message = _SCHEDULED, "MinimumPlaced", "Its minimum was placed"
    elif group.problem:
        type, reason, message = _UNSCHEDULABLE, "InvalidSpec", group.problem
    elif 0 < members < group.min_member:
        type, reason = _UNSCHEDULABLE, "NotEnoughTasks"
        message = pods.refusal or f"{members} of {group.min_member} pods exist"
    elif pods.refusal:
        type, reason, message = _UNSCHEDULABLE, "NotEnoughResources", pods.refusal
    else:
        return others
    held = (each for each in old if (each.get("type"), each.get("status")) == (type, "True"))
    since = next(held, {}).get("lastTransitionTime") or now
    own = {"type": type, "status": "True", "reason": reason, "message": message, "lastTransitionTime": since}
    return *others, {**own}
