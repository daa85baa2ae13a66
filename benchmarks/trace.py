"""Alibaba's GPU trace of 2023 as manifests, and the order in which its pods come and go.

It is `cluster-trace-gpu-v2023`, published with Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
Its folder is `data/csv` of github.com/hkust-adsl/kubernetes-scheduler-simulator.
"""

import csv
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import GPU
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Manifest

WHOLE = 1000
NODE_LIST = "openb_node_list_gpu_node.csv"
_DRIVER = "gpu.nvidia.com"
_MODEL = "nvidia.com/gpu.product"
_DRA = "resource.k8s.io/v1"


class Task(NamedTuple):
    """One row of a list of pods."""

    cpu_milli: int
    memory_mib: int
    gpus: int
    gpu_milli: int
    """Of each of them."""
    models: tuple[str, ...]

    @property
    def demand(self) -> int:
        return self.gpus * self.gpu_milli

    @property
    def template(self) -> str:
        return f"gpus-{self.gpus}-{self.gpu_milli}"


class Burst(NamedTuple):
    ending: list[str]
    arriving: dict[str, Task]
    """By the pod's name."""


class Trace:
    """With `shared`, GPUs are DRA devices with consumable capacity. Otherwise each pod takes whole ones."""

    def __init__(self, folder: Path, pod_list: str, *, shared: bool) -> None:
        self.shared = shared
        self._nodes = _rows(folder / NODE_LIST)
        self.capacity = WHOLE * sum(int(row["gpu"]) for row in self._nodes)
        self.tasks = [
            Task(
                int(row["cpu_milli"]),
                int(row["memory_mib"]),
                int(row["num_gpu"]),
                int(row["gpu_milli"]) if shared else WHOLE,
                tuple(sorted(set(filter(None, (row.get("gpu_spec") or "").split("|"))))),
            )
            for row in _rows(folder / f"openb_pod_list_{pod_list}.csv")
        ]
        if not any(task.demand for task in self.tasks):
            raise ValueError(f"no pod of the list {pod_list} asks for a GPU")

    def bursts(self, seed: int, size: int, *, pods_end: bool) -> Iterator[Burst]:
        """Pods are drawn with replacement until they ask for all the GPUs.

        With `pods_end`, as many again then come, and random pods end, placed or not, to hold that demand.
        """
        dice, living = random.Random(seed), list[tuple[str, Task]]()
        number = asked = demand = 0
        wanted = self.capacity * (2 if pods_end else 1)
        while asked < wanted:
            arriving, ending = {}, []
            while len(arriving) < size and asked < wanted:
                arriving[f"pod-{number}"] = task = dice.choice(self.tasks)
                number, asked, demand = number + 1, asked + task.demand, demand + task.demand
            while pods_end and demand > self.capacity and living:
                name, task = living.pop(dice.randrange(len(living)))
                ending.append(name)
                demand -= task.demand
            living += arriving.items()
            yield Burst(ending, arriving)

    def nodes(self) -> list[Manifest]:
        return [
            objects.node(
                row["sn"],
                f"{row['cpu_milli']}m",
                f"{row['memory_mib']}Mi",
                resources={} if self.shared else {GPU: row["gpu"]},
                labels={_MODEL: row["model"]},
            )
            for row in self._nodes
        ]

    def devices(self) -> Iterator[Manifest]:
        """What a driver would publish, and a template for each way to ask for it."""
        if not self.shared:
            return
        yield _dra(
            "DeviceClass", _DRIVER, {"selectors": [{"cel": {"expression": f'device.driver == "{_DRIVER}"'}}]}
        )
        gpu = {"allowMultipleAllocations": True, "capacity": {"share": {"value": str(WHOLE)}}}
        for row in self._nodes:
            pool = {"name": row["sn"], "generation": 1, "resourceSliceCount": 1}
            devices = [{"name": f"gpu-{index}", **gpu} for index in range(int(row["gpu"]))]
            spec = {"driver": _DRIVER, "nodeName": row["sn"], "pool": pool, "devices": devices}
            yield _dra("ResourceSlice", row["sn"], spec)
        for name, task in {task.template: task for task in self.tasks if task.gpus}.items():
            yield _dra("ResourceClaimTemplate", name, {"spec": _claim_spec(task)}, namespace="default")

    def pod(self, name: str, task: Task, *, own_claim: bool = False) -> Manifest:
        """It names a template or, with `own_claim`, the claim of its own name."""
        spec: Manifest = {}
        if task.models:
            term = {"matchExpressions": [{"key": _MODEL, "operator": "In", "values": list(task.models)}]}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            spec["affinity"] = {"nodeAffinity": required}
        if task.gpus and self.shared:
            source = (
                {"resourceClaimName": name} if own_claim else {"resourceClaimTemplateName": task.template}
            )
            spec["resourceClaims"] = [{"name": "gpu", **source}]
        elif task.gpus:
            spec["resources"] = {GPU: task.gpus}
        return objects.pod(name, f"{task.cpu_milli}m", f"{task.memory_mib}Mi", **spec)

    def claim(self, name: str, task: Task) -> Manifest:
        return _dra("ResourceClaim", name, _claim_spec(task), namespace="default")


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _claim_spec(task: Task) -> Manifest:
    wanted = {"count": task.gpus, "capacity": {"requests": {"share": str(task.gpu_milli)}}}
    return {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": _DRIVER, **wanted}}]}}


def _dra(kind: str, name: str, spec: Manifest, **metadata: str) -> Manifest:
    return {"apiVersion": _DRA, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}
