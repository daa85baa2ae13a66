"""A plan is brought up to date without being made again, and never breaks a rule."""

import random
from collections import Counter

import pytest

from berth.model.requests.booking import empty_slots, slot_hold
from berth.model.requests.request import Request
from berth.model.requests.topology import REQUIRED_ANNOTATION
from berth.placement import profile
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.bookings.pod_sets import pod_sets_of
from berth.placement.bookings.revising import Changes, Draft, revised, trimmed
from berth.placement.filtering import filter_nodes
from berth.placement.placer import Placer
from berth.placement.rule import Rule
from berth_cli.sandbox.objects import HOST, ZONE, node, pod, pod_template, request
from tests.placement.test_scores import workload
from tests.profiles import configs
from tests.support.constraints import avoiding, near, skew, spread, term
from tests.support.world import World, stored

OURS = {"labels": {"app": "x"}}
RULES = {
    "plain": OURS,
    "zone spread": OURS | spread(skew("x")),
    "loose spread": OURS | spread(skew("x", maxSkew=2)),
    "host spread": OURS | spread(skew("x", HOST)),
    "affinity": OURS | near(term("x", ZONE)),
    "anti-affinity": {"labels": {"app": "y"}} | avoiding(term("y")),
    "one zone": {"annotations": {REQUIRED_ANNOTATION: ZONE}},
}


class Planned:
    def __init__(self, nodes, sets, **settings):
        """A set is a count and the name of its rules."""
        templates = [pod_template(f"s{at}", 1, **RULES[name]) for at, (_, name) in enumerate(sets)]
        self.world = World(*nodes, *templates, **settings)
        self.snapshot = self.world.snapshot
        self.placer = Placer(self.snapshot)
        self.request = Request.cut(stored(request("r", {f"s{at}": each[0] for at, each in enumerate(sets)})))
        pod_sets = pod_sets_of(self.snapshot, self.request)
        found = fit(self.placer, self.request, pod_sets, empty_slots(pod_sets, 1))
        self.draft = Draft.of(self.snapshot, self.request, *found) if isinstance(found, Fit) else None

    def changed(self, *manifests, removed=()):
        def happen():
            self.world.put(*manifests)
            for each in removed:
                self.world.remove(each)
            return self.snapshot

        changes = Changes()
        changes.record(self.snapshot, happen)
        return changes

    def after(self, *manifests, removed=()):
        return revised(self.placer, self.request, self.draft, self.changed(*manifests, removed=removed), None)

    def check(self, draft):
        """Every rule accepts every slot, in the draft's order."""
        assert sorted(each.name for each in draft.slots) == sorted(each.name for each in self.draft.slots)
        placed = Counter((each.set, each.node) for each in draft.slots if each.node)
        assert placed == {
            (at, name): len(own) for at, nodes in draft.places.items() for name, own in nodes.items()
        }
        with self.snapshot.what_if():
            for slot in (each for each in draft.slots if each.node):
                pod_set, row = draft.sets[slot.set], self.snapshot.nodes.row_of[slot.node]
                hold = slot_hold(self.request, pod_set.shape, slot)
                assert filter_nodes(self.snapshot, hold.pod).feasible[row], slot
                assert pod_set.domain in (None, self.snapshot.nodes.nodes[row].labels[ZONE])
                self.snapshot.put_hold(hold)


def zones(count=12, cpu=4):
    return [node(f"n{number}", cpu, zone="abc"[number % 3]) for number in range(count)]


@pytest.mark.parametrize("name", ["plain", "zone spread", "affinity", "one zone"])
def test_only_the_slots_that_lost_their_room_move(name):
    planned = Planned(zones(), [(10, name)], bin_packing="cpu=1")
    first = planned.draft.slots[0].node
    new = planned.after(pod("small", 4 - len(planned.draft.places[0][first]) + 1, node=first))
    planned.check(new)
    assert [old.node for old, slot in zip(planned.draft.slots, new.slots, strict=True) if old != slot] == [
        first
    ]


