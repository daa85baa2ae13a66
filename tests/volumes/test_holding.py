"""What a placed pod's hold keeps from other pods, and for how long."""

import random

import pytest

from berth.model.hold import HoldState, nomination_for
from berth.model.pod import Pod
from berth.model.selectors import NodeSelector
from berth.placement.filtering import Refusal
from berth.placement.matching import matching_selector
from berth.placement.storage.claims import choices_in
from berth.placement.storage.reach_index import NOTHING, ReachIndex
from berth_cli.sandbox.objects import HOST, ZONE, node, pod
from tests.support.world import World, stored
from tests.volumes.objects import DRIVER, bound, claim, csi_node, ephemeral, requiring, storage_class, volume
from tests.volumes.pods import NODES, stand_in, user

NO_VOLUME = "3 node(s) didn't find available persistent volumes to bind"
DISK = {"gcePersistentDisk": {"pdName": "d"}}
CLASSES = (storage_class(), storage_class("fast", DRIVER))


def chosen(placement):
    return {choice.claim.removeprefix("default/"): choice.volume for choice in choices_in(placement.hold)}


def test_each_claim_gets_the_smallest_volume_that_holds_it():
    sizes = {"tiny": "1Mi", "huge": "9Gi", "large": "3Gi", "small": "2Gi"}
    volumes = [volume(name, size) for name, size in sizes.items()]
    world = World(*NODES, *CLASSES, *volumes, claim("x", "2Gi"), claim("y", "1Gi"), claim("z", of="fast"))
    (placement,) = world.place(user("p", "x", "y", "z"))
    assert chosen(placement) == {"x": "large", "y": "small", "z": ""}


def test_a_chosen_volume_is_offered_again_only_when_its_hold_goes():
    world = World(*NODES, *CLASSES, volume("v", on="b"), claim("x"), claim("y"))
    first, second = world.place(user("p", "x"), user("q", "y"))
    assert chosen(first) == {"x": "v"}
    assert isinstance(second, Refusal)
    world.put(volume("v", on="b", metadata={"labels": {"touched": "yes"}}))
    assert world.verdict(user("q", "y")) == NO_VOLUME
    world.snapshot.drop_hold(first.hold.id)
    assert world.verdict(user("q", "y")) == {"b"}


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        pytest.param(claim("x", bound_to="v"), NO_VOLUME, id="bound to it, ahead of the volume's event"),
        pytest.param(claim("x", bound_to="other"), {"b"}, id="bound to another"),
        pytest.param(claim("x", metadata={"uid": "successor"}), {"b"}, id="replaced"),
    ],
)
def test_a_choice_lapses_only_if_the_claim_can_no_longer_get_the_volume(update, expected):
    world = World(*NODES, *CLASSES, volume("v", on="b"), claim("x"), claim("y"))
    world.place(user("p", "x"))
    world.put(update)
    assert world.verdict(user("q", "y")) == expected


@pytest.mark.parametrize("storage", ["local", "fast"])
def test_pods_that_share_an_unbound_claim_follow_the_first(storage):
    volumes = [volume(f"on-{name}", on=name) for name in "abc"]
    world = World(*NODES, *CLASSES, *volumes, claim("x", of=storage))
    placements = world.place(user("p", "x"), user("q", "x"), user("r", "x", cpu=1))
    assert [each.hold.node for each in placements] == ["a"] * 3
    assert [chosen(each) for each in placements] == [{"x": "on-a" if storage == "local" else ""}] * 3


def test_a_node_that_the_provisioner_gave_back_no_longer_draws_the_claims_other_pods():
    world = World(*NODES, *CLASSES, claim("x", of="fast"))
    world.place(user("p", "x"))
    world.put(claim("x", of="fast", selected="a"), claim("x", of="fast"))
    assert world.verdict(user("q", "x")) == {"a", "b", "c"}


def test_pods_to_come_each_get_a_volume_of_their_own_and_keep_it_while_booked():
    world = World(*NODES, *CLASSES, volume("v", on="a"), volume("w", on="a"), claim("x"))
    *placed, refused = world.place(*(stand_in(name, ephemeral()) for name in "pqr"))
    assert [chosen(each) for each in placed] == [{"template:v0": "v"}, {"template:v0": "w"}]
    assert isinstance(refused, Refusal)
    for each in placed:
        world.snapshot.put_hold(each.hold._replace(state=HoldState.SLOT))
    assert world.verdict(user("other", "x")) == NO_VOLUME


def test_pods_to_come_each_count_against_the_attach_limit():
    world = World(node("a"), *CLASSES, csi_node("a", 2))
    outcomes = world.place(*(stand_in(name, ephemeral(of="fast")) for name in "pqr"))
    assert [isinstance(each, Refusal) for each in outcomes] == [False, False, True]


