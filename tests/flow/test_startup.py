from redis import Redis

from berth_cli.sandbox.definitions import install_crds
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from tests.flow.steps import refusal
from tests.requests.helpers import QUICK_REBUILD
from tests.support.waiting import eventually


def test_pods_bound_before_the_start_are_counted_first_unless_they_have_ended(cluster, berth):
    cluster.create_all([node("full", cpu=600, pods=600), node("freed", cpu=2)])
    cluster.create_all(pod(f"old{index}", 1, node="full", scheduler="other") for index in range(600))
    for phase in ("Succeeded", "Failed"):
        cluster.create(pod(phase.lower(), 1, node="freed"))
        cluster.patch_status("Pod", phase.lower(), {"phase": phase})
    cluster.create(pod("first", 2))
    eventually(lambda: cluster.get("Pod", "first"))
    berth.start()
    assert eventually(lambda: cluster.node_of("first")) == "freed"

    cluster.create(pod("second", 1))
    assert "2 Insufficient cpu" in eventually(lambda: refusal(cluster, "second"))


def test_a_403_is_no_empty_list_and_readyz_names_it(cluster, replicas, tmp_path):
    def role(*resources):
        return {"rules": [{"apiGroups": ["*"], "resources": list(resources), "verbs": ["*"]}]}

    rbac = "rbac.authorization.k8s.io/v1"
    named = {"metadata": {"name": "limited"}}
    account = {"kind": "ServiceAccount", "name": "limited", "namespace": "default"}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account | {"kind": None}})
    cluster.create({"apiVersion": rbac, "kind": "ClusterRole", **named, **role("leases", "nodes")})
    binding = {"roleRef": {"kind": "ClusterRole", "name": "limited"}, "subjects": [account]}
    cluster.create({"apiVersion": rbac, "kind": "ClusterRoleBinding", **named, **binding})
    kubeconfig = cluster.sandbox.write_kubeconfig(tmp_path / "limited", token=cluster.token_for("limited"))

    replica = replicas.start(kubeconfig=kubeconfig, workers=1)
    eventually(lambda: "waiting for the first list of pods: pods is forbidden" in replica.get("/readyz")[1])
    assert replica.get("/readyz")[0] == 503
    cluster.patch("ClusterRole", "limited", role("*"))
    replica.wait_ready()


def test_a_crd_that_is_absent_is_an_empty_list_and_is_picked_up_when_it_comes(cluster, berth):
    cluster.delete("CustomResourceDefinition", "virtualmachines.vm.neon.tech")
    eventually(lambda: not cluster.find("CustomResourceDefinition", "virtualmachines.vm.neon.tech"))
    berth.start()
    install_crds(cluster, cluster.sandbox.crds)
    cluster.create(node("a"))
    cluster.create(runner_pod(cluster.create(vm("db", cpu=3))))
    assert eventually(lambda: cluster.node_of("db-runner")) == "a"
    assert berth.used("a") == 3000


def test_berth_rebuilds_after_redis_is_emptied_and_after_it_is_restarted(cluster, replicas, redis_server):
    cluster.create(node("a", cpu=3))
    replicas.start(workers=1, **QUICK_REBUILD).wait_ready()
    for name, fault in [
        ("p", lambda: None),
        ("q", Redis.from_url(redis_server.url).flushall),
        ("r", redis_server.restart),
    ]:
        fault()
        cluster.create(pod(name, 1))
        eventually(lambda name=name: cluster.node_of(name))
    cluster.create(pod("too-many", 1))
    assert "Insufficient cpu" in eventually(lambda: refusal(cluster, "too-many"))


def test_berth_waits_out_an_outage_of_the_api_server(cluster, berth):
    cluster.create(node("a"))
    berth.start()
    cluster.sandbox.api_server.stop()
    eventually(lambda: berth.status().troubles)
    cluster.sandbox.api_server.start()
    cluster.create(pod("p"))
    assert eventually(lambda: cluster.node_of("p")) == "a"


def test_a_second_installation_waits_for_the_first_and_takes_over_when_it_stops(cluster, replicas):
    cluster.create(node("a"))
    first = replicas.start(workers=1, lease_duration=600).wait_ready()
    second = replicas.start(workers=1, key_prefix="other")
    eventually(lambda: "the Lease kube-system/berth-berth, which epoch" in second.get("/readyz")[1])
    first.stop()
    second.wait_ready()
    cluster.create(pod("p"))
    assert eventually(lambda: cluster.node_of("p")) == "a"


def test_an_epoch_whose_lease_vanished_starts_over(cluster, berth):
    epoch = berth.start(**QUICK_REBUILD).status().epoch
    cluster.delete("Lease", "berth-berth", "kube-system")
    eventually(lambda: berth.status().epoch != epoch and berth.status().gate_open)
