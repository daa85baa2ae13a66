"""Cluster API as far as Berth sees it: its kinds, and a controller that a test plays by hand."""

import orjson

from berth.kube.providers.annotations import CAPACITY, LARGEST, SMALLEST
from berth.kube.providers.cluster_api import DELETE_MACHINE
from berth.kube.providers.resizing import JOURNAL
from berth_cli.sandbox.client import UnknownKind
from berth_cli.sandbox.objects import node
from tests.support.waiting import eventually

GROUP = "cluster.x-k8s.io"
SCALE = {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}}


def install(cluster, kinds, version="v1beta2", group=GROUP):
    for kind in kinds:
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "schema": schema}
        scalable = {"subresources": SCALE} if kind in ("MachineDeployment", "MachineSet") else {}
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        cluster.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{names['plural']}.{group}"},
                "spec": {
                    "group": group,
                    "scope": "Namespaced",
                    "names": names,
                    "versions": [served | scalable],
                },
            }
        )
    for kind in kinds:
        eventually(lambda kind=kind: _is_served(cluster, kind, f"{group}/{version}"))
    eventually(lambda: f'"{version}"' in cluster.send("GET", f"/apis/{group}")[1].decode())


def _is_served(cluster, kind, version):
    try:
        return cluster.send("GET", cluster.path(kind, api_version=version))[0] == 200
    except UnknownKind:
        return False


class Capi:
    def __init__(self, cluster, version="v1beta2"):
        self.cluster, self.version = cluster, f"{GROUP}/{version}"
        install(cluster, ("MachineDeployment", "MachineSet", "Machine"), version)

    def group(self, name, size=0, largest=10, *, smallest=0, kind="MachineDeployment", spec=None, **capacity):
        capacity = {"cpu": "4", "memory": "16Gi"} | capacity
        annotations = {CAPACITY + key: value for key, value in capacity.items() if value}
        annotations |= {SMALLEST: str(smallest), LARGEST: str(largest)}
        metadata = {"name": name, "annotations": annotations}
        return self.create(kind, metadata, spec={"replicas": size, **(spec or {})})

    def machine(self, group, name, *, registered=True, **shape):
        """A Machine and, if it has registered, its Node."""
        metadata = {"name": name, "labels": {f"{GROUP}/deployment-name": group}}
        self.create("Machine", metadata, status={"nodeRef": {"name": name}} if registered else {})
        if registered:
            self.cluster.create(node(name, **shape))

    def create(self, kind, metadata, **body):
        return self.cluster.create({"apiVersion": self.version, "kind": kind, "metadata": metadata, **body})

    def get(self, name, kind="MachineDeployment"):
        return self.cluster.call("GET", self.cluster.path(kind, name, api_version=self.version))

    def size(self, name, kind="MachineDeployment"):
        return self.get(name, kind)["spec"]["replicas"]

    def resizes(self, name):
        return self.get(name)["metadata"]["generation"] - 1

    def journal(self, name):
        return orjson.loads(self.get(name)["metadata"]["annotations"].get(JOURNAL, "{}"))

    def doomed(self):
        machines = self.cluster.call("GET", self.cluster.path("Machine", api_version=self.version))["items"]
        return {
            each["metadata"]["name"]
            for each in machines
            if DELETE_MACHINE in each["metadata"].get("annotations", {})
        }
