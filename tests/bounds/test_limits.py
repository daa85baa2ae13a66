"""A pod at each limit is judged. One past it is refused with the cause, and keeps next to nothing."""

import weakref

import pytest

from berth.model import limits
from berth.model.budget import Budget
from berth.model.pod import Pod
from berth.model.requests.admission import Defaults
from berth.model.requests.template import LimitRange, PodTemplate
from berth.placement.arrays import Totals
from berth.placement.bookings.pod_sets import template_shape
from berth.placement.peers.counts import PodCounts
from berth_cli.sandbox.objects import HOST, ZONE, namespace, node, pod, pod_template
from tests.devices.objects import claim, device_class, resource_slice, user, wanting
from tests.differential import pods
from tests.differential.dice import Dice
from tests.preemption.objects import budget
from tests.support.constraints import avoiding, container, expression, on_nodes, skew, spread, term
from tests.support.world import World, stored


def names(count):
    return [f"x{index}" for index in range(count)]


def absent(count):
    return [expression(each, "DoesNotExist") for each in names(count)]


def ports(count):
    return [{"containerPort": port, "hostPort": port} for port in range(1, count + 1)]


HAVING = {
    limits.LABELS: lambda count: {"labels": dict.fromkeys(names(count), "")},
    limits.CONTAINERS: lambda count: {"containers": list(map(container, names(count)))},
    limits.RESOURCES: lambda count: {"resources": {f"a.io/{each}": 1 for each in names(count - 2)}},
    limits.TOLERATIONS: lambda count: {"tolerations": [{"key": each} for each in names(count)]},
    limits.NODE_TERMS: lambda count: on_nodes(*([each] for each in absent(count))),
    limits.NODE_REQUIREMENTS: lambda count: on_nodes(absent(count)),
    limits.POD_TERMS: lambda count: avoiding(*map(term, names(count))),
    limits.POD_REQUIREMENTS: lambda count: avoiding(
        term("", labelSelector={"matchExpressions": absent(count)})
    ),
    limits.SPREAD_CONSTRAINTS: lambda count: spread(*(skew("web", each) for each in names(count))),
    limits.HOST_PORTS: lambda count: {"containers": [container() | {"ports": ports(count)}]},
    limits.VOLUMES: lambda count: {
        "volumes": [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in names(count)]
    },
    limits.DEVICE_CLAIMS: lambda count: {
        "resourceClaims": [{"name": each, "resourceClaimName": each} for each in names(count)]
    },
}
NO_DEFAULTS = Defaults([], {}, {})


@pytest.mark.parametrize("limit", HAVING, ids=lambda limit: limit.what)
def test_a_pod_or_a_template_is_refused_only_past_a_limit(limit):
    at, past = (Pod.cut(stored(pod("p", **HAVING[limit](count)))) for count in (limit.most, limit.most + 1))
    cause = f"{limit.most + 1:,} {limit.what} exceed Berth's limit of {limit.most:,}"

    assert not at.shape.problem
    assert World(node("a")).verdict(past) == cause
    assert len(past.shape.text) < 200
    with pytest.raises(ValueError, match=f"{limit.what} exceed"):
        template_shape(PodTemplate.cut(pod_template("t", **HAVING[limit](limit.most + 1))), NO_DEFAULTS)


def test_size_is_limited_too_but_lets_a_pod_list_every_node():
    def listing(count):
        return on_nodes([expression(HOST, "In", "a", *(f"{each:_>45}" for each in names(count)))])

    world, cause = World(node("a")), "exceed Berth's limit of 262,144"
    assert world.verdict(pod("p", **listing(5000))) == {"a"}
    assert cause in world.verdict(pod("p", **listing(6000)))
    template = PodTemplate.cut(pod_template("t", **listing(6000)))
    assert cause in template.problem
    assert not template.spec


def test_a_large_shape_goes_with_its_last_pod():
    shape = weakref.ref(Pod.cut(stored(pod("p", **on_nodes(absent(1000))))).shape)
    assert shape() is None


def test_limit_ranges_cannot_multiply_a_templates_resources():
    ranges = [LimitRange(namespace="default", requests={f"a.io/{each}": "1"}) for each in names(129)]
    with pytest.raises(ValueError, match="129 requested resources exceed"):
        template_shape(PodTemplate.cut(pod_template("t")), Defaults(ranges, {}, {}))


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        ([[wanting()] * 8] * 32, "1,280 device requests exceed"),
        ([wanting(1, "true".ljust(10_000))] * 11, "550,000 characters of CEL selectors exceed"),
    ],
    ids=["requests", "selectors"],
)
def test_a_pods_claims_are_limited_together(requests, cause):
    claims = [claim(each, *requests) for each in names(5)]
    assert cause in World(node("a"), device_class(), resource_slice("a", 1), *claims).verdict(
        user("p", *names(5))
    )


