"""Every registered rule, those of installed plugins included, goes through every feature."""

from functools import cache

import pytest

from berth.model.kinds import NAMESPACES
from berth.placement.registry import plugins
from berth.placement.rule import Rejection, Rule
from tests.contract.newcomers import GpuNodesForGpuPods, documented
from tests.contract.trial import CHECKS, Trial

OneLicensee = documented("OneLicenseePerNode")
REGISTERED = [part for parts in plugins().values() for part in parts if issubclass(part, Rule)]


@cache
def trial_of(rule):
    if any(field.is_required() for field in rule.Args.model_fields.values()):
        pytest.skip("it needs arguments: run the checks of Trial(rule(args)) in a test of its own")
    return Trial(rule())


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "rule", [*REGISTERED, GpuNodesForGpuPods, OneLicensee], ids=lambda each: each.__name__
)
def test_every_feature_obeys_every_rule(rule, check):
    getattr(trial_of(rule), check)()


def _never_preempting(self, *given):
    return (Rejection(each.reason, each.nodes) for each in OneLicensee.rejections(self, *given))


def _whether_coupled_or_not(_, *given):
    return OneLicensee().rejections(*given)


def _also_off_two_nodes(self, snapshot, pod, candidates):
    yield from OneLicensee.rejections(self, snapshot, pod, candidates)
    yield Rejection("not there", snapshot.nodes.named(["b", "c"]))


def _needing_a_namespace(self, snapshot, pod):
    return None if snapshot.objects(NAMESPACES) else "no namespace"


MISTAKES = {
    "`cures` lacks RELEASED": ("check_wake_ups", {"cures": Rule.cures}),
    "`cures` lacks namespaces": ("check_wake_ups", {"pre_filter": _needing_a_namespace}),
    "`couples` is false": ("check_batches", {"couples": Rule.couples, "rejections": _whether_coupled_or_not}),
    "`affected_by` omits": ("check_batches", {"affected_by": lambda *_: False}),
    "`unresolvable` keeps": ("check_preemption", {"rejections": _never_preempting}),
    "`labels` lacks": ("check_labels", {"labels": ()}),
    "`ineligible` lacks": ("check_kept_room", {"rejections": _also_off_two_nodes}),
    "`ineligible` has": (
        "check_kept_room",
        {"ineligible": lambda _, snapshot, pod: [snapshot.nodes.present]},
    ),
    "`lost_slots` is too ready": ("check_bookings", {"lost_slots": lambda _, snapshot, slots: slots}),
    "a useless slot was kept": ("check_bookings", {"lost_slots": lambda *_: ()}),
    "refused no pod": ("check_batches", {"rejections": Rule.rejections}),
}


@pytest.mark.parametrize("complaint", MISTAKES)
def test_a_rule_that_declares_wrongly_is_caught(complaint):
    check, members = MISTAKES[complaint]
    with pytest.raises(AssertionError, match=complaint):
        getattr(Trial(type("Mistaken", (OneLicensee,), members)()), check)()
