import re
import shutil
import socket
from base64 import b64decode
from itertools import product
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import redis
import yaml

import berth
from berth.kube.permissions import permissions, rbac_rules
from berth.settings import Settings
from berth_cli.sandbox.agent import Agent, Size
from berth_cli.sandbox.objects import namespace, node, pod, runner_pod, vm
from berth_cli.sandbox.redis_server import RedisServer
from tests.deploy.helm import (
    CHART,
    Unrenderable,
    as_service_account,
    helm,
    one,
    pod_spec,
    render,
    settings_in,
)
from tests.requests.helpers import answer, ask, refused
from tests.support.processes import ROOT
from tests.support.waiting import eventually
from tools.generate import FILES

NEON = ("--values", ROOT / "deploy/neon/values.yaml")
FLOWER = {"flower": {"enabled": True, "authSecret": "login"}}
WHOLE_CLUSTER = {"schedulerNames": ["berth", "default-scheduler"], "scheduler": "bootstrap"}
ROUTING = {"routing": {"enabled": True}}


@pytest.mark.parametrize("path", FILES)
def test_generated_files_are_current(path):
    assert (ROOT / path).read_text() == FILES[path](), "run: python -m tools.generate"


def test_the_chart_has_berths_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == berth.__version__


@pytest.mark.parametrize(
    "values",
    [
        pytest.param({}, id="default"),
        pytest.param({"schedulerNames": ["gpu", "batch"], "leaseNamespace": "leases"}, id="two names"),
        pytest.param({"shadow": True}, id="shadow"),
        pytest.param(WHOLE_CLUSTER, id="default-scheduler"),
        pytest.param(WHOLE_CLUSTER | {"leaseNamespace": "leases"}, id="default-scheduler, Leases elsewhere"),
        pytest.param(WHOLE_CLUSTER | {"settings": {"yield_to_kube_scheduler": False}}, id="no guard"),
        pytest.param({"settings": {"provider": "cluster-api"}}, id="cluster-api"),
        pytest.param({"settings": {"provider": "placeholders"}}, id="placeholders"),
    ],
)
def test_the_roles_are_exactly_what_berth_needs(values):
    manifests = render(**values)
    settings = Settings(**settings_in(manifests))
    needed = permissions(settings)
    assert one(manifests, "ClusterRole")["rules"] == rbac_rules(needed)
    roles = {each["metadata"]["namespace"]: each["rules"] for each in manifests if each["kind"] == "Role"}
    assert roles == {each.namespace: rbac_rules(needed, each.namespace) for each in needed if each.namespace}


def test_ordering_for_gangs_adds_its_rights():
    def rights(rules):
        return {
            (*each["apiGroups"], *one) for each in rules for one in product(each["resources"], each["verbs"])
        }

    manifests = render(settings={"provider": "cluster-api", "scale_up_gangs": True})
    needed = rights(rbac_rules(permissions(Settings(**settings_in(manifests)))))
    assert ("", "podtemplates", "create") in needed
    assert rights(one(manifests, "ClusterRole")["rules"]) == needed


@pytest.mark.parametrize("as_file", [True, False], ids=["--set-file", "values"])
def test_a_scheduler_config_reaches_every_process_and_the_roles(as_file, tmp_path):
    path = ROOT / "examples/profiles/scheduler.yaml"
    flags = ("--set-file", f"schedulerConfig={path}") if as_file else ()
    values = {} if as_file else {"schedulerConfig": yaml.safe_load(path.read_text())}
    manifests = render(*flags, lanes={"search": {"replicas": 1}}, **FLOWER, **values)
    given, stored = settings_in(manifests), one(manifests, "ConfigMap", "berth-scheduler-config")
    folder, _, key = given["scheduler_config"].rpartition("/")
    for name in ("berth", "berth-search", "berth-flower"):
        template = one(manifests, "Deployment", name)["spec"]["template"]
        mounts = {
            each["mountPath"]: each["name"] for each in template["spec"]["containers"][0]["volumeMounts"]
        }
        assert {"name": mounts[folder], "configMap": {"name": "berth-scheduler-config"}} in (
            template["spec"]["volumes"]
        )
        assert "berth/scheduler-config" in template["metadata"]["annotations"]
    (tmp_path / key).write_text(stored["data"][key])
    settings = Settings(**given | {"scheduler_config": tmp_path / key})
    assert settings.scheduler_config == Settings(scheduler_config=path).scheduler_config
    assert one(manifests, "Role")["rules"] == rbac_rules(permissions(settings), "kube-system")
    assert one(manifests, "Role")["rules"][1]["resourceNames"] == [
        "berth-batch",
        "berth-berth",
        "berth-services",
    ]


def test_settings_arrive_as_they_were_written():
    given = {"request_expiry": 86400000, "ignored_namespaces": ["a", "b"], "own_classes_only": True}
    settings = Settings(**settings_in(render(settings=given | {"vm_watermark": 0.75})))
    assert (settings.request_expiry, settings.vm_watermark) == (86400000, 0.75)
    assert (settings.ignored_namespaces, settings.own_classes_only) == (("a", "b"), True)


