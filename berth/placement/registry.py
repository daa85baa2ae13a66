"""Every rule and score that a profile can name: Berth's own, then those of installed packages."""

from collections.abc import Collection
from functools import cache

from berth.entry_points import Installed, installed
from berth.placement.plugin import Arguments, Plugin
from berth.placement.rule import Rule
from berth.placement.rules import RULES
from berth.placement.score import NodeScore, Score
from berth.placement.scores import SCORES
from berth.scheduler_config import Point


class _PreemptionArgs(Arguments):
    ignored = frozenset({"minCandidateNodesAbsolute", "minCandidateNodesPercentage"})


PREEMPTION = "DefaultPreemption"
CORE: dict[str, Point] = {
    "SchedulingGates": "preEnqueue",
    "PrioritySort": "queueSort",
    "NodeName": "filter",
    PREEMPTION: "postFilter",
    "DefaultBinder": "bind",
}
"""kube-scheduler's plugins whose work Berth does outside any rule or score."""
RETIRED = frozenset(
    """
    AzureDiskLimits CinderLimits EBSLimits GCEPDLimits NodeLabel NodePreferAvoidPods
    NodeResourcesLeastAllocated NodeResourcesMostAllocated RequestedToCapacityRatio SelectorSpread
    ServiceAffinity
    """.split()  # noqa: SIM905
)
"""kube-scheduler's former plugins, which an older file may still disable."""


@cache
def plugins() -> dict[str, tuple[type[Plugin], ...]]:
    """Each name's rules and scores, in the order in which they run. Raises `UserError` for a broken one."""
    by_name: dict[str, tuple[type[Plugin], ...]] = {}
    own: list[type[Plugin]] = [*(type(rule) for rule in RULES), *SCORES]
    for part in sorted(own, key=lambda part: issubclass(part, Rule) and part.runs_first):
        by_name[part.plugin] = (*by_name.get(part.plugin, ()), part)
    by_name |= dict.fromkeys(CORE, ())
    package_of = dict.fromkeys(by_name, "Berth")
    for each in installed():
        part = _checked(each)
        if (owner := package_of.setdefault(part.plugin, each.package)) != each.package:
            raise each.broken(f'{owner} already has a plugin named "{part.plugin}"')
        parts = by_name[part.plugin] = (*by_name.get(part.plugin, ()), part)
        if len({other.Args for other in parts} - {Arguments}) > 1:
            raise each.broken(f'the parts of "{part.plugin}" must share one Args')
    return by_name


def arguments_of(name: str) -> type[Arguments]:
    if name == PREEMPTION:
        return _PreemptionArgs
    return next((part.Args for part in plugins()[name] if part.Args is not Arguments), Arguments)


def _checked(each: Installed) -> type[Plugin]:
    part = each.loaded
    if not isinstance(part, type) or not issubclass(part, Rule | Score):
        raise each.broken("it is not a subclass of berth.plugin.Rule or berth.plugin.Score")
    if fault := _fault_in(part):
        raise each.broken(fault)
    try:
        if not part.opt_in:
            part()
    except Exception as error:
        raise each.broken(error) from None
    return part


def _fault_in(part: type[Plugin]) -> str:
    if not isinstance(part.plugin, str) or not part.plugin.isidentifier():
        return "its `plugin` must be a name of letters and digits"
    if not (isinstance(part.Args, type) and issubclass(part.Args, Arguments)):
        return "its `Args` must be a subclass of berth.plugin.Arguments"
    if not part.opt_in and any(field.is_required() for field in part.Args.model_fields.values()):
        return "give each of its arguments a default, or set `opt_in = True`"
    for name in ("annotations", "cures", "labels"):
        if not _is_names(getattr(part, name, ())):
            return f"its `{name}` must be a collection of strings"
    if issubclass(part, Score):
        base, method = (NodeScore, "points_with") if issubclass(part, NodeScore) else (Score, "points")
        if getattr(part, method) is getattr(base, method):
            return f"it does not define `{method}`"
        if not isinstance(part.weight, int) or part.weight < 1:
            return "its `weight` must be a whole number above 0"
    return ""


def _is_names(value: object) -> bool:
    is_collection = isinstance(value, Collection) and not isinstance(value, str)
    return is_collection and all(isinstance(each, str) for each in value)  # type: ignore[attr-defined]
