"""Each provider on a real API server, with no more rights than Berth asks for."""

import time

import pytest

from berth.kube.api import Api
from berth.kube.permissions import permissions, rbac_rules
from berth.kube.providers import provider_for
from berth.kube.providers.sandbox import GROUP_LABEL, sandbox_group
from berth.model.node_group import Member
from berth.model.pod import Pod
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod
from tests.requests import helpers
from tests.requests.helpers import KIND, answer, recorded
from tests.scale_up.capi import Capi, install
from tests.scale_up.helpers import ask, order, told
from tests.support.waiting import eventually
from tests.support.world import World

RBAC = "rbac.authorization.k8s.io/v1"


def start(cluster, berth, tmp_path, without="", **settings):
    wanted = [each for each in permissions(Settings(**settings)) if each.resource != without]
    name = {"name": "berth"}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": name})
    subjects = [{"kind": "ServiceAccount", "name": "berth", "namespace": "default"}]
    for kind, namespace in (("ClusterRole", ""), ("Role", "kube-system")):
        common = {"apiVersion": RBAC, "metadata": name | {"namespace": namespace}}
        cluster.create(common | {"kind": kind, "rules": rbac_rules(wanted, namespace)})
        cluster.create(
            common | {"kind": f"{kind}Binding", "roleRef": name | {"kind": kind}, "subjects": subjects}
        )
    kubeconfig = cluster.sandbox.write_kubeconfig(tmp_path / "kubeconfig", token=cluster.token_for("berth"))
    berth.start(kubeconfig=str(kubeconfig), **settings)


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_cluster_api_groups_are_read_in_the_version_that_is_served(cluster, version):
    capi, infrastructure = Capi(cluster, version), "infrastructure.cluster.x-k8s.io"
    install(cluster, ["DockerMachineTemplate"], version, infrastructure)
    where = (
        {"apiGroup": infrastructure}
        if version == "v1beta2"
        else {"apiVersion": f"{infrastructure}/{version}"}
    )

    def made_from(name):
        return {
            "template": {
                "spec": {"infrastructureRef": where | {"kind": "DockerMachineTemplate", "name": name}}
            }
        }

    template = {"kind": "DockerMachineTemplate", "status": {"capacity": {"cpu": "8", "memory": "1Gi"}}}
    cluster.create(template | {"apiVersion": f"{infrastructure}/{version}", "metadata": {"name": "there"}})
    capi.group("from-template", cpu=None, spec=made_from("there"))
    deployment = capi.group("early", 1, spec=made_from("absent"))
    owner = {"apiVersion": capi.version, "name": "early", "uid": deployment["metadata"]["uid"]}
    owned = {"name": "early-1", "ownerReferences": [owner | {"kind": "MachineDeployment"}]}
    capi.create(
        "MachineSet", deployment["metadata"] | owned | {"resourceVersion": None}, spec={"replicas": 1}
    )
    machine = {"name": "m", "ownerReferences": [owner | {"kind": "MachineSet", "name": "early-1"}]}
    uid = capi.create("Machine", machine, status={"nodeRef": {"name": "n"}})["metadata"]["uid"]
    capi.group("alone", kind="MachineSet")
    capi.group("unmanaged", largest=0)
    capi.group("paused", spec={"paused": True})
    capi.group("wrong", largest="many")

    with Api(str(cluster.kubeconfig)) as api:
        groups = provider_for(Settings(provider="cluster-api"), api, time.time()).groups()

    assert {
        each.name: each.problem or (each.template.allocatable["cpu"], each.members) for each in groups
    } == {
        "MachineDeployment/default/from-template": (8000, ()),
        "MachineDeployment/default/early": (4000, (Member("m", "n", uid),)),
        "MachineSet/default/alone": (4000, ()),
        "MachineDeployment/default/paused": "it is paused",
        "MachineDeployment/default/wrong": "its max-size is 'many', not a whole number",
    }


def test_a_group_that_refuses_to_grow_is_backed_off_and_another_is_used(cluster, berth, capi, tmp_path):
    capi.group("refusing")
    capi.group("willing", kind="MachineSet", cpu="5")
    definition = cluster.get("CustomResourceDefinition", "machinedeployments.cluster.x-k8s.io")
    definition["spec"]["versions"][0]["subresources"] = None
    cluster.patch("CustomResourceDefinition", definition["metadata"]["name"], {"spec": definition["spec"]})
    scale = f"{cluster.path('MachineDeployment', 'refusing', api_version=capi.version)}/scale"
    eventually(lambda: cluster.send("GET", scale)[0] == 404)
    start(cluster, berth, tmp_path, provider="cluster-api")
    ask(cluster, "train", 2)
    eventually(lambda: capi.size("willing", "MachineSet") == 2)
    eventually(lambda: (capi.journal("refusing")["failures"], capi.journal("refusing")["orders"]) == (1, {}))


