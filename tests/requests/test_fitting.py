import pytest

from berth.model.requests.booking import empty_slots
from berth.model.requests.request import Request
from berth.model.requests.topology import GROUP_ANNOTATION, PREFERRED_ANNOTATION, REQUIRED_ANNOTATION
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.bookings.keeping import room_to_keep
from berth.placement.bookings.pod_sets import pod_sets_of
from berth.placement.bookings.shortage import explain
from berth.placement.placer import Placer, occupy
from berth_cli.sandbox.objects import HOST, node, pod, pod_template, request
from tests.support.constraints import avoiding, near, skew, spread, term
from tests.support.world import World, stored

GPU = "nvidia.com/gpu"
ONE_RACK = {"annotations": {REQUIRED_ANNOTATION: "rack"}}
TOGETHER = {"annotations": {REQUIRED_ANNOTATION: "rack", GROUP_ANNOTATION: "g"}}
FEW_RACKS = {"annotations": {PREFERRED_ANNOTATION: "rack"}}
CLOSE = {"annotations": {PREFERRED_ANNOTATION: "rack", GROUP_ANNOTATION: "g"}}
TRAIN = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"job-name": "train"}}}
APP = {"labels": {"app": "x"}}


def rack(name, cpu):
    return node(name, cpu, labels={"rack": name[0]})


