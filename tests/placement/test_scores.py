from collections import Counter

import pytest

from berth.errors import UserError
from berth.model.images import MOST_NAMES, pack_node_images, unpack_node_images
from berth.settings import load_settings
from berth_cli.sandbox.objects import ZONE, node, pod
from tests.support.constraints import PREFERRED, container, expression, liking, near, skew, spread, term
from tests.support.world import World

WEB = {"app": "web"}
GPU = "nvidia.com/gpu"
NODES = (node("a", 10, "10Gi", zone="east"), node("b", 10, "10Gi", zone="west"))
WEIGHTLESS = {"cpu": 0, "memory": 0}


def tenant(on, app="web", **options):
    return pod(f"{app}-on-{on}", node=on, labels={"app": app}, **WEIGHTLESS | options)


def workload(kind, selector=WEB, namespace="default"):
    core = kind in ("Service", "ReplicationController")
    return {
        "apiVersion": "v1" if core else "apps/v1",
        "kind": kind,
        "metadata": {"name": "web", "namespace": namespace},
        "spec": {"selector": selector if core else {"matchLabels": selector}},
    }


def owned(manifest, kind):
    owner = {"apiVersion": workload(kind)["apiVersion"], "kind": kind, "name": "web", "controller": True}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def caching(name, image, mib):
    made = node(name, 10, "10Gi")
    made["status"]["images"] = [{"names": [image], "sizeBytes": mib << 20}]
    return made


def asker(**options):
    return pod("asker", labels=WEB, **{"cpu": 1, "memory": "1Gi"} | options)


def preferring(**weights):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [expression(ZONE, "In", zone)]}}
        for zone, weight in weights.items()
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


SOFT_TAINT = node("a", 10, "10Gi", taints=[{"key": "spot", "effect": "PreferNoSchedule"}])
SOFT_SPREAD = spread(skew("web", whenUnsatisfiable="ScheduleAnyway"))
LEAD_OF_B = {
    "like nodes tie": ([], asker(), 0),
    "the emptier node": ([tenant("a", cpu=4, memory="4Gi")], asker(), 40),
    "the better balanced node": ([tenant("a", cpu=4), tenant("b", cpu=2, memory="2Gi")], asker(), 20),
    "a pod that asks for nothing still weighs": ([pod("idle", None, node="a")], asker(), 2),
    "an untolerated soft taint": ([SOFT_TAINT], asker(), 300),
    "a tolerated one": ([SOFT_TAINT], asker(tolerations=[{"operator": "Exists"}]), 0),
    "preferred nodes, scaled to the best": ([], asker(**preferring(east=10, west=40)), 150),
    "a liked pod": ([tenant("b", "db")], asker(**liking(term("db"))), 200),
    "a disliked pod": ([tenant("a", "db")], asker(**liking(term("db"), -1)), 200),
    "a pod that dislikes it": ([tenant("a", "db", **liking(term("web"), -1))], asker(), 200),
    "a pod that needs it": ([tenant("b", "db", **near(term("web")))], asker(), 200),
    "soft spread": ([tenant("a")], asker(**SOFT_SPREAD), 200),
    "no spread without a workload": ([tenant("a")], asker(), 0),
    "a Service spreads": ([tenant("a"), workload("Service")], asker(), 68),
    "one in another namespace does not": ([tenant("a"), workload("Service", namespace="red")], asker(), 0),
    "nor one without a selector": ([tenant("a"), workload("Service", {})], asker(), 0),
    **{
        f"a {kind} spreads": ([tenant("a"), workload(kind)], owned(asker(), kind), 68)
        for kind in ("ReplicaSet", "StatefulSet", "ReplicationController")
    },
    "an image on half of the nodes counts half": (
        [caching("b", "big:latest", 1000)],
        asker(containers=[container(image="big")]),
        48,
    ),
    "a small image does not count": (
        [caching("b", "a:1", 40)],
        asker(containers=[container(image="a:1")]),
        0,
    ),
    "nor one that the node has dropped": (
        [caching("b", "big:1", 1000), caching("b", "big:2", 1000)],
        asker(containers=[container(image="big:1")]),
        0,
    ),
}


@pytest.mark.parametrize(("others", "asking", "lead"), LEAD_OF_B.values(), ids=LEAD_OF_B)
def test_by_how_many_points_a_node_leads(others, asking, lead):
    world = World(*NODES)
    for manifest in others:
        world.scores(asking)  # whatever this caches has to follow the change
        world.put(manifest)

    scores = world.scores(asking)

    assert scores["b"] - scores["a"] == lead
    assert world.choice(asking) == ("b" if lead else "a")


def test_bin_packing_fills_gpu_nodes_one_by_one_though_the_pods_have_a_service():
    nodes = [node(f"n{index}", 64, "512Gi", resources={GPU: 8}) for index in range(4)]
    world = World(*nodes, workload("Service"), bin_packing=f"{GPU}=10,cpu=1")

    placements = world.place(*(pod(f"p{index}", 1, resources={GPU: 1}, labels=WEB) for index in range(20)))

    assert Counter(each.hold.node for each in placements) == {"n0": 8, "n1": 8, "n2": 4}


@pytest.mark.parametrize(("weights", "chosen"), [("cpu=3,memory", "a"), ("cpu, memory=3", "b")])
def test_bin_packing_follows_the_weights(weights, chosen):
    world = World(*NODES, tenant("a", cpu=5), tenant("b", memory="5Gi"), bin_packing=weights)

    assert world.choice(asker()) == chosen


@pytest.mark.parametrize("text", ["cpu=0", "cpu=101", "cpu=high", "=3", "cpu:3", "true"])
def test_bad_weights_are_refused_by_name(monkeypatch, text):
    monkeypatch.setenv("BERTH_BIN_PACKING", text)

    with pytest.raises(UserError, match=r"BERTH_BIN_PACKING=.*resource=weight"):
        load_settings()


def test_a_node_keeps_only_its_largest_images():
    images = [{"names": [f"image:{kib}"], "sizeBytes": kib << 10} for kib in range(1000)]

    _, sizes = unpack_node_images(pack_node_images({"images": images}))

    assert sorted(sizes) == list(range(1000 - MOST_NAMES, 1000))