def test_a_volume_counts_once_while_its_claim_becomes_bound():
    world = World(node("a"), *CLASSES, csi_node("a", 2), claim("x", of="fast"), *bound("y"), *bound("z"))
    world.place(user("p", "x"))
    for update in (claim("x", of="fast", bound_to="v"), volume("v", of="fast", claimed_by="x")):
        world.put(update)
        assert world.verdict(user("q", "y")) == {"a"}
        assert world.verdict(user("q", "y", "z")) == "1 node(s) exceed max volume count"


@pytest.mark.parametrize(
    ("nominee_has", "asker_has", "left"),
    [
        pytest.param("x", "y", {"b", "c"}, id="the last attachment"),
        pytest.param(DISK, DISK, {"b", "c"}, id="an inline disk"),
        pytest.param("solo", "solo", set(), id="a ReadWriteOncePod claim"),
    ],
)
def test_a_nominee_keeps_from_all_but_higher_pods(nominee_has, asker_has, left):
    world = World(
        *NODES, csi_node("a", 1), *bound("x"), *bound("y"), *bound("solo", modes=["ReadWriteOncePod"])
    )
    nominee = Pod.cut(stored(user("nominee", nominee_has, priority=5)))

    def open_to(asker):
        return set(world.scores(asker))

    for _ in ("as the indexes are built", "as they follow changes"):
        world.snapshot.put_hold(nomination := nomination_for(nominee.uid, nominee, "a"))
        assert open_to(user("equal", asker_has, priority=5)) == left
        assert open_to(user("higher", asker_has, priority=6)) == open_to(nominee) == {"a", "b", "c"}
        world.snapshot.drop_hold(nomination.id)
        assert open_to(user("equal", asker_has, priority=5)) == {"a", "b", "c"}


def test_a_what_if_leaves_every_volume_as_it_was():
    world = World(
        *NODES, *CLASSES, volume("v", on="a"), csi_node("a", 1), claim("x"), claim("y"), *bound("z")
    )
    with world.snapshot.what_if():
        (placement,) = world.place(user("p", "x", "z"))
        assert chosen(placement) == {"x": "v"}
    assert world.verdict(user("q", "y", "z")) == {"a"}


@pytest.mark.parametrize(
    ("objects", "sources", "coupled"),
    [
        pytest.param([], [{"emptyDir": {}}], False, id="emptyDir"),
        pytest.param([*bound("x"), csi_node("a", None)], ["x"], False, id="bound, with no limit"),
        pytest.param([*bound("x"), csi_node("a", 9)], ["x"], True, id="bound, with a limit"),
        pytest.param(bound("x", modes=["ReadWriteOncePod"]), ["x"], True, id="ReadWriteOncePod"),
        pytest.param([claim("x", of="fast")], ["x"], True, id="unbound"),
        pytest.param([], [{"gcePersistentDisk": {"pdName": "d"}}], True, id="inline disk"),
    ],
)
def test_only_pods_that_others_could_get_in_the_way_of_need_a_strict_commit(objects, sources, coupled):
    (placement,) = World(*NODES, *CLASSES, *objects).place(user("p", *sources))
    assert placement.coupled == coupled


def test_volumes_that_restrict_nothing_do_not_tell_pods_apart():
    plain, mounting = World(*NODES).place(pod("p"), user("q", {"secret": {}}, {"hostPath": {"path": "/"}}))
    assert plain.hold.pod.shape is mounting.hold.pod.shape


@pytest.mark.parametrize("seed", range(5))
def test_the_index_picks_what_a_search_of_each_node_would(seed):
    rng = random.Random(seed)
    names = [f"n{index}" for index in range(12)]
    world = World(*(node(name, zone=rng.choice(["x", "y", None])) for name in names))
    nodes, index, items = world.snapshot.nodes, ReachIndex(), {}

    def requirement():
        key, values = rng.choice([(HOST, names), (ZONE, ["x", "y"])])
        term = requiring(key, rng.choice(["In", "In", "NotIn"]), *rng.sample(values, rng.randint(1, 2)))
        return term["matchExpressions"][0]

    for size in rng.sample(range(1000), 200):
        key = f"v{rng.randrange(15)}"
        terms = [{"matchExpressions": [requirement() for _ in range(rng.randint(0, 2))]} for _ in range(2)]
        items[key] = size, NodeSelector.model_validate({"nodeSelectorTerms": terms})
        index.put(key, size, *items[key])
        index.remove(gone := f"v{rng.randrange(30)}")
        items.pop(gone, None)
        if size % 10:
            continue
        world.put(node(rng.choice(names), zone=rng.choice("xy")))
        picks = []
        for _ in range(3):
            picks.append(index.smallest(nodes, 200, index.passing("odd", lambda item: item % 2), picks))
        for row in nodes.row_of.values():
            sizes = [size for size, reach in items.values() if matching_selector(nodes, reach)[row]]
            expected = sorted(size for size in sizes if size >= 200 and size % 2)[:3]
            assert [index.item(pick[row]) for pick in picks if pick[row] != NOTHING] == expected