def unreachable(name):
    made = node(name, taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    made["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    return made


def answer(objects, sets):
    """Each set's nodes, or the message. A set is a count, a cpu and optionally more of the template."""
    templates = [pod_template(f"s{at}", each[1], **dict(*each[2:])) for at, each in enumerate(sets)]
    world = World(*objects, *templates)
    asked = Request.cut(stored(request("r", {f"s{at}": each[0] for at, each in enumerate(sets)})))
    pod_sets, before = pod_sets_of(world.snapshot, asked), dict(world.snapshot.holds)
    found = fit(Placer(world.snapshot), asked, pod_sets, empty_slots(pod_sets, 1))
    assert world.snapshot.holds == before
    if not isinstance(found, Fit):
        return explain(world.snapshot, asked, found, str)
    return [" ".join(sorted(slot.node for slot in found.slots if slot.set == at)) for at in range(len(sets))]


CASES = {
    "the hardest set goes first": ([node("a", 4), node("b", 3)], [(3, 1), (1, 4)], ["b b b", "a"]),
    "a set with one possible node goes before a larger one": (
        [node("a", 4, labels={"disk": "ssd"}), node("b", 3)],
        [(1, 3), (1, 2, {"nodeSelector": {"disk": "ssd"}})],
        ["b", "a"],
    ),
    "another order is tried, here for a set that follows another": (
        [node("a", 4)],
        [(1, 3, near(term("x"))), (1, 1, APP)],
        ["a", "a"],
    ),
    "nodes are filled one by one if spreading leaves no gap": (
        [node("a", 4), node("b", 4), node("c", 4)],
        [(4, 2), (2, "1500m"), (1, 1)],
        ["a a b b", "c c", "c"],
    ),
    "a spread holds among the slots": (
        [node("a", 8, zone="1"), node("b", 2, zone="2")],
        [(5, 1, APP | spread(skew("x")))],
        ["a a a b b"],
    ),
    "a set stays in one domain, the tightest that holds it": (
        [rack("a1", 8), rack("b1", 2), rack("b2", 1), rack("c1", 2), node("bare", 3)],
        [(3, 1, ONE_RACK)],
        ["b1 b1 b2"],
    ),
    "each set has a domain of its own": (
        [rack("a1", 2), rack("b1", 3)],
        [(2, 1, ONE_RACK), (3, 1, ONE_RACK)],
        ["a1 a1", "b1 b1 b1"],
    ),
    "two racks with room for one pod each (kueue#5078)": (
        [rack("a1", 1), rack("b1", 1)],
        [(2, 1, ONE_RACK)],
        "1 of 2 pods fit; 1 needs room in the same rack",
    ),
    "a leader and its workers share one rack (kueue#15373)": (
        [rack("a1", 1), rack("b1", 4), rack("c1", 2), rack("c2", 3)],
        [(1, 1, TOGETHER), (2, 2, TOGETHER)],
        ["c2", "c1 c2"],
    ),
    "a group that no rack holds": (
        [rack("a1", 1), rack("b1", 4)],
        [(1, 1, TOGETHER), (2, 2, TOGETHER)],
        '2 of 3 pods fit; 1 of "s0" needs room in the same rack',
    ),
    "the only rack with enough nodes is neither tight nor roomy": (
        [node(f"n{at}", at + 3, labels={"rack": f"r{at}"}) for at in range(40)]
        + [node(f"m{at}", 8, labels={"rack": "middle"}) for at in range(3)],
        [(3, 1, ONE_RACK | APP | avoiding(term("x")))],
        ["m0 m1 m2"],
    ),
    "a preferred domain is the tightest that holds the set": (
        [rack("a1", 8), rack("b1", 2), rack("b2", 1), rack("c1", 2)],
        [(3, 1, FEW_RACKS)],
        ["b1 b1 b2"],
    ),
    "if none does, the roomiest is filled and the rest go to the tightest": (
        [rack("a1", 1), rack("b1", 2), rack("c1", 3), rack("d1", 2), rack("d2", 2)],
        [(6, 1, FEW_RACKS)],
        ["b1 b1 d1 d1 d2 d2"],
    ),
    "a preference counts what anti-affinity allows": (
        [rack("a1", 16), rack("b1", 1), rack("b2", 1), rack("c1", 1), rack("c2", 1), rack("c3", 1)],
        [(5, 1, FEW_RACKS | APP | avoiding(term("x")))],
        ["b1 b2 c1 c2 c3"],
    ),
    "a group prefers one domain": (
        [rack("a1", 1), rack("b1", 4), rack("c1", 2), rack("c2", 3)],
        [(1, 1, CLOSE), (2, 2, CLOSE)],
        ["c2", "c1 c2"],
    ),
    "a preference yields to nodes without the label": (
        [rack("a1", 1), node("bare", 1)],
        [(2, 1, FEW_RACKS)],
        ["a1 bare"],
    ),
    "pods that attract each other go where all fit (kueue#15057)": (
        [node("busy", 16), pod("p", 10, node="busy"), node("empty", 4)],
        [(3, 2, APP | near(term("x")))],
        ["busy busy busy"],
    ),
    "so do many workers and the leader that they follow, among many nodes": (
        [node("busy", 100), pod("p", 78, node="busy"), *(node(f"n{at}", 20) for at in range(40))],
        [(20, 1, near(term("x"))), (1, 1, APP)],
        [" ".join(["busy"] * 20), "busy"],
    ),
    "a template that avoids a Job that has yet to start is that Job's": (
        [node("a")],
        [(2, 1, avoiding(TRAIN))],
        "1 of 2 pods fit; 1 cannot be placed "
        "(0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules)",
    ),
    "one that avoids a running Job is not": (
        [node("a"), node("b"), pod("p", node="b", labels={"job-name": "train"})],
        [(2, 1, avoiding(TRAIN))],
        ["a a"],
    ),
    "nor is one that names its own Job": (
        [node("a")],
        [(2, 1, {"labels": {"job-name": "evaluate"}} | avoiding(TRAIN))],
        ["a a"],
    ),
    "a packing that no greedy pass finds": (
        [node("a", 10), node("b", 10)],
        [(2, 4), (4, 3)],
        ["a b", "a a b b"],
    ),
    "a node that is not Ready, whatever is tolerated (kueue#3401)": (
        [unreachable("a")],
        [(2, 1, {"tolerations": [{"operator": "Exists"}]})],
        "0 of 2 pods fit; 2 have room only on nodes that are not Ready",
    ),
    "the resource that every node lacks is named": (
        [node("a", 64, resources={GPU: 6}), node("b", 1), pod("p", 1, node="b")],
        [(8, 1, {"resources": {GPU: 1}})],
        "6 of 8 pods fit; 2 need nvidia.com/gpu",
    ),
    "the short set is named": ([node("a", 4)], [(1, 1), (2, 5)], '1 of 3 pods fit; 2 of "s1" need cpu'),
    "other rules speak in kube-scheduler's words": (
        [node("a")],
        [(2, 1, APP | avoiding(term("x")))],
        "1 of 2 pods fit; 1 cannot be placed "
        "(0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules)",
    ),
    "a template that names its node stays there": (
        [node("a", 8), node("b")],
        [(2, 1, {"node": "b"})],
        ["b b"],
    ),
    "no nodes": ([], [(1, 1), (1, 1, ONE_RACK)], '0 of 2 pods fit; 1 of "s0" cannot be placed (no nodes'),
}


@pytest.mark.parametrize(("objects", "sets", "expected"), CASES.values(), ids=CASES)
def test_all_sets_are_placed_or_the_shortage_is_named(objects, sets, expected):
    found = answer(objects, sets)
    assert (found if objects else found[: len(expected)]) == expected


@pytest.mark.parametrize("asked", [TOGETHER, CLOSE])
def test_a_slot_that_is_placed_again_rejoins_its_group(asked):
    templates = [pod_template(name, 1, **asked) for name in ("leader", "workers")]
    world = World(rack("a1", 2), rack("b1", 8), *templates)
    train = Request.cut(stored(request("train", {"leader": 1, "workers": 2})))
    sets = pod_sets_of(world.snapshot, train)
    first = fit(Placer(world.snapshot), train, sets, empty_slots(sets, 1))
    occupy(world.snapshot, first.placements[:-1])
    lost = [slot for slot in first.slots if first.placements[-1].hold.id.endswith(slot.name)]
    again = fit(Placer(world.snapshot), train, first.sets, lost)
    assert {slot.node for slot in first.slots + again.slots} == {"b1"}
    assert [each.domain for each in again.sets] == ["b" if asked is TOGETHER else None] * 2


def test_room_is_kept_for_a_group_in_one_ready_rack_that_could_hold_it():
    down = unreachable("c1")
    down["metadata"]["labels"]["rack"] = "c"
    tolerant = TOGETHER | {"tolerations": [{"operator": "Exists"}]}
    templates = [pod_template(name, 1, **tolerant) for name in ("leader", "workers")]
    world = World(rack("a1", 2), rack("b1", 3), pod("busy", 3, node="b1"), down, *templates)
    train = Request.cut(stored(request("train", {"leader": 1, "workers": 2})))
    kept = room_to_keep(world.snapshot, train, pod_sets_of(world.snapshot, train))
    assert [(hold.node, hold.amounts["cpu"]) for hold in kept] == [("b1", 3000)]


@pytest.mark.parametrize("seed", range(8))
def test_what_fits_with_ties_broken_by_name_fits_on_every_worker(seed):
    """A review judges by name. If the attempt then missed, the request would be woken for ever."""
    places = {"a": "11", "b": "22", "c": "12"}
    nodes = [node(name, labels={"row": at[0], "rack": at[1]}) for name, at in places.items()]
    template = pod_template("pods", 1, **APP, **avoiding(term("x", "row"), term("x", "rack")))
    world, asked = World(*nodes, template), Request.cut(stored(request("train", {"pods": 2})))
    sets = pod_sets_of(world.snapshot, asked)
    found = fit(Placer(world.snapshot, seed), asked, sets, empty_slots(sets, 1))
    assert isinstance(found, Fit)


@pytest.mark.parametrize(
    ("asked", "count", "placed", "racks"),
    [(TOGETHER, 40, 40, "b"), (TOGETHER, 51, 50, "c"), (CLOSE, 60, 60, "ac"), ({}, 111, 110, "abc")],
)
def test_a_gang_may_have_a_set_for_each_pod(asked, count, placed, racks):
    world = World(rack("a1", 20), rack("b1", 40), rack("c1", 50), pod_template("t", 1, **asked))
    gang = Request.cut(stored(request("gang", {"t": 1})))
    sets = pod_sets_of(world.snapshot, gang) * count
    found = fit(Placer(world.snapshot), gang, sets, empty_slots(sets, 1))
    assert (isinstance(found, Fit), len(found.placements)) == (placed == count, placed)
    assert {each.hold.node[0] for each in found.placements} == set(racks)


def test_a_set_whose_stored_shape_has_a_ticket_is_booked_beside_its_own_slots():
    world = World(node("a", 2), pod_template("t", 1), asked := request("r", {"t": 2}))
    asked, snapshot = Request.cut(stored(asked)), world.snapshot
    (pod_set,) = pod_sets_of(snapshot, asked)
    sets = (pod_set._replace(shape=pod_set.shape.changed(ticket=asked.tickets[0])),)
    occupy(snapshot, fit(Placer(snapshot), asked, sets, empty_slots(sets, 1)).placements)
    assert fit(Placer(snapshot), asked, sets, empty_slots(sets, 2)).short == {0: 2}
