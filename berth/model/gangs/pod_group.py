"""A PodGroup of the coscheduling plugin or of Volcano. Both have these fields."""

from typing import Self

from berth.model.base import FIELD_MANAGER, Raw, SlimModel, seconds
from berth.model.gangs.group_status import GroupStatus
from berth.model.limits import GANG_SIZE, RESOURCES
from berth.model.quantity import Amounts, amount

COSCHEDULING_VERSION = "scheduling.x-k8s.io/v1alpha1"
VOLCANO_VERSION = "scheduling.volcano.sh/v1beta1"


class PodGroup(SlimModel):
    uid: str
    created: int = 0
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    """By role."""
    min_resources: Amounts = {}
    """Only with a minimum of 1. Otherwise the members themselves say what they need."""
    problem: str = ""
    # A snapshot has none of these.
    version: str = ""
    status: GroupStatus = GroupStatus()
    has_berths_status: bool = False

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec = raw.get("spec") or {}
        group = cls(
            **_all_but_the_spec(raw),
            min_member=spec.get("minMember") or 0,
            min_task_member=spec.get("minTaskMember") or {},
            min_resources=_requests(spec.get("minResources") or {}) if spec.get("minMember") == 1 else {},
        )
        for field, count in (("minMember", group.min_member), *group.min_task_member.items()):
            if count < 0:
                return cls.salvage(raw, f"the minimum for {field} is {count}")
        if problem := GANG_SIZE.excess(group.min_member) or RESOURCES.excess(len(group.min_resources)):
            return cls.salvage(raw, problem)
        # As in Volcano, the roles' minimums do not count if they add up to more than the group's.
        if sum(group.min_task_member.values()) > group.min_member:
            return group.model_copy(update={"min_task_member": {}})
        return group

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> Self:
        return cls(**_all_but_the_spec(raw), problem=problem)


def _all_but_the_spec(raw: Raw) -> Raw:
    metadata = raw["metadata"]
    own = (each for each in metadata.get("managedFields") or () if each.get("manager") == FIELD_MANAGER)
    return {
        "uid": metadata.get("uid", ""),
        "created": seconds(metadata.get("creationTimestamp")),
        "version": metadata.get("resourceVersion", ""),
        "status": raw.get("status") or {},
        "has_berths_status": any("f:status" in each.get("fieldsV1", ()) for each in own),
    }


def _requests(quantities: Raw) -> Amounts:
    """Volcano's controllers add the names that a ResourceQuota uses, such as `limits.cpu`."""
    named = {
        name.removeprefix("requests."): quantity
        for name, quantity in quantities.items()
        if not name.startswith(("limits.", "count/"))
    }
    return {name: value for name, quantity in named.items() if (value := amount(name, quantity))}