def test_the_sandbox_takes_back_a_node_only_if_it_is_idle(cluster, berth, tmp_path):
    for name, delay in (("quick", 0), ("slow", 3600)):
        cluster.create(sandbox_group(name, "kube-system", {"cpu": "4", "memory": "8Gi"}, 2, delay))
    start(cluster, berth, tmp_path, provider="sandbox")
    ask(cluster, "train", 4)
    eventually(lambda: len(berth.snapshot().nominations) == 2)
    cluster.create(pod("foreign", 1, node="quick-1"))
    cluster.delete(KIND, "train")
    eventually(lambda: [each["data"]["replicas"] for each in _groups(cluster)] == ["1", "0"])
    eventually(lambda: [each["metadata"]["name"] for each in cluster.list("Node")] == ["quick-1"])
    eventually(lambda: not berth.snapshot().nominations)


@pytest.mark.parametrize("name", ["sandbox", "cluster-api"])
def test_a_late_write_against_a_member_spares_a_successor_of_its_name(cluster, capi, name):
    capi.group("pool", 1)
    cluster.create(sandbox_group("pool", "kube-system", {"cpu": "4", "memory": "8Gi"}, 2, 0))
    machine = cluster.path("Machine", "m", api_version=capi.version)

    def is_spared():
        return bool(cluster.list("Node")) and not capi.doomed()

    with Api(str(cluster.kubeconfig)) as api:

        def doom_of_a_new_member():
            capi.machine("pool", "m", labels={GROUP_LABEL: "pool"})
            provider = provider_for(Settings(provider=name), api, time.time())
            (group,) = provider.read()
            return provider.removal(group, *group.members)

        late = doom_of_a_new_member()
        cluster.delete("Node", "m")
        cluster.call("DELETE", machine)
        timely = doom_of_a_new_member()
        assert (api.send(late).ok, is_spared()) == (False, True)
        assert (api.send(timely).ok, is_spared()) == (True, False)


def _groups(cluster):
    return cluster.list("ConfigMap", labelSelector="berth/sandbox-group")


def placeholders(cluster, role=None):
    return cluster.list("Pod", labelSelector=f"berth/placeholder={role}" if role else "berth/placeholder")


def guarded(cluster):
    return {each["spec"]["nodeName"] for each in placeholders(cluster, "guard")}


def autoscale(cluster):
    """Plays an autoscaler, which knows of no bookings: adds a node for each pod that needs one."""
    kinds = {"Node": {}, "Namespace": {}, "Pod": {"fieldSelector": "spec.nodeName!="}}
    world = World()
    for kind, query in kinds.items():
        world.put(*(raw | {"apiVersion": "v1", "kind": kind} for raw in cluster.list(kind, **query)))
    added = []
    for raw in cluster.list("Pod", fieldSelector="spec.nodeName="):
        if any(each.get("reason") == "Unschedulable" for each in raw["status"].get("conditions", ())):
            if isinstance(world.verdict(Pod.cut(raw)), str):
                added.append(cluster.create(node(f"added-{len(added)}")))
                world.put(added[-1])
            world.place(Pod.cut(raw))
    return len(added)


def test_placeholders_make_an_autoscaler_add_what_is_missing_and_are_never_charged(cluster, berth, tmp_path):
    """With kubernetes/autoscaler#6517: a booked node has a pod that bars scale-down."""
    cluster.create_all([node("checked"), node("old")])
    start(cluster, berth, tmp_path, provider="placeholders")
    helpers.ask(cluster, "check", 1, 4, template={"nodeSelector": {"kubernetes.io/hostname": "checked"}})
    answer(cluster, "check")
    request = ask(cluster, "train", 5, 2)
    told(cluster, "train", "for the autoscaler to add nodes")
    eventually(lambda: guarded(cluster) == {"checked", "old"})
    eventually(lambda: sum("conditions" in each["status"] for each in placeholders(cluster, "pending")) == 3)
    owners = {each["metadata"]["ownerReferences"][0]["uid"] for each in placeholders(cluster, "pending")}
    assert owners == {request["metadata"]["uid"]}

    assert autoscale(cluster) == 2
    assert answer(cluster, "train")["reason"] == "CapacityIsProvisioned"
    booked = recorded(cluster, "train")
    eventually(lambda: guarded(cluster) == {"checked", *booked} and not placeholders(cluster, "pending"))
    eventually(lambda: {name: berth.used(name) / 2000 for name in booked} == booked)
    for guard in placeholders(cluster):
        assert guard["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"

    cluster.create_all(pod(f"own-{number}", 2, consumes="train") for number in range(5))
    answer(cluster, "train", "BookingExpired")
    ask(cluster, "dropped", 2)
    eventually(lambda: placeholders(cluster, "pending"))
    for name in ("dropped", "check"):
        cluster.delete(KIND, name)
    eventually(lambda: not placeholders(cluster))


def test_free_room_is_given_back_for_a_while_if_the_autoscaler_adds_nothing(cluster, berth, tmp_path):
    cluster.create(node("old"))
    start(cluster, berth, tmp_path, provider="placeholders", node_provision_time=1, node_group_backoff=8)
    ask(cluster, "train", 2)
    told(cluster, "train", "the autoscaler added too few nodes")
    first = order(cluster, "train")
    eventually(lambda: not placeholders(cluster))

    cluster.create(pod("small", 1))
    eventually(lambda: cluster.node_of("small"))
    again = eventually(lambda: (now := order(cluster, "train")).get("state") == "open" and now)
    assert again["created"] >= first["deadline"] + 8
