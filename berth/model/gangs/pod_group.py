"""A PodGroup of the coscheduling plugin or of Volcano. Both have these fields."""

from typing import Self

from berth.model.base import Raw, SlimModel, seconds
from berth.model.limits import GANG_SIZE

COSCHEDULING_VERSION = "scheduling.x-k8s.io/v1alpha1"
VOLCANO_VERSION = "scheduling.volcano.sh/v1beta1"


class PodGroup(SlimModel):
    uid: str
    created: int = 0
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    """By role."""
    problem: str = ""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, spec = raw["metadata"], raw.get("spec") or {}
        group = cls(
            uid=metadata.get("uid", ""),
            created=seconds(metadata.get("creationTimestamp")),
            min_member=spec.get("minMember") or 0,
            min_task_member=spec.get("minTaskMember") or {},
        )
        for field, count in (("minMember", group.min_member), *group.min_task_member.items()):
            if count < 0:
                return cls.salvage(raw, f"the minimum for {field} is {count}")
        if problem := GANG_SIZE.excess(group.min_member):
            return cls.salvage(raw, problem)
        # As in Volcano, the roles' minimums do not count if they add up to more than the group's.
        if sum(group.min_task_member.values()) > group.min_member:
            return group.model_copy(update={"min_task_member": {}})
        return group

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> Self:
        return cls(uid=raw["metadata"].get("uid", ""), problem=problem)
