"""The chart on an API server that limits critical pods by quota, as GKE does, and has admission policies."""

import pytest
import yaml

from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.controller_manager import controller_manager
from berth_cli.sandbox.objects import namespace, pod, pod_template
from tests.deploy.helm import CHART, MUTATING_POLICIES, helm
from tests.support.cluster import Cluster
from tests.support.processes import ROOT
from tests.support.waiting import eventually
from tests.switching.lease import THEIRS

pytestmark = pytest.mark.cluster

CRITICAL = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]}
QUOTA = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "ResourceQuotaConfiguration",
    "limitedResources": [{"resource": "pods", "matchScopes": [CRITICAL]}],
}
MANAGED = {"berth/managed": "true"}
TOLERATION = {"key": "berth/managed", "operator": "Exists", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """Has the chart, with routing, and the fence's policy. All namespaces but `default` are labelled."""
    config = tmp_path_factory.mktemp("admission") / "config.yaml"
    plugins = [{"name": "ResourceQuota", "configuration": QUOTA}]
    config.write_text(
        yaml.safe_dump(
            {"apiVersion": QUOTA["apiVersion"], "kind": "AdmissionConfiguration", "plugins": plugins}
        )
    )
    with Sandbox(
        flags=[*MUTATING_POLICIES, f"--admission-control-config-file={config}"], crds=None
    ) as sandbox:
        cluster = Cluster(sandbox)
        cluster.create_all([namespace("berth", MANAGED), namespace("team", MANAGED)])
        cluster.patch("Namespace", "kube-system", {"metadata": {"labels": MANAGED}})
        cluster.create_all(yaml.safe_load_all((ROOT / "deploy/fenced-pool.yaml").read_text()))
        target = ("--namespace", "berth", "--kubeconfig", cluster.kubeconfig)
        helm("install", "berth", CHART, *target, schedulerNames=["berth", "gpu"], routing={"enabled": True})
        template = pod_template("t", namespace="team", **THEIRS)
        eventually(lambda: admitted(cluster, template)["template"]["spec"]["schedulerName"] == "berth")
        eventually(lambda: "nodeSelector" in admitted(cluster, pod("p", namespace="team"))["spec"])
        yield cluster
        cluster.close()


def admitted(cluster, manifest):
    path = cluster.path(manifest["kind"], namespace=manifest["metadata"]["namespace"])
    return cluster.call("POST", f"{path}?dryRun=All", manifest)


def test_its_pods_are_created_where_their_priority_needs_a_quota_and_are_not_sent_to_berth(strict):
    with pytest.raises(Refused, match="insufficient quota to match these scopes"):
        admitted(strict, pod("other", priorityClassName="system-cluster-critical"))
    names = ("deployment-controller", "replicaset-controller", "resourcequota-controller")
    with controller_manager(strict.sandbox, names):
        eventually(lambda: len(strict.list("Pod", "berth")) == 3)
    specs = [each["spec"] for each in strict.list("Pod", "berth")]
    assert {(each["schedulerName"], each["priorityClassName"]) for each in specs} == {
        ("default-scheduler", "system-cluster-critical")
    }
    (redis,) = (each for each in specs if each["containers"][0]["name"] == "redis")
    assert {each["key"]: each["tolerationSeconds"] for each in redis["tolerations"]} == {
        "node.kubernetes.io/not-ready": 2,
        "node.kubernetes.io/unreachable": 2,
    }


@pytest.mark.parametrize("make", [pod, pod_template])
@pytest.mark.parametrize(
    "own",
    [
        {},
        {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]},
        {"nodeSelector": MANAGED, "tolerations": [TOLERATION]},
    ],
    ids=["plain", "with its own", "already there"],
)
def test_a_labelled_namespace_is_sent_to_berth_and_its_pool(strict, make, own):
    made = admitted(strict, make("p", namespace="team", **THEIRS, **own))
    spec = made.get("template", made)["spec"]
    assert (spec["schedulerName"], spec["nodeSelector"]) == ("berth", own.get("nodeSelector", {}) | MANAGED)
    assert all(spec["tolerations"].count(each) == 1 for each in (TOLERATION, *own.get("tolerations", ())))


def test_a_pod_keeps_another_name_of_berths(strict):
    spec = admitted(strict, pod_template("p", namespace="team", scheduler="gpu"))["template"]["spec"]
    assert (spec["schedulerName"], spec["nodeSelector"]) == ("gpu", MANAGED)


def daemon():
    manifest = pod("p", namespace="team", **THEIRS)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


@pytest.mark.parametrize(
    "manifest",
    [
        pytest.param(pod("p", **THEIRS), id="no label"),
        pytest.param(pod("p", namespace="kube-system", **THEIRS), id="kube-system"),
        pytest.param(pod("p", namespace="berth", **THEIRS), id="Berth's namespace"),
        pytest.param(
            pod("p", namespace="team", labels={"app.kubernetes.io/name": "berth"}, **THEIRS),
            id="another release",
        ),
        pytest.param(pod("p", namespace="team", scheduler="berth-placeholder"), id="another scheduler"),
        pytest.param(pod("p", namespace="team", node="a", **THEIRS), id="born bound"),
        pytest.param(daemon(), id="a daemon"),
    ],
)
def test_other_pods_are_left_alone(strict, manifest):
    spec = admitted(strict, manifest)["spec"]
    assert spec["schedulerName"] == manifest["spec"]["schedulerName"]
    assert "nodeSelector" not in spec
    assert TOLERATION not in spec["tolerations"]


def test_lease_calls_have_another_priority_level_than_bindings(strict):
    token = {"Authorization": f"Bearer {strict.token_for('berth', 'berth')}"}
    levels = {
        each["metadata"]["uid"]: each["metadata"]["name"]
        for each in strict.list("PriorityLevelConfiguration")
    }

    def level(method, path):
        connection = strict.connect()
        connection.request(method, path, headers=token)
        uid = connection.getresponse().headers["X-Kubernetes-PF-PriorityLevel-UID"]
        connection.close()
        return levels[uid]

    eventually(lambda: level("GET", strict.path("Lease", "berth-berth", "kube-system")) == "leader-election")
    assert level("POST", strict.path("Pod", "p/binding")) == "workload-low"
