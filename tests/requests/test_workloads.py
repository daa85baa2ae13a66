"""Berth reads Kueue's Workloads where it can, and does without them where it cannot."""

import pytest

from berth.kube.api import Api
from berth.kube.listing import list_kinds
from berth.model.kinds import KINDS, KUEUE_WORKLOADS
from berth.model.requests.kueue import KueueWorkload
from berth_cli.sandbox.objects import node, pod
from tests.requests.workloads import GROUP, condition, install_workloads, preempted_by, workload
from tests.support.rig import Rig
from tests.support.waiting import eventually

RESERVED, ADMITTED = condition("QuotaReserved"), condition("Admitted")
NO_QUOTA = condition("QuotaReserved", "False", "Pending", "insufficient unused quota for nvidia.com/gpu")


def cut(manifest, **metadata):
    return KueueWorkload.cut(manifest | {"metadata": manifest["metadata"] | {"uid": "u"} | metadata})


@pytest.mark.parametrize(
    ("options", "goes_on"),
    [
        ({"conditions": [RESERVED]}, True),
        ({"conditions": [RESERVED, ADMITTED, condition("Evicted", "False")]}, True),
        ({"conditions": [NO_QUOTA]}, False),
        ({"conditions": [RESERVED, ADMITTED, condition("Finished")]}, False),
        ({"conditions": [RESERVED, ADMITTED, preempted_by("other")]}, False),
        ({"conditions": [RESERVED, ADMITTED], "active": False}, False),
    ],
)
def test_whether_a_workload_goes_on(options, goes_on):
    assert cut(workload("w", **options)).goes_on == goes_on


def test_a_workload_names_its_preemptor_and_what_holds_it():
    evicted = cut(workload("w", conditions=[NO_QUOTA, preempted_by("5e1f")]))
    assert (evicted.eviction.preemptor, evicted.held_because) == ("5e1f", NO_QUOTA["message"])
    checked = workload("w")
    checked["status"]["admissionChecks"] = [
        {"name": "room", "state": "Pending", "message": "1 of 2 pods fit"},
        {"name": "other", "state": "Ready"},
    ]
    assert cut(checked).held_because == "admission check room is Pending: 1 of 2 pods fit"


@pytest.mark.parametrize(
    ("boost", "priority"), [("5", 15), ("-20", -10), ("high", 10), ("9" * 12, 2**31 - 1)]
)
def test_a_boost_adds_to_the_priority(boost, priority):
    assert (
        cut(workload("w", priority=10), annotations={f"{GROUP}/priority-boost": boost}).priority == priority
    )


def test_an_older_kueue_is_followed_once_berth_has_the_right(cluster, redis_url, tmp_path):
    def role(groups):
        return {"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]}

    install_workloads(cluster, "v1beta1")
    cluster.create_all([node("a"), pod("p")])
    cluster.create(workload("w", priority=7, version="v1beta1"))
    groups = {kind.resource.api_version.rpartition("/")[0] for kind in KINDS.values()} - {GROUP}
    rbac, named = "rbac.authorization.k8s.io/v1", {"metadata": {"name": "limited"}}
    account = {"kind": "ServiceAccount", "name": "limited", "namespace": "default"}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", **named})
    cluster.create(
        {"apiVersion": rbac, "kind": "ClusterRole", **named, **role([*groups, "coordination.k8s.io"])}
    )
    binding = {"roleRef": {"kind": "ClusterRole", "name": "limited"}, "subjects": [account]}
    cluster.create({"apiVersion": rbac, "kind": "ClusterRoleBinding", **named, **binding})
    kubeconfig = cluster.sandbox.write_kubeconfig(tmp_path / "limited", token=cluster.token_for("limited"))

    berth = Rig(kubeconfig, redis_url)
    try:
        berth.start()
        assert eventually(lambda: cluster.node_of("p")) == "a"
        assert not berth.snapshot().objects(KUEUE_WORKLOADS)
        with Api(str(kubeconfig)) as api:
            assert list_kinds(api, [KUEUE_WORKLOADS]).forbidden == [KUEUE_WORKLOADS]
            cluster.patch("ClusterRole", "limited", role(["*"]))
            assert eventually(lambda: berth.snapshot().objects(KUEUE_WORKLOADS)["default/w"]).priority == 7
            assert [each.key for each in list_kinds(api, [KUEUE_WORKLOADS]).readings] == ["default/w"]
        cluster.delete("Workload", "w")
        eventually(lambda: not berth.snapshot().objects(KUEUE_WORKLOADS))
    finally:
        berth.stop()
