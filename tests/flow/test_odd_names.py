"""No name is syntax: whatever text the API server accepts goes through Berth as text."""

import random
from contextlib import suppress
from urllib.parse import quote

from berth.model.kinds import (
    BUDGETS,
    CONTEXTS,
    DRIVER_CLAIMS,
    FAILED_PODS,
    KINDS,
    PODS,
    RESOURCE_CLASSES,
    SUCCEEDED_PODS,
)
from berth.model.migration import migration_for
from berth.model.vm import API_VERSION
from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.objects import node, pod, pod_template, request, vm
from tests.devices import objects as devices
from tests.flow.steps import binds
from tests.support.waiting import eventually
from tests.volumes import objects as volumes

MARKS = [
    *"\n\r\0\x1e\x1f\x7f\x85\u2028\ufffd\U0001f600 \t|/:\\\"'*?[]{}%#&=,;~_A",
    *("..", "<name>", "nominated/", "slot/", "\x1ehold\n", "\\u0000", "%2F", "STALE_EPOCH", "READONLY"),
]
# Names that are valid for most kinds, and look like something else.
PLAIN = ["0", "1e5", "null", "hold", "0-0", "a.b-c", "x" * 63, "y" * 253]
RETIRED = {CONTEXTS, DRIVER_CLAIMS, RESOURCE_CLASSES}  # this API server no longer has them
SERVED = {kind for kind in KINDS.values() if not kind.optional} - RETIRED - {SUCCEEDED_PODS, FAILED_PODS}

LABELS = {"matchLabels": {"app": "web"}}
TEMPLATE = {
    "metadata": {"labels": {"app": "web"}},
    "spec": {"containers": [{"name": "main", "image": "pause"}]},
}
BODIES = {
    "nodes": node("", cpu=0),
    "virtualmachines": vm(""),
    "virtualmachinemigrations": migration_for("default", "runner", "vm"),
    "pods": pod("", node="elsewhere"),
    "namespaces": {},
    "services": {"spec": {"clusterIP": "None", "selector": {"app": "web"}}},
    "replicationcontrollers": {"spec": {"template": TEMPLATE}},
    "replicasets": {"spec": {"selector": LABELS, "template": TEMPLATE}},
    "statefulsets": {"spec": {"selector": LABELS, "template": TEMPLATE}},
    "poddisruptionbudgets": {"spec": {"selector": LABELS, "minAvailable": 1}},
    "persistentvolumeclaims": volumes.claim(""),
    "persistentvolumes": volumes.volume("disk"),
    "storageclasses": volumes.storage_class(),
    "csidrivers": volumes.csi_driver(),
    "csinodes": volumes.csi_node("a", 1),
    "csistoragecapacities": volumes.capacity("", "1Gi"),
    "volumeattachments": volumes.attachment("disk", "a"),
    "resourceclaims": devices.claim("", devices.wanting()),
    "resourceclaimtemplates": devices.claim_template("", devices.wanting()),
    "resourceslices": devices.resource_slice("a", 1),
    "deviceclasses": devices.device_class(),
    "podtemplates": pod_template(""),
    "limitranges": {"spec": {"limits": []}},
    "runtimeclasses": {"handler": "runc"},
    "priorityclasses": {"value": 1},
    "provisioningrequests": request("", {"missing": 1}),
}


def odd_texts(seed):
    dice = random.Random(seed)
    mixed = ["".join(dice.choices([*MARKS, *"web"], k=dice.randint(2, 6))) for _ in range(10)]
    return sorted({*(f"a{mark}b" for mark in MARKS), *mixed, *PLAIN, "z" * 5000})


def create(cluster, kind, name):
    resource = kind.resource
    own = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}}
    return cluster.call("POST", resource.path("default"), BODIES[kind.name] | own)


def remove(cluster, kind, name):
    """No controller runs that would take finalizers off."""
    path = kind.resource.path("default", name)
    cluster.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
    if kind.name == "namespaces":
        cluster.call("PUT", f"{path}/finalize", {"metadata": {"name": name}, "spec": {"finalizers": []}})
    elif kind.name.startswith("persistent") and cluster.send("GET", path)[0] == 200:
        cluster.patch(kind.resource.kind, quote(name), {"metadata": {"finalizers": None}})


def test_every_kind_comes_and_goes_under_the_oddest_names_that_it_can_have(cluster, berth):
    cluster.create(node("a"))
    berth.start()
    made = []
    for kind in SERVED:
        for name in odd_texts(kind.name):
            with suppress(Refused):
                made.append((kind, name, kind.key(create(cluster, kind, name))))
    assert {kind for kind, _, _ in made} == SERVED
    assert {"a\nb", "a\0b", "a\x1eb"} <= {name for kind, name, _ in made if kind is BUDGETS}

    def assert_known(expected):
        store, snapshot = berth.host.store(), berth.snapshot()
        for kind, _, key in made:
            name = "holds" if kind is PODS else f"objects:{kind.name}"
            assert store.redis.hexists(store.key(name), key) == expected, (kind.name, key)
            assert (key in (snapshot.holds if kind is PODS else snapshot.objects(kind))) == expected
        return True

    eventually(lambda: assert_known(True))
    assert binds(cluster, "while-they-exist") == "a"
    assert berth.status().unreadable == 0
    for kind, name, _ in made:
        remove(cluster, kind, name)
    eventually(lambda: assert_known(False))
    assert binds(cluster, "once-they-are-gone") == "a"


def test_the_names_that_a_pod_refers_to_may_be_any_text(cluster, berth):
    cluster.create(node("a", cpu=100, pods=1000))
    berth.start()
    texts = odd_texts("pods")
    for number, text in enumerate(texts):
        owned = pod(f"owned-{number}", annotations={"kueue.x-k8s.io/workload": text})
        owned["metadata"]["ownerReferences"] = [
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": text, "uid": text, "controller": True}
        ]
        runner = pod(f"runner-{number}", node="a", consumes=text)
        runner["metadata"]["ownerReferences"] = [
            {"apiVersion": API_VERSION, "kind": "VirtualMachine", "name": text, "uid": text}
        ]
        mounting = pod(f"mounting-{number}", volumes=volumes.mounts(text))
        cluster.create_all([owned, runner, mounting, pod(f"sent-{number}", scheduler="another")])
        cluster.bind(f"sent-{number}", f"to{text}")  # a Binding's target is not validated

    for number, text in enumerate(texts):
        told = eventually(lambda n=number: cluster.condition("Pod", f"mounting-{n}", "PodScheduled"))
        assert text[:100] in told["message"]
        assert eventually(lambda n=number: cluster.node_of(f"owned-{n}")) == "a"
    nodes = {"a": 200 * len(texts)} | {f"to{text}": 100 for text in texts}
    eventually(lambda: {name: berth.used(name) for name in nodes} == nodes)
    assert {hold.node for hold in berth.snapshot().holds.values()} == nodes.keys()
    assert berth.status().unreadable == 0

    cluster.call("DELETE", PODS.resource.path("default"), {"gracePeriodSeconds": 0})
    eventually(lambda: not berth.snapshot().holds and not any(map(berth.used, nodes)))
