"""Berth reads Kueue's Workloads where it can, and does without them where it cannot."""

import time

import pytest

from berth.kube.api import Api
from berth.kube.listing import list_kinds
from berth.model.base import timestamp
from berth.model.kinds import KINDS, KUEUE_WORKLOADS
from berth.model.requests.booking import empty_slots
from berth.model.requests.kueue import KueueWorkload
from berth.model.requests.request import Request
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.bookings.pod_sets import pod_sets_of
from berth.placement.placer import Placer
from berth_cli.sandbox.objects import HOST, node, pod, pod_template, request
from tests.requests.kueue import shortened
from tests.requests.workloads import (
    GROUP,
    condition,
    install_workloads,
    preempted_by,
    workload,
)
from tests.support.constraints import avoiding, near, term
from tests.support.rig import Rig
from tests.support.waiting import eventually
from tests.support.world import World, stored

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


def owned_request(name, counts):
    """The first request for the Workload of that name, with `counts` by pod set."""
    own = f"{name}-room-1"
    made = request(own, {shortened(f"ppt-{own}-{each}"): count for each, count in counts.items()})
    owner = {"apiVersion": f"{GROUP}/v1beta2", "kind": "Workload", "name": name, "uid": f"uid-{name}"}
    made["metadata"]["ownerReferences"] = [owner]
    return made


def asking(world, name, count, *, template=None, pod_set="main", cpu=1):
    """The request and its template as Kueue names them. Gives the pod sets and the search's answer."""
    asked = owned_request(name, {pod_set: count})
    world.put(pod_template(asked["spec"]["podSets"][0]["podTemplateRef"]["name"], cpu, **(template or {})))
    asked = Request.cut(stored(asked))
    sets = pod_sets_of(world.snapshot, asked)
    return sets[0], fit(Placer(world.snapshot), asked, sets, empty_slots(sets, 1))


@pytest.mark.parametrize("name", ["w", "w" * 240])
def test_the_workload_gives_the_priority_and_the_topology(name):
    topology = {"required": "rack", "preferred": HOST, "podSetGroupName": "g"}
    world = World(workload(name, {"other": {"required": "row"}, "main": topology}, priority=900))
    own, _ = asking(world, name, 2)
    assert (own.shape.priority, own.topology, own.preferred, own.group) == (900, "rack", HOST, "g")


def test_no_workload_outranks_the_systems_pods():
    assert asking(World(workload("w", priority=2**31 - 1)), "w", 1)[0].shape.priority == 10**9


def selecting(key, value):
    return {"topologyKey": HOST, "labelSelector": {"matchLabels": {key: value}}}


KEPT_BY_KUEUE = {"labels": {"batch.kubernetes.io/job-name": "train"}}
SAME_JOB = {"topologyKey": HOST, "labelSelector": {}, "matchLabelKeys": ["controller-uid"]}


@pytest.mark.parametrize(
    ("term", "is_read"),
    [
        (selecting("job-name", "train"), True),
        (selecting("job-name", "train"), False),
        (selecting("controller-uid", "uid-of-train"), True),
        (SAME_JOB, True),
        (SAME_JOB, False),
    ],
)
def test_a_jobs_pods_avoid_each_other_by_the_labels_that_kueue_strips(term, is_read):
    world = World(node("a"), pod("stranger", node="a"), *[workload("w", job="train")] * is_read)
    template = KEPT_BY_KUEUE | avoiding(term)
    assert asking(world, "w", 2, template=template)[1].short == {0: 1}
    world.put(node("b"))
    assert isinstance(asking(world, "w", 2, template=template)[1], Fit)


@pytest.mark.parametrize(
    ("version", "kind", "label", "value"),
    [
        ("jobset.x-k8s.io/v1alpha2", "JobSet", "jobset.sigs.k8s.io/replicatedjob-name", "worker"),
        ("kubeflow.org/v1", "PyTorchJob", "training.kubeflow.org/replica-type", "worker"),
        ("kubeflow.org/v2beta1", "MPIJob", "training.kubeflow.org/job-name", "train"),
        ("ray.io/v1", "RayCluster", "ray.io/cluster", "train"),
    ],
)
def test_an_operators_pods_attract_each_other_by_its_labels(version, kind, label, value):
    owned = workload("w", {"worker": {}}, job="train")
    owned["metadata"]["ownerReferences"][0] |= {"apiVersion": version, "kind": kind}
    _, found = asking(
        World(node("a"), owned), "w", 2, pod_set="worker", template=near(selecting(label, value))
    )
    assert isinstance(found, Fit)


GATES = {"schedulingGates": [{"name": f"{GROUP}/admission"}]}


def pod_group(name, **roles):
    """Two gated pods a role; its Workload; and its templates, which have no labels, with its request."""
    owned = workload(name, {role: {} for role in roles}, job="first")
    owned["metadata"]["ownerReferences"][0] |= {"apiVersion": "v1", "kind": "Pod"}
    pods = [
        pod(
            f"{role}-{at}",
            1,
            labels={f"{GROUP}/pod-group-name": name, "app": role, "at": at},
            **spec,
            **GATES,
        )
        for role, spec in roles.items()
        for at in "01"
    ]
    templates = [
        pod_template(f"ppt-{name}-room-1-{role}", 1, **spec, **GATES) for role, spec in roles.items()
    ]
    return pods, owned, [*templates, owned_request(name, dict.fromkeys(roles, 2))]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_pod_groups_labels_come_from_its_gated_pods(office, is_late):
    pods, owned, asked = pod_group("g", x=near(term("x")), y=avoiding(term("x")))
    office = office(node("a", 2), node("b", 2))
    if is_late:  # the request's event overtakes its Workload's and its pods'
        asked[-1]["metadata"]["creationTimestamp"] = timestamp(time.time() + 600)  # it stays new
        assert office.run(*asked).run(owned).request("g-room-1").condition("Provisioned") is None
    office.run(*pods, *([] if is_late else [owned, *asked]))
    assert office.state("g-room-1") == ["CapacityIsFound"]
    slots = {(hold.pod.shape.labels["app"], hold.node) for hold in office.desk.snapshot().holds.values()}
    assert slots in ({("x", "a"), ("y", "b")}, {("x", "b"), ("y", "a")})
    assert not any("at" in hold.pod.shape.labels for hold in office.desk.snapshot().holds.values())


def test_a_request_whose_workload_never_shows_goes_by_its_template(office):
    _, _, asked = pod_group("g", x={})
    asked[-1]["metadata"]["creationTimestamp"] = timestamp(time.time() - 6)
    assert office(node("a")).run(*asked).state("g-room-1") == ["CapacityIsFound"]