def test_a_bound_pod_past_the_limits_is_charged_and_seen():
    labels = dict.fromkeys(names(300), "") | {"app": "big"}
    asks = {f"a.io/{each}": 1 for each in names(200)}
    big = pod("big", 4, node="a", labels=labels, resources=asks)
    big["spec"]["containers"][0]["ports"] = ports(2100)
    wary = pod("wary", None, **avoiding(term("big")))
    early, late = (World(*(node(name, resources={"a.io/x199": 1}) for name in "ab")) for _ in range(2))
    assert early.verdict(wary) == {"a", "b"}

    for world in (early, late):
        world.put(big)
        assert world.verdict(wary) == {"b"}
        assert world.verdict(pod("p")) == world.verdict(pod("p", None, resources={"a.io/x199": 1})) == {"b"}
        assert world.verdict(pod("p", containers=[container(port=2100)])) == {"b"}
        world.remove(big)
        assert world.verdict(wary) == world.verdict(pod("p")) == {"a", "b"}


@pytest.mark.parametrize(
    ("keys", "left"), [([HOST] * 100, {"b"}), ([HOST, *names(99)], set())], ids=["one key", "many keys"]
)
def test_a_bound_pod_with_too_many_terms_repels_only_the_pods_that_it_names(keys, left):
    terms = [term(app, key) for app, key in zip(names(100), keys, strict=True)]
    world = World(node("a"), node("b"), pod("big", node="a", **avoiding(*terms)))

    repelled = world.verdict(pod("p", labels={"app": "x0"}))

    assert repelled == (left or "2 node(s) didn't satisfy existing pods anti-affinity rules")
    assert world.verdict(pod("p", labels={"app": "other"})) == {"a", "b"}
    assert world.verdict(pod("p", labels={"app": "x0"}, namespace="other")) == {"a", "b"}


@pytest.mark.parametrize("seed", range(20))
def test_merged_terms_never_repel_less(seed):
    dice = Dice(seed)
    scopes = ({}, {"namespaces": [dice.choice(pods.NAMESPACES)]}, {"namespaceSelector": {}})
    terms = [
        term("", dice.choice([HOST, ZONE]), labelSelector=pods.random_selector(dice, pods.POD_LABELS))
        | dice.choice(scopes)
        for _ in range(3)
    ]
    cluster = [node("a", zone="east"), node("b", zone="east"), node("c"), *map(namespace, pods.NAMESPACES)]
    exact, merged = (World(*cluster, pod("big", node="a", **avoiding(*terms * times))) for times in (1, 22))

    for _ in range(15):
        asker = pod("p", labels=dice.labels(pods.POD_LABELS), namespace=dice.choice(pods.NAMESPACES))
        assert {"c"} <= merged.verdict(asker) <= exact.verdict(asker)


def test_long_lists_of_namespaces_and_values_still_match_exactly():
    selector = {"matchExpressions": [expression("app", "In", *names(300))]}
    rule = avoiding(term("", labelSelector=selector, namespaces=names(300)))
    world = World(node("a"), node("b"), pod("wary", node="a", **rule))
    world.put(pod("named", node="b", namespace="x7", labels={"app": "x9"}))

    assert world.verdict(pod("p", **rule)) == {"a"}
    assert world.verdict(pod("p", namespace="x299", labels={"app": "x299"})) == {"b"}
    assert world.verdict(pod("p", namespace="x300", labels={"app": "x299"})) == {"a", "b"}
    assert world.verdict(pod("p", namespace="x299", labels={"app": "x300"})) == {"a", "b"}


def test_a_long_selector_of_a_budget_is_shortened_and_still_covers_its_pods():
    labels = dict.fromkeys(names(600), "")
    selector = Budget.cut(budget(labels, 0)).selector
    assert len(selector.match_expressions) == limits.MOST_SELECTOR_REQUIREMENTS
    assert selector.matches(labels)


def test_the_tightest_of_many_budgets_protects_a_victim():
    world = World(node("a"), node("b"), pod("a", 4, node="a", labels={"app": "web"}), pod("b", 4, node="b"))
    for index in range(40):
        each = budget({"app": "web"}, 39 - index)
        world.put(each | {"metadata": each["metadata"] | {"name": f"b{index:02}"}})

    assert world.preempt(pod("p", 4, priority=1))[0][1] == "b"


def test_counts_that_every_placement_must_keep_up_go_soon_after_their_last_use():
    world = World(node("a"), pod("first", node="a"))
    for each in names(10):
        selectors = ({"matchExpressions": [expression(f"{each}.{key}", "DoesNotExist")]} for key in names(64))
        world.verdict(pod("p", **avoiding(*(term("", labelSelector=one) for one in selectors))))
    assert len(world.snapshot.view(PodCounts).tallies) == 640

    world.put(*(pod(each, node="a", labels={"app": each}) for each in names(200)))

    assert not world.snapshot.view(PodCounts).tallies


def test_label_keys_that_no_node_has_share_a_column_until_one_has():
    world = World(node("a"))
    nodes, asker = world.snapshot.nodes, pod("p", nodeSelector={"rack": "1"})
    assert nodes.label("rack") is nodes.label("row")
    assert "didn't match" in world.verdict(asker)

    world.put(node("b", labels={"rack": "1"}))

    assert world.verdict(asker) == {"b"}


@pytest.mark.parametrize("rows", [3, 100])
def test_totals_add_up_on_few_rows_and_on_many(rows):
    totals = Totals(100)
    for row in range(rows):
        totals.add(row, {"a.io/x": row + 1})
    assert totals["a.io/x"].tolist() == [*range(1, rows + 1), *[0] * (100 - rows)]
    for row in range(rows):
        totals.add(row, {"a.io/x": row + 1}, -1)
    assert not totals
