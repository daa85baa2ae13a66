import json
import socket
import subprocess
import sys

import pytest

from berth.errors import UserError
from berth_cli.sandbox.control_plane import kubernetes_programs
from berth_cli.sandbox.nodes import create_nodes, saved_nodes
from berth_cli.sandbox.objects import node, pod
from berth_cli.sandbox.process import Process
from tests.deploy.helm import MUTATING_POLICIES
from tests.support.processes import ROOT, descendants, running
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "berth_cli", "sandbox"]


@pytest.mark.cluster
def test_the_sandbox_serves_kubectl_until_stopped_and_leaves_nothing(tmp_path):
    kubeconfig = tmp_path / "a folder" / "config"
    kubeconfig.parent.mkdir()
    options = ["--nodes=2", "--host=localhost", f"--write-kubeconfig={kubeconfig}", *MUTATING_POLICIES]
    process = Process([*COMMAND, *options], tmp_path / "sandbox.log", cwd=ROOT)
    try:
        process.wait_until(lambda: "alias kubectl" in process.output())
        kubectl = [kubernetes_programs() / "kubectl", "--kubeconfig", kubeconfig, "--cache-dir", tmp_path]
        kinds = "nodes,provreq,neonvm,mutatingadmissionpolicies"
        listed = subprocess.check_output([*kubectl, "get", kinds, "-o", "name"], text=True)
        assert listed.split() == ["node/node-0", "node/node-1"]
        assert f"export KUBECONFIG='{kubeconfig}'" in process.output()
        assert "https://localhost:" in kubeconfig.read_text()
        assert kubeconfig.stat().st_mode & 0o777 == 0o600
        family = descendants(process.pid)
    finally:
        exit_code = process.stop()
    assert (exit_code, kubeconfig.exists()) == (0, False)
    eventually(lambda: not running(family))


@pytest.mark.cluster
def test_a_job_a_deployment_and_a_stateful_set_run_on_berth_as_on_a_cluster(tmp_path):
    env = tmp_path / "a b.env"
    options = ["--up", "--cluster=examples/nodes.yaml", f"--write-env={env}"]
    process = Process([*COMMAND, *options], tmp_path / "sandbox.log", cwd=ROOT)

    def shell(commands):
        script = f". '{env}'; export KUBECACHEDIR='{tmp_path}'\n{commands}"
        return subprocess.check_output(["sh", "-ec", script], cwd=ROOT, text=True)

    try:
        process.wait_until(lambda: "are ready" in process.output())
        assert env.stat().st_mode & 0o777 == 0o600
        shell("""
            kubectl apply -f examples/job.yaml -f examples/services.yaml
            kubectl wait --timeout=90s --for=jsonpath={.status.ready}=4 job/hello
            kubectl annotate pods --selector=job-name=hello sandbox.berth/run-seconds=0
            kubectl wait --timeout=90s --for=condition=Complete job/hello
            kubectl rollout status --timeout=90s deployment/web statefulset/db
        """)
        zones = shell("kubectl get pv -o jsonpath={..nodeSelectorTerms..values[0]}").split()
        assert sorted(zones) == ["zone-a", "zone-b"]
        shell("""
            kubectl delete -f examples/services.yaml --wait=false
            kubectl delete pvc --all --wait=false
        """)
        eventually(lambda: not shell("kubectl get pv,replicasets -o name"))
        family = descendants(process.pid)
    finally:
        exit_code = process.stop()
    assert (exit_code, env.exists()) == (0, False)
    eventually(lambda: not running(family))


def test_saved_nodes_are_copied_without_what_ties_them_to_their_cluster(cluster, tmp_path):
    saved = node("gpu", resources={"nvidia.com/gpu": 8}, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    owner = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": "a", "uid": "1"}
    saved["metadata"] |= {
        "uid": "2",
        "resourceVersion": "7",
        "ownerReferences": [owner],
        "finalizers": ["a/b"],
    }
    saved["status"] |= {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}], "conditions": []}
    (tmp_path / "saved.json").write_text(json.dumps({"kind": "List", "items": [saved, pod("p", node="gpu")]}))

    create_nodes(cluster, saved_nodes([str(tmp_path / "saved.json")]))

    copy = cluster.get("Node", "gpu")
    assert (copy["spec"], copy["status"]["allocatable"]) == (saved["spec"], saved["status"]["allocatable"])
    assert not {"ownerReferences", "finalizers", "addresses"} & {*copy["metadata"], *copy["status"]}
    assert cluster.condition("Node", "gpu", "Ready")["status"] == "True"
    with pytest.raises(UserError, match=r'refuses a node: Node "No Name" is invalid'):
        create_nodes(cluster, [node("No Name")])


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--kubernetes-version=latest", "'latest' is no Kubernetes version"),
        ("--feature-gates=Nonsense=true", "unrecognized feature gate: Nonsense"),
        ("--address=my laptop", "'my laptop' is no IP address"),
        ("--host=a,b", "'a,b' is no host name"),
        ("--port={port}", "port {port} (Address already in use)"),
        ("--write-kubeconfig={folder}/missing/config", "cannot write {folder}/missing/config"),
        ("--write-env={folder}/config", "{folder}/config exists and is no sandbox's; give --write-env"),
        ("--cluster=examples/job.yaml", "examples/job.yaml: no Node"),
        ("--write-kubeconfig={folder}/config", "{folder}/config exists and is no sandbox's"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(tmp_path, option, named):
    precious = "clusters: [{name: berth-sandbox}, {name: production}]"
    (tmp_path / "config").write_text(precious)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        values = {"folder": tmp_path, "port": taken.getsockname()[1]}
        done = subprocess.run(
            [*COMMAND, option.format(**values)], cwd=ROOT, capture_output=True, text=True, timeout=120
        )
    assert done.returncode == 2
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("Installing")]
    assert named.format(**values) in line
    assert (tmp_path / "config").read_text() == precious
