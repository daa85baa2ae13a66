"""Asks the real kube-scheduler about one pod at a time, so that no two attempts affect each other.

The pod's condition gives the verdict and the message. The scheduler's log gives what the API does not show:
every feasible node with its score, and the victims.
"""

import re
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import count

import orjson
import yaml

from berth_cli.sandbox import objects
from berth_cli.sandbox.kube_scheduler import QPS, kube_scheduler
from tests.differential.clusters import manifest
from tests.support.waiting import eventually

_MARKER = "marker"
_RBAC = "rbac.authorization.k8s.io"
# It may not write to volumes or claims, so it gives up at once where it would wait for their controller.
_RIGHTS = [
    {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
    {"apiGroups": [""], "resources": ["pods", "pods/status", "pods/binding"], "verbs": ["*"]},
]
_SCORE = re.compile(r'"Calculated node\'s final score for pod".* pod="\w+/(\S+)" node="(\S+)" score=(\d+)')
_VICTIM = re.compile(r'"Pod is a potential preemption victim on node".* pod="\w+/(\S+)" node="(\S+)"')


@dataclass
class Answer:
    fits: bool
    node: str = ""
    """Where the pod was bound or is nominated. A pod that fits has none if its volumes had to be bound."""
    scores: dict[str, int] = field(default_factory=dict)
    """Empty unless several nodes fit."""
    message: str = ""
    victims: frozenset[str] = frozenset()
    log: str = field(default="", compare=False, repr=False)


class Upstream:
    def __init__(self, cluster, log, watch):
        self._cluster, self._log, self._watch = cluster, log, watch
        self._turns = count()

    def ask(self, pod):
        """Creates the pod. Returns it as stored, and the answer."""
        stored = self._cluster.create(pod)
        name = pod["metadata"]["name"]
        decided, condition = self._decision(stored["metadata"]["uid"])
        logged = self._log.read()
        if condition["status"] == "True" or 'running PreBind plugin "VolumeBinding"' in condition["message"]:
            scores = {node: int(score) for about, node, score in _SCORE.findall(logged) if about == name}
            return stored, Answer(True, decided["spec"].get("nodeName", ""), scores, log=logged)
        node = decided["status"].get("nominatedNodeName", "")
        victims = frozenset(victim for victim, on in _VICTIM.findall(logged) if on == node)
        return stored, Answer(False, node, message=condition["message"], victims=victims, log=logged)

    def catch_up(self):
        """Waits until kube-scheduler has handled every change to bound pods, which it does in order."""
        self._cluster.patch("Pod", _MARKER, {"metadata": {"annotations": {"turn": str(next(self._turns))}}})
        logged = ""
        while f'"Update event for scheduled pod" pod="default/{_MARKER}"' not in logged:
            logged += eventually(self._log.read)

    def _decision(self, uid):
        for line in self._watch:
            pod = orjson.loads(line)["object"]
            if pod["metadata"].get("uid") == uid:
                for condition in pod["status"].get("conditions", ()):
                    if condition["type"] == "PodScheduled":
                        return pod, condition
        raise AssertionError("the watch ended before kube-scheduler decided")


def runnable(config, directory):
    """A copy of the file, with what kube-scheduler needs to run in `upstream`."""
    connection = {"kubeconfig": str(directory / "judge"), "qps": QPS, "burst": QPS}
    added = {"clientConnection": connection, "leaderElection": {"leaderElect": False}}
    (directory / config.name).write_text(config.read_text() + yaml.safe_dump(added))
    return directory / config.name


@contextmanager
def upstream(cluster, directory, more_rights=(), config=None, flags=()):
    """Starts a kube-scheduler, which therefore knows everything created so far."""
    account = {"kind": "ServiceAccount", "name": "judge", "namespace": "default"}
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "judge"}
    cluster.create(manifest(f"{_RBAC}/v1", "ClusterRole", "judge", rules=[*_RIGHTS, *more_rights]))
    cluster.create(manifest(f"{_RBAC}/v1", "ClusterRoleBinding", "judge", roleRef=role, subjects=[account]))
    cluster.create(manifest("v1", "ServiceAccount", "judge"))
    cluster.create(objects.pod(_MARKER, node="nowhere"))
    kubeconfig = cluster.sandbox.write_kubeconfig(directory / "judge", token=cluster.token_for("judge"))
    flags = ["--vmodule=schedule_one=10,default_preemption=5,eventhandlers=4", *flags]
    with (
        kube_scheduler(cluster.sandbox, kubeconfig=kubeconfig, flags=flags, config=config) as process,
        process.log.open() as log,
        closing(cluster.connect()) as connection,
    ):
        connection.request("GET", "/api/v1/pods?watch=true&resourceVersion=0", headers=cluster.headers)
        yield Upstream(cluster, log, connection.getresponse())