@pytest.mark.parametrize(
    ("change", "stands"),
    [
        (pod("stranger", node="n11"), True),
        (pod("elsewhere", node="n11", namespace="other", **OURS), True),
        (node("joins", zone="a"), True),
        (pod("peer", node="n11", **OURS), False),
        (pod("hostile", node="n11", **avoiding(term("x", ZONE))), False),
        (node("opens-a-zone", zone="d"), False),
    ],
    ids=lambda each: each["metadata"]["name"] if isinstance(each, dict) else "",
)
def test_a_spread_is_planned_anew_only_after_a_change_that_bears_on_it(change, stands):
    planned = Planned(zones(), [(9, "zone spread")])
    assert planned.after(change) is (planned.draft if stands else None)


def test_a_slot_with_its_own_spread_is_not_held_to_the_profiles_default(tmp_path):
    by_rack = {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"}
    spreading = {"defaultingType": "List", "defaultConstraints": [by_rack]}
    config = configs.written(tmp_path, configs.profile("berth", PodTopologySpread=spreading))
    service = workload("Service", {"app": "x"})
    planned = Planned([*zones(), service], [(9, "zone spread")], scheduler_config=config)
    assert planned.after(pod("stranger", node="n11")) is planned.draft
    planned.check(planned.after(pod("large", 4, node=planned.draft.slots[0].node)))


def test_any_placement_bears_on_a_coupling_rule_that_says_no_more(monkeypatch):
    class Novel(Rule):
        def couples(self, snapshot, pod):
            return True

    usual = profile.profile_of
    novel = Novel()
    monkeypatch.setattr(
        profile, "profile_of", lambda *asked: usual(*asked)._replace(rules=(*usual(*asked).rules, novel))
    )
    planned = Planned(zones(), [(3, "plain")])
    assert (planned.after(), planned.after(pod("stranger", node="n11"))) == (planned.draft, None)


def test_after_a_reload_only_a_plan_of_sums_is_kept():
    for name, is_kept in (("plain", True), ("zone spread", False)):
        planned, changes = Planned(zones(), [(3, name)]), Changes()
        fresh = changes.record(planned.snapshot, lambda: World(*zones()).snapshot)
        placer = Placer(fresh)
        assert bool(revised(placer, planned.request, planned.draft, changes, None)) == is_kept


def test_whatever_changes_a_revised_plan_obeys_every_rule():
    seen = Counter()
    for seed in range(90):
        dice = random.Random(seed)
        nodes = zones(dice.randint(6, 10), dice.randint(2, 4))
        sets = [(dice.randint(2, 7), dice.choice(list(RULES))) for _ in range(dice.randint(1, 2))]
        planned = Planned(nodes, sets, **dice.choice([{}, {"bin_packing": "cpu=1"}]))
        for step in range(4):
            if not planned.draft:
                break
            where = dice.choice([*planned.draft.slots[:3], *planned.draft.slots]).node
            same = next(each for each in nodes if each["metadata"]["name"] == where)
            options = dice.choices([{}, OURS, RULES["anti-affinity"], avoiding(term("x"))], [9, 1, 1, 1])[0]
            match dice.choices(range(4), [9, 1, 1, 1])[0]:
                case 0:
                    changes = planned.changed(pod(f"p{step}", dice.randint(1, 3), node=where, **options))
                case 1:
                    changes = planned.changed(removed=[same])
                case 2:
                    changes = planned.changed(same | {"spec": {"unschedulable": True}})
                case _:
                    changes = planned.changed(node(dice.choice([where, "new"]), zone=dice.choice("abcd")))
                    nodes.append(node("new"))
            if less := trimmed(planned.snapshot, planned.request, planned.draft, changes, None):
                planned.check(less)
            new = revised(planned.placer, planned.request, planned.draft, changes, None)
            seen["anew" if new is None else "kept" if new is planned.draft else "moved"] += 1
            if new:
                assert all(each.node for each in new.slots)
                planned.check(new)
            planned.draft = new
    assert min(seen[each] for each in ("anew", "kept", "moved")) > 15, seen
