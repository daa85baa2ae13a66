"""Runs docs/switching.md as written. It is slow, so only `pytest tests/switching/page.py` collects it."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from berth_cli.sandbox import programs
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.controller_manager import controller_manager
from berth_cli.sandbox.kube_scheduler import kube_scheduler
from berth_cli.sandbox.kubelet import Kubelet
from berth_cli.sandbox.nodes import create_nodes, saved_nodes
from berth_cli.sandbox.objects import pod
from berth_cli.sandbox.replica import Replica, clean_environment
from tests.deploy.helm import MUTATING_POLICIES, settings_in
from tests.support.cluster import Cluster
from tests.support.processes import ROOT
from tests.support.waiting import eventually
from tests.switching.lease import THEIRS

POOL = {"gpu-0", "gpu-1"}
_SECTIONS = re.split(r"(?m)^#+ (.*)\n", (ROOT / "docs/switching.md").read_text())[1:]
_COMMAND = re.compile(r"[^\n]*<<EOF\n.*?\nEOF\n|[^\n]+\n", re.DOTALL)
_IN_ITS_POD = "kubectl -n berth exec deploy/berth -- "


class Reader:
    """Someone who follows the page. Each section can be run once."""

    def __init__(self, cluster, directory, running):
        self.cluster, self._directory, self._running = cluster, directory, running
        sections = zip(_SECTIONS[::2], _SECTIONS[1::2], strict=True)
        blocks = {title: re.findall(r"(?s)```(\w+)\n(.*?)```", text) for title, text in sections}
        self.unread = {title: found for title, found in blocks.items() if found}
        self._variables = ""
        self._berth = self._scheduler = None
        tools = (programs.install("kubernetes-helm"), cluster.sandbox.bin, os.environ["PATH"])
        self._env = clean_environment() | {
            "KUBECONFIG": str(cluster.kubeconfig),
            "PATH": os.pathsep.join(map(str, tools)),
        }
        self._scheduler_account = self._account_of_kube_scheduler()

    def follow(self, title):
        """Gives what the section's commands printed."""
        printed = ""
        for language, text in self.unread.pop(title):
            if language == "yaml":
                self.restart_kube_scheduler(yaml.safe_load(text))
            else:
                printed += "".join(map(self.run, _COMMAND.findall(text)))
        return printed

    def run(self, command):
        if re.match(r"[A-Z]+=", command):
            self._variables += command
            return ""
        if command.startswith("kubectl -n berth logs"):
            return self._berth.output()
        env = self._berth.env if command.startswith(_IN_ITS_POD) else self._env
        script = f'berth() {{ "{sys.executable}" -m berth_cli "$@"; }}\n{self._variables}'
        script += command.removeprefix(_IN_ITS_POD)
        done = subprocess.run(["bash", "-c", script], env=env, cwd=ROOT, capture_output=True, text=True)
        print(f"$ {command}{done.stdout}{done.stderr}")
        assert done.returncode == 0
        if command.startswith("helm"):
            self._restart_berth()
        return done.stdout

    def restart_kube_scheduler(self, config):
        if self._scheduler:
            self._scheduler.stop()
        path = self._directory / "kube-scheduler.yaml"
        connection = {"clientConnection": {"kubeconfig": str(self._scheduler_account)}}
        path.write_text(yaml.safe_dump(config | connection))
        self._scheduler = self._running.enter_context(kube_scheduler(self.cluster.sandbox, config=path))

    def _account_of_kube_scheduler(self):
        """It has only the built-in roles."""
        config = yaml.safe_load(self.cluster.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = "system:kube-scheduler"
        own = self._directory / "kube-scheduler.kubeconfig"
        own.write_text(yaml.safe_dump(config))
        return own

    def _restart_berth(self):
        if self._berth:
            self._berth.stop()
        if not (deployment := self.cluster.find("Deployment", "berth", "berth")):
            return
        given = {k: v for k, v in settings_in([deployment]).items() if not k.endswith(("port", "address"))}
        sandbox, token = self.cluster.sandbox, self.cluster.token_for("berth", "berth")
        account = sandbox.write_kubeconfig(self._directory / "berth.kubeconfig", token=token)
        log = self._directory / f"berth-{deployment['metadata']['resourceVersion']}.log"
        self._berth = Replica(account, log, redis_url=sandbox.redis_url, workers=1, **given)
        self._running.callback(self._berth.kill)
        self._berth.wait_ready()

    def placer_of(self, name, namespace="default"):
        """Which program binds a new pod that names no scheduler, and whether in the pool."""
        self.cluster.create(pod(name, namespace=namespace, **THEIRS))
        (event,) = eventually(lambda: [e for e in self.cluster.events(name) if e["reason"] == "Scheduled"])
        is_theirs = event["metadata"]["managedFields"][0]["manager"] == "kube-scheduler"
        return "kube-scheduler" if is_theirs else "Berth", self.cluster.node_of(name, namespace) in POOL


@pytest.fixture
def reader(tmp_path):
    with ExitStack() as running:
        sandbox = running.enter_context(Sandbox(flags=MUTATING_POLICIES))
        cluster = Cluster(sandbox)
        running.callback(cluster.close)
        create_nodes(cluster, saved_nodes([str(ROOT / "examples/nodes.yaml")]))
        running.enter_context(controller_manager(sandbox))
        running.enter_context(Kubelet(cluster))
        yield Reader(cluster, tmp_path, running)


def test_from_shadow_mode_to_the_whole_cluster_and_back(reader):
    def schedulers_of_web():
        pods = reader.cluster.list("Pod", "training", labelSelector="app=web")
        return [each["spec"]["schedulerName"] for each in pods if each["spec"].get("nodeName")]

    reader.restart_kube_scheduler(
        {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    )
    reader.run("kubectl create namespace training\n")
    reader.run("kubectl -n training create deployment web --image=web\n")
    reader.follow("Switching to Berth, and back")

    reader.follow("1. Shadow mode")
    assert reader.placer_of("in-shadow")[0] == "kube-scheduler"

    assert "No other scheduler is seen to share a node" in reader.follow("2. One fenced pool")
    assert reader.cluster.node_of("first", "training") in POOL
    assert reader.placer_of("beside-the-pool", "training") == ("kube-scheduler", False)

    reader.follow("3. Namespaces")
    eventually(lambda: schedulers_of_web() == ["berth"])
    assert reader.placer_of("sent", "training") == ("Berth", True)
    assert reader.placer_of("not-sent") == ("kube-scheduler", False)

    assert "Berth stands back, since kube-scheduler" in reader.follow("4. The whole cluster")
    assert reader.placer_of("while-it-stands-back")[0] == "kube-scheduler"
    reader.follow("Handing over")
    assert reader.placer_of("taken-over")[0] == "Berth"

    reader.follow("Back from the whole cluster")
    assert reader.placer_of("given-back") == ("kube-scheduler", False)
    reader.follow("Back from namespaces")
    eventually(lambda: schedulers_of_web() == ["default-scheduler"])
    reader.follow("Back from the pool")
    assert not any(each["spec"].get("taints") for each in reader.cluster.list("Node"))
    reader.follow("Back from shadow mode")
    assert reader.placer_of("at-the-end", "training")[0] == "kube-scheduler"
    assert not reader.unread
