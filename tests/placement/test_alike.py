"""Pods that differ only in labels that nothing reads are one group. The reference judges each pod alone."""

from random import Random

import pytest

from berth.model.hold import nomination_for
from berth.model.pod import Pod
from berth.model.shape import shape_of
from berth.placement.placer import Placement, Placer
from berth_cli.sandbox.objects import HOST, ZONE, node, pod
from tests.support.constraints import avoiding, expression, liking, near, skew, spread
from tests.support.world import World, stored

VALUES = {"app": ("db", "web"), "index": ("0", "1", "2"), "run": ("ab", "cd"), "tier": ("x", "y")}


def nodes():
    return [node(f"n{number}", 16, zone=f"z{number % 2}") for number in range(5)]


def slim(manifest):
    return Pod.decode(Pod.cut(stored(manifest)).encode())


def group_of(world, each):
    return Placer(world.snapshot).group_of(each)


def numbered(number, **spec):
    labels = {"app": "db", "apps.kubernetes.io/pod-index": str(number), "pod-name": f"db-{number}"}
    return pod(f"db-{number}", labels=labels, **spec)


def service(name, selector, namespace="default"):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": selector}}


def some_labels(dice):
    return {key: dice.choice(values) for key, values in VALUES.items() if dice.random() < 0.9}


def some_term(dice):
    key, operator = dice.choice(list(VALUES)), dice.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
    values = [dice.choice(VALUES[key])] if operator.endswith("In") else []
    return {
        "topologyKey": dice.choice([HOST, ZONE]),
        "labelSelector": {"matchExpressions": [expression(key, operator, *values)]},
    }


def some_rules(dice):
    term = some_term(dice)
    reaching = term | dice.choice([{}, {"namespaces": ["default"]}, {"namespaceSelector": {}}])
    by_keys = skew("db", matchLabelKeys=[dice.choice(["index", "run"])])
    choices = [avoiding(reaching), near(reaching), liking(reaching, 9), liking(reaching, -9)]
    return dice.choice([*choices, spread(skew("") | term), spread(by_keys)])


def add_a_selector(world, dice, name):
    """Gives what takes it away."""
    key, where = dice.choice(list(VALUES)), f"n{dice.randrange(5)}"
    options = {
        "labels": some_labels(dice),
        "namespace": dice.choice(["default", "other"]),
        **some_rules(dice),
    }
    sort = dice.choice(["pod", "pod", "nominee", "Service", "ReplicationController"])
    if sort == "nominee":
        nomination = nomination_for(name, slim(pod(name, **options)), where)
        world.snapshot.put_hold(nomination)
        return lambda: world.snapshot.drop_hold(nomination.id)
    if sort == "pod":
        manifest = pod(name, node=where, **options)
    else:
        manifest = service("owner" if sort != "Service" else name, {key: dice.choice(VALUES[key])})
        manifest["kind"] = sort
    world.put(manifest)
    return lambda: world.remove(manifest)


def some_pending(dice, count):
    templates = [{}, {}, some_rules(dice), some_rules(dice)]
    owner = {"apiVersion": "v1", "kind": "ReplicationController", "name": "owner", "controller": True}
    for number in range(count):
        manifest = pod(f"p{number}", labels=some_labels(dice), **dice.choice(templates))
        manifest["metadata"]["ownerReferences"] = [owner]
        yield slim(manifest)


def some_world(dice):
    running = (pod(f"r{n}", node=f"n{dice.randrange(5)}", labels=some_labels(dice)) for n in range(8))
    return World(*nodes(), *running)


@pytest.mark.parametrize("seed", range(25))
def test_a_group_whose_first_member_keeps_its_name_is_still_alike_as_selectors_come_and_go(seed):
    dice = Random(seed)
    world, pending = some_world(dice), list(some_pending(dice, 16))
    removals, parked = [], []
    for step in range(6):
        groups = {}
        for each in pending:
            groups.setdefault(group_of(world, each), []).append(each)
        parked += groups.items()
        answers = {each.uid: (world.message(each), world.scores(each)) for each in pending}
        for name, (first, *others) in parked:
            if group_of(world, first) == name:
                assert all(answers[each.uid] == answers[first.uid] for each in others)
        if removals and dice.random() < 0.3:
            removals.pop(dice.randrange(len(removals)))()
        else:
            removals.append(add_a_selector(world, dice, f"s{step}"))
    assert any(len(members) > 1 for _, members in parked)


@pytest.mark.parametrize("seed", range(25))
def test_a_batch_gets_what_its_pods_would_get_one_by_one(seed):
    dice = Random(seed)
    world = some_world(dice)
    add_a_selector(world, dice, "selector")
    with world.snapshot.what_if():
        decisions = Placer(world.snapshot).place(some_pending(dice, 20))
    assert len(decisions) == 20
    for each, decision in decisions:
        (alone,) = world.place(each)
        if isinstance(decision, Placement):
            assert alone.hold == decision.hold
        else:
            assert alone.message == decision.message


def test_a_label_splits_a_group_only_while_it_is_read_in_its_namespace():
    world, pods = World(*nodes()), [slim(numbered(number)) for number in range(5)]
    own = service("db-0", {"pod-name": "db-0"})

    def groups():
        return len({group_of(world, each) for each in pods})

    world.put(service("db", {"app": "db"}), service("db-0", {"pod-name": "db-0"}, "other"))
    assert groups() == 1
    world.put(own)
    assert groups() == 5
    world.remove(own)
    assert groups() == 1


def test_a_nominee_that_repels_one_member_splits_the_group():
    world, pods = World(node("n")), [slim(numbered(number)) for number in range(2)]
    assert group_of(world, pods[0]) == group_of(world, pods[1])
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"pod-name": "db-1"}}}
    world.snapshot.put_hold(nomination_for("picky", slim(pod("picky", **avoiding(term))), "n"))
    assert [isinstance(each, Placement) for each in world.place(*pods)] == [True, False]


def test_numbered_pods_share_one_parsed_shape_and_keep_every_label():
    first, second = slim(numbered(0)), slim(numbered(1))
    assert first.shape.common is second.shape.common
    assert first.shape.common.labels == {"app": "db"}
    assert second.shape.labels == numbered(1)["metadata"]["labels"]
    assert second.shape.changed() is second.shape
    assert shape_of({"namespace": "default", "labels": {"a": "1"}}).changed(labels={}).labels == {}
