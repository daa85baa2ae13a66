"""deploy/fenced-pool.yaml on a real API server, with the real kube-scheduler beside Berth."""

import pytest
import yaml

from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.kube_scheduler import kube_scheduler
from berth_cli.sandbox.objects import node, pod
from tests.requests.helpers import answer, ask, refused, status
from tests.support.processes import ROOT
from tests.support.waiting import eventually

FENCE = {"key": "berth/managed", "effect": "NoSchedule"}
TOLERANT = [FENCE | {"operator": "Exists"}]
OTHER = {"scheduler": "default-scheduler"}
DAEMON = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}


def other(tolerations=TOLERANT, owner=None, **options):
    manifest = pod("other", tolerations=tolerations, **OTHER | options)
    manifest["metadata"]["ownerReferences"] = [owner] if owner else []
    return manifest


ADMITTED = {
    "Berth's pod": other(scheduler="berth"),
    "a placeholder": other(scheduler="berth-placeholder"),
    "no toleration": other([]),
    "another key": other([{"key": "gpu", "operator": "Exists"}]),
    "another effect": other([{"operator": "Exists", "effect": "NoExecute"}]),
    "a DaemonSet's pod": other([{"operator": "Exists"}], DAEMON),
    "a mirror pod": other(node="a", annotations={"kubernetes.io/config.mirror": "1"}),
    "an exempt namespace": other(namespace="kube-system"),
}
DENIED = {
    "the toleration": other(),
    "by equality": other([FENCE]),
    "with no effect": other([{"key": "berth/managed", "operator": "Exists"}]),
    "every taint": other([{"operator": "Exists"}]),
    "every key": other([{"operator": "Exists", "effect": "NoSchedule"}]),
    "a ReplicaSet's pod": other(owner=DAEMON | {"kind": "ReplicaSet"}),
}


def admits(cluster, manifest, user=None):
    path = f"{cluster.path('Pod', namespace=manifest['metadata']['namespace'])}?dryRun=All"
    headers = {"Content-Type": "application/json"} | ({"Impersonate-User": user} if user else {})
    code, reply = cluster.send("POST", path, manifest, headers)
    assert code == 201 or b"only Berth's pods may tolerate" in reply, reply
    return code == 201


@pytest.fixture
def fenced(cluster):
    cluster.create(pod("earlier", tolerations=TOLERANT, scheduler="nobody"))
    policy, binding = cluster.create_all(yaml.safe_load_all((ROOT / "deploy/fenced-pool.yaml").read_text()))
    eventually(lambda: not admits(cluster, other()))
    yield policy, binding
    cluster.delete(binding["kind"], "berth-fenced-pool")
    eventually(lambda: admits(cluster, other()))


def test_only_berths_pods_and_exempt_ones_may_tolerate_the_fence(cluster, fenced):
    assert {name for name, each in (ADMITTED | DENIED).items() if admits(cluster, each)} == set(ADMITTED)

    held = cluster.create(pod("plain", **OTHER))["spec"]["tolerations"]
    with pytest.raises(Refused, match="only Berth's pods"):
        cluster.patch("Pod", "plain", {"spec": {"tolerations": held + TOLERANT}})
    assert cluster.patch("Pod", "earlier", {"metadata": {"labels": {"still": "editable"}}})

    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "pods"}}
    cluster.create(
        rbac | {"kind": "Role", "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["*"]}]}
    )
    grant = {"roleRef": {"kind": "Role", "name": "pods"}, "subjects": [{"kind": "User", "name": "tenant"}]}
    cluster.create(rbac | grant | {"kind": "RoleBinding"})
    eventually(lambda: admits(cluster, other([]), "tenant"))
    assert not admits(cluster, other(owner=DAEMON), "tenant")
    assert admits(cluster, other(owner=DAEMON), "system:serviceaccount:kube-system:daemon-set-controller")


def test_kube_scheduler_takes_advisory_room_but_not_fenced_room(cluster, berth, fenced):
    cluster.create_all([node("fenced", taints=[FENCE], labels={"pool": "fenced"}), node("open")])
    berth.start(booking_grace=0)
    own = {"tolerations": TOLERANT, "nodeSelector": {"pool": "fenced"}}
    for name, template in {"enforced": own, "advisory": {}}.items():
        ask(cluster, name, 1, 4, template=template)
        answer(cluster, name)
        assert status(cluster, name)["provisioningClassDetails"]["berth/guarantee"] == name

    with kube_scheduler(cluster.sandbox):
        cluster.create(pod("first", 4, **OTHER))
        assert eventually(lambda: cluster.node_of("first")) == "open"
        cluster.create(pod("second", 4, **OTHER))
        refused(cluster, "second")
        with pytest.raises(Refused, match="only Berth's pods"):
            cluster.create(pod("third", 4, tolerations=[{"operator": "Exists"}], **OTHER))
        cluster.create(pod("consumer", 4, consumes="enforced", **own))
        eventually(lambda: cluster.placements() == {"first": "open", "consumer": "fenced"})
    assert answer(cluster, "advisory", "Failed")["reason"] == "FailedToBookCapacity"
