"""The arguments of kube-scheduler's own plugins, under its field names and with its defaults."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import durationpy
from pydantic import AfterValidator, Field, field_validator, model_validator

from berth.model.constraints import NodeAffinity, Spread
from berth.model.node import HOSTNAME, ZONE
from berth.model.requests.admission import is_extended_resource
from berth.model.selectors import NodeTerm
from berth.model.unknown import NODE_AFFINITY, unknown_in
from berth.placement.plugin import Arguments
from berth.scheduler_config import Section

_SYSTEM_SPREAD = (
    Spread(max_skew=3, topology_key=HOSTNAME, when_unsatisfiable="ScheduleAnyway"),
    Spread(max_skew=5, topology_key=ZONE, when_unsatisfiable="ScheduleAnyway"),
)
_MOST_ITEMS = 100


class Resource(Section):
    name: str = Field(min_length=1)
    weight: Annotated[int, AfterValidator(lambda weight: weight or 1)] = Field(1, ge=0, le=100)


_CPU_AND_MEMORY = (Resource(name="cpu"), Resource(name="memory"))
Resources = Annotated[
    tuple[Resource, ...],
    Field(max_length=_MOST_ITEMS),
    AfterValidator(lambda given: given or _CPU_AND_MEMORY),
]


class ShapePoint(Section):
    utilization: int = Field(0, ge=0, le=100)
    score: int = Field(0, ge=0, le=10)


def _rising(shape: tuple[ShapePoint, ...]) -> tuple[ShapePoint, ...]:
    if any(left.utilization >= right.utilization for left, right in pairwise(shape)):
        raise ValueError("each point's utilization must be higher than the one before")
    return shape


class Ratio(Section):
    shape: Annotated[tuple[ShapePoint, ...], Field(min_length=1), AfterValidator(_rising)]


class ScoringStrategy(Section):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: Resources = _CPU_AND_MEMORY
    requested_to_capacity_ratio: Ratio | None = None

    @model_validator(mode="after")
    def _has_shape(self) -> Self:
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise ValueError("this type needs requestedToCapacityRatio.shape")
        return self


class FitArgs(Arguments):
    ignored_resources: frozenset[str] = frozenset()
    ignored_resource_groups: frozenset[str] = frozenset()
    scoring_strategy: ScoringStrategy = ScoringStrategy(type="LeastAllocated")

    @field_validator("ignored_resource_groups")
    @classmethod
    def _are_groups(cls, groups: frozenset[str]) -> frozenset[str]:
        if any("/" in group for group in groups):
            raise ValueError("a group is the part of a resource's name before the '/'")
        return groups

    def ignores(self, resource: str) -> bool:
        """As for kube-scheduler, only an extended resource can be ignored."""
        group = resource.partition("/")[0]
        is_named = resource in self.ignored_resources or group in self.ignored_resource_groups
        return is_named and is_extended_resource(resource)


class BalancedAllocationArgs(Arguments):
    resources: Resources = _CPU_AND_MEMORY

    @field_validator("resources")
    @classmethod
    def _count_alike(cls, resources: tuple[Resource, ...]) -> tuple[Resource, ...]:
        if len({each.name for each in resources if each.weight == 1}) < len(resources):
            raise ValueError("name each resource once, with no weight but 1")
        return resources


class NodeAffinityArgs(Arguments):
    added_affinity: NodeAffinity = NodeAffinity.model_validate({})

    @field_validator("added_affinity", mode="before")
    @classmethod
    def _is_known(cls, raw: Any) -> Any:
        if unknown := unknown_in(raw, NODE_AFFINITY):
            raise ValueError(f"unknown field or value at {unknown[0].removeprefix('.')}")
        return raw

    @field_validator("added_affinity")
    @classmethod
    def _is_sound(cls, affinity: NodeAffinity) -> NodeAffinity:
        required = affinity.required.node_selector_terms if affinity.required else ()
        for term in (*required, *(each.preference for each in affinity.preferred)):
            _check_term(term)
        if any(each.weight < 0 for each in affinity.preferred):
            raise ValueError("a preferred term's weight cannot be negative")
        return affinity


def _check_term(term: NodeTerm) -> None:
    if any(each.key != "metadata.name" for each in term.match_fields):
        raise ValueError("matchFields can only test metadata.name")
    for each in (*term.match_expressions, *term.match_fields):
        if bool(each.values) == (each.operator in ("Exists", "DoesNotExist")):
            raise ValueError(f'{each.operator} on "{each.key}" takes {"no " if each.values else ""}values')


class DefaultConstraint(Section):
    """It has no selector: that comes from the pod's Services and controller."""

    ignored = frozenset({"matchLabelKeys"})

    max_skew: int = Field(gt=0, lt=2**31)
    topology_key: str = Field(min_length=1)
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: int = Field(1, gt=0, lt=2**31)
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class SpreadArgs(Arguments):
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[DefaultConstraint, ...] = Field((), max_length=_MOST_ITEMS)

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        listed = self.default_constraints
        if listed and self.defaulting_type == "System":
            raise ValueError("defaultConstraints need defaultingType: List")
        if len({(each.topology_key, each.when_unsatisfiable) for each in listed}) < len(listed):
            raise ValueError("two defaultConstraints have the same topologyKey and whenUnsatisfiable")
        return self

    def defaults(self, when_unsatisfiable: str) -> tuple[Spread, ...]:
        listed = [Spread(**each.model_dump()) for each in self.default_constraints]
        chosen = _SYSTEM_SPREAD if self.defaulting_type == "System" else listed
        return tuple(each for each in chosen if each.when_unsatisfiable == when_unsatisfiable)


class PodAffinityArgs(Arguments):
    hard_pod_affinity_weight: int = Field(1, ge=0, le=100)
    ignore_preferred_terms_of_existing_pods: bool = False


class VolumeBindingArgs(Arguments):
    shape: Annotated[tuple[ShapePoint, ...], AfterValidator(_rising)] = ()
    bind_timeout_seconds: int | None = Field(None, ge=0, le=10**9)


class DevicesArgs(Arguments):
    ignored = frozenset({"filterTimeout"})  # every search has Berth's own time limit

    binding_timeout: str = Field("10m", max_length=64)

    @field_validator("binding_timeout")
    @classmethod
    def _is_a_duration(cls, text: str) -> str:
        if _seconds_in(text) < 1:
            raise ValueError("expected a duration of at least a second, such as 90s or 10m")
        return text

    @property
    def binding_seconds(self) -> float:
        return _seconds_in(self.binding_timeout)


def _seconds_in(duration: str) -> float:
    try:
        return float(durationpy.from_str(duration).total_seconds())
    except (durationpy.DurationError, OverflowError):
        return 0