@pytest.mark.parametrize(
    ("values", "cure"),
    [
        ({"image": {}}, "no image is published"),
        ({"schedulerNames": ["berth", "default-scheduler"]}, "would have to place its own pods"),
        ({"schedulerConfig": {"kind": "KubeSchedulerConfiguration"}}, "would have to place its own pods"),
        ({"schedulerConfig": "scheduler.yaml"}, "must be a KubeSchedulerConfiguration"),
        ({"settings": {"scheduler_config": "/mine.yaml"}}, "is the chart's to set"),
        ({"settings": {"wrokers": 3}}, "settings.wrokers is not a setting"),
        ({"settings": {"shadow": True}}, "settings.shadow is the chart's to set"),
        ({"settings": {"provider": "sandbox"}}, "must be one of: cluster-api, none, placeholders"),
        ({"flower": {"enabled": True}}, "set flower.authSecret"),
        ({"redis": {"password": "a b"}}, "password"),
        (ROUTING | {"shadow": True}, "would send pods to a shadow"),
        ({"routing": {"enabled": True, "schedulerName": "gpu"}}, "a name that only Berth serves"),
        ({"extraEnv": [{"name": "BERTH_PROVIDER", "value": "x"}]}, "give it under settings"),
        ({"image": {"repository": "berth", "digest": "0.1.0"}}, "digest"),
        ({"replica": 3}, "replica"),
        ({"lanes": {"slow": {"replicas": 1}}}, "slow"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, cure):
    with pytest.raises(Unrenderable, match=cure):
        render(**values)


def test_the_values_that_reviewers_expect_reach_the_pods():
    digest, proxy = "sha256:" + "a" * 64, {"name": "HTTPS_PROXY", "value": "proxy:3128"}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    manifests = render(
        image={"repository": "berth", "tag": "1", "digest": digest},
        affinity=affinity,
        topologySpreadConstraints=[spread],
        tolerations=[{"operator": "Exists"}],
        extraEnv=[proxy],
        podSecurityContext={"runAsNonRoot": True},
        securityContext={"runAsUser": 5},
        serviceAccount={"annotations": {"role": "berth"}},
        podDisruptionBudget={"enabled": False},
        flowSchema={"enabled": False},
        priorityQuota={"enabled": False},
        lanes={"search": {"replicas": 1}},
        **FLOWER,
    )
    for name in ("berth", "berth-search", "berth-flower"):
        spec, selector = pod_spec(manifests, name), one(manifests, "Deployment", name)["spec"]["selector"]
        (container,) = spec["containers"]
        assert (container["image"], container["securityContext"]) == (f"berth@{digest}", {"runAsUser": 5})
        assert proxy in container["env"]
        assert (spec["affinity"], spec["securityContext"]) == (affinity, {"runAsNonRoot": True})
        assert spec["topologySpreadConstraints"] == [spread | {"labelSelector": selector}]
        assert spec["tolerations"] == [{"operator": "Exists"}]
    redis_pod = pod_spec(manifests, "berth-redis")
    assert [each.get("tolerationSeconds") for each in redis_pod["tolerations"]] == [2, 2, None]
    assert re.fullmatch(r"redis:\d+\.\d+\.\d+", redis_pod["containers"][0]["image"])
    assert one(manifests, "ServiceAccount")["metadata"]["annotations"] == {"role": "berth"}
    assert not {"PodDisruptionBudget", "FlowSchema", "ResourceQuota"} & {each["kind"] for each in manifests}


def test_the_first_releases_values_give_the_same_objects(tmp_path):
    """Given as a file, and in place of the defaults, as `helm upgrade --reuse-values` has them."""
    old = Path(__file__).with_name("first_release_values.yaml")
    expected = render(redis={"password": "x", "image": "redis:8"})
    chart = shutil.copytree(CHART, tmp_path / "berth")
    shutil.copy(old, chart / "values.yaml")
    reused = render(chart=chart, redis={"password": "x"})
    assert render("--values", old, redis={"password": "x"}) == expected
    for each in (*reused, *expected):
        each.get("spec", {}).get("template", {}).get("metadata", {}).pop("annotations", None)  # checksums
    assert reused == expected


@pytest.mark.parametrize(("served", "version"), [((), "v1"), (("v1alpha1", "v1beta1"), "v1beta1")])
def test_routing_uses_the_newest_version_that_is_served(served, version):
    flags = [f"--api-versions=admissionregistration.k8s.io/{each}/MutatingAdmissionPolicy" for each in served]
    policy = one(render(*flags, **ROUTING), "MutatingAdmissionPolicy", "berth.berth-pods")
    assert policy["apiVersion"] == f"admissionregistration.k8s.io/{version}"


def test_with_an_external_redis_none_is_bundled():
    manifests = render(redis={"urlSecret": "mine"})
    assert not [each for each in manifests if "redis" in each["metadata"]["name"]]
    assert pod_spec(manifests)["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]["name"] == "mine"


def test_a_lane_can_have_workers_of_its_own_which_vm_agents_do_not_call():
    manifests = render(*NEON, lanes={"search": {"replicas": 3, "workers": 2}})
    spec = one(manifests, "Deployment", "berth-search")["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], container["args"]) == (3, ["worker", "--lanes=search", "--workers=2"])
    assert container["env"] == pod_spec(manifests)["containers"][0]["env"]
    assert "name" not in spec["template"]["metadata"]["labels"]


def test_a_shadow_does_not_attract_vm_agents():
    def labels(**values):
        manifests = render(*NEON, **values)
        return one(manifests, "Deployment", "berth")["spec"]["template"]["metadata"]["labels"]

    assert labels()["name"] == "autoscale-scheduler"
    assert "name" not in labels(shadow=True)


def test_the_bundled_redis_starts_with_a_password_a_journal_and_no_eviction(tmp_path):
    secret = one(render(), "Secret")["stringData"]
    lines = secret["redis.conf"].replace("/data", str(tmp_path)).splitlines()
    server = RedisServer(lines)
    server.password = secret["password"]
    with server, redis.Redis(port=server.port, host="127.0.0.1", password=secret["password"]) as client:
        assert client.config_get("appendonly") == {"appendonly": "yes"}
        assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
    assert len(secret["password"]) == 32
    assert secret["url"] == f"redis://:{secret['password']}@berth-redis.berth.svc:6379/0"


def test_helm_installs_upgrades_and_removes_it_and_its_pods_pass_the_restricted_standard(cluster):
    cluster.create(namespace("berth", {"pod-security.kubernetes.io/enforce": "restricted"}))
    target = ("--namespace", "berth", "--kubeconfig", cluster.kubeconfig)

    def password():
        return b64decode(cluster.get("Secret", "berth-redis", "berth")["data"]["password"])

    with pytest.raises(Unrenderable, match="MutatingAdmissionPolicy, which this cluster does not serve"):
        helm("install", "berth", CHART, *target, **ROUTING)
    helm("install", "berth", CHART, *target, **FLOWER)
    first = password()
    helm("upgrade", "berth", CHART, *target, *NEON, **FLOWER)
    assert password() == first

    deployments = cluster.list("Deployment", "berth")
    assert len(deployments) == 3
    for each in deployments:
        template = each["spec"]["template"]
        metadata = template["metadata"] | {"name": each["metadata"]["name"], "namespace": "berth"}
        made = cluster.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        )
        assert made["metadata"]["labels"]["app.kubernetes.io/name"] == "berth"
        assert made["spec"]["schedulerName"] == "default-scheduler"
        assert made["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]

    assert cluster.find("ClusterRole", "berth:berth")
    helm("uninstall", "berth", *target)
    assert not cluster.list("Deployment", "berth")
    assert not cluster.find("ClusterRole", "berth:berth")
    assert not cluster.find("Role", "berth:berth", "kube-system")


def test_the_service_account_may_do_all_of_berths_work(cluster, replicas, tmp_path):
    manifests = render()
    kubeconfig = as_service_account(cluster, manifests, tmp_path)
    assert pod_spec(manifests)["containers"][0]["args"] == ["up", "--no-flower"]
    settings = {name: value for name, value in settings_in(manifests).items() if not name.endswith("port")}
    cluster.create(node("a", cpu=8))
    cluster.create(
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "high"},
            "value": 9,
        }
    )
    replica = replicas.start(kubeconfig=kubeconfig, workers=1, **settings).wait_ready()
    socket.create_connection(("::1", urlsplit(replica.url).port)).close()  # and it was ready on IPv4

    cluster.create_all([pod("low", 3, terminationGracePeriodSeconds=0), pod("huge", 100)])
    eventually(lambda: cluster.node_of("low") and cluster.events("low"))
    refused(cluster, "huge")
    cluster.create(pod("high", 6, priorityClassName="high"))
    eventually(lambda: cluster.find("Pod", "low") is None and cluster.node_of("high"))
    cluster.delete("Pod", "high")

    ask(cluster, "job", 2)
    answer(cluster, "job")
    runner = cluster.create(runner_pod(cluster.create(vm("db", max_cpu=4, max_slots=8, autoscaling=True))))
    eventually(lambda: cluster.node_of("db-runner"))
    agent = Agent(cluster, replica.url, runner)
    eventually(lambda: agent.ask(Size(2, 8)) == Size(2, 8))

    assert 'berth_writes_total{result="refused"} 0.0' in replica.get("/metrics")[1]
    assert replica.stop() == 0
    assert "forbidden" not in replica.output().lower()
    assert not cluster.get("Lease", "berth-berth", "kube-system")["spec"].get("holderIdentity")
