"""Tells what each document is, and checks those that a plan reads."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from berth.errors import Mistake
from berth.kube.schema import is_described
from berth.manifests.documents import Document, documents_in
from berth.manifests.files import read_files
from berth.model.base import Raw, Slim
from berth.model.kinds import GROUP_KINDS, KINDS, PODS, Kind, Reading, read
from berth.model.pod import has_ended
from berth.policy.plans.operators import RUNTIME_KINDS, TRAINER_VERSION
from berth.policy.plans.workloads import WORKLOAD_VERSIONS
from berth_cli.manifests.checking import checked, nearest

MOST_CLUSTER_MIB = 1024

_WATCHED = {(each.api_version, each.kind): kind for kind in KINDS.values() for each in kind.resources}
_VERSIONS = WORKLOAD_VERSIONS | {
    **dict.fromkeys(RUNTIME_KINDS, TRAINER_VERSION),
    "LimitRange": "v1",
    "Node": "v1",
    "PersistentVolumeClaim": "v1",
    "PodTemplate": "v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
}
"""The kinds that are checked field by field."""
_CLUSTER_WIDE = {
    RUNTIME_KINDS[0],
    *(kind.resource.kind for kind in KINDS.values() if not kind.resource.namespaced),
}
_ALIKE_IN_ALL_VERSIONS = ("MPIJob", "ProvisioningRequest", "RayCluster", "RayJob")
_BRINGING_PODS = {
    "argoproj.io": ("CronWorkflow", "Rollout", "Workflow"),
    "flink.apache.org": ("FlinkDeployment",),
    "kubevirt.io": ("VirtualMachine", "VirtualMachineInstance"),
    "serving.kserve.io": ("InferenceService",),
    "sparkoperator.k8s.io": ("ScheduledSparkApplication", "SparkApplication"),
    "tekton.dev": ("PipelineRun", "TaskRun"),
}
"""Well-known kinds that make pods and need hold no template."""


class Reader:
    def __init__(self, namespace: str, most_mib: int, *, recursive: bool = False) -> None:
        self._recursive = recursive
        self._namespace = namespace
        self._most_mib = most_mib
        self.skipped = Counter[str]()
        """How many objects of each kind were of no use."""
        self.unplannable: list[Document] = []
        """The objects that hold pods, of kinds whose pods Berth cannot count."""

    def read(self, paths: Iterable[str]) -> Iterator[Document]:
        """The workloads and the objects of watched kinds, each with a name and a namespace."""
        for file in read_files(paths, self._most_mib, recursive=self._recursive):
            for document in documents_in(file):
                with document.blamed():
                    raw = self._complete(document.raw)
                if not (raw and raw["kind"] in _VERSIONS) and _holds_pods(document.raw):
                    self.unplannable.append(document)
                if raw:
                    yield document._replace(raw=raw)

    def _complete(self, raw: Raw) -> Raw | None:
        kind = _text(raw, "kind")
        raw = raw | {"apiVersion": _version(kind, _text(raw, "apiVersion"))}
        if raw["apiVersion"] == _VERSIONS.get(kind) or watched_kind(raw) in GROUP_KINDS.values():
            given = raw.get("metadata")
            raw = checked(raw, stored=isinstance(given, dict) and bool(given.get("uid")))
        elif not watched_kind(raw):
            self.skipped[kind] += 1
            return None
        metadata = raw.get("metadata")
        if not isinstance(metadata, dict) or not (
            name := metadata.get("name") or metadata.get("generateName")
        ):
            raise Mistake(("metadata",), "name is missing")
        namespace = "" if kind in _CLUSTER_WIDE else str(metadata.get("namespace") or self._namespace)
        return raw | {"metadata": metadata | {"name": str(name), "namespace": namespace}}


def watched_kind(raw: Raw) -> Kind[Slim] | None:
    return _WATCHED.get((raw["apiVersion"], raw["kind"]))


def reading_of(document: Document) -> Reading | None:
    """The object as Berth would see it in a cluster, or None if Berth would not."""
    raw = document.raw
    kind = watched_kind(raw)
    if kind is None or (kind is PODS and has_ended(raw)):
        return None
    metadata = raw["metadata"]
    if kind.by_uid and not metadata.get("uid"):
        raw = raw | {"metadata": metadata | {"uid": f"{metadata['namespace']}:{metadata['name']}"}}
    model, problem = read(kind, raw)
    if model is None or (problem and not metadata.get("uid")):
        with document.blamed():
            if is_described(raw["apiVersion"], raw["kind"]):
                checked(raw, stored=True)  # which names the field and its line, if it finds the fault
            raise Mistake((), problem)
    return Reading(kind, kind.key(raw), model)


def _holds_pods(raw: Raw) -> bool:
    """A DaemonSet's pods come with their nodes, and a CRD only describes pods."""
    if raw["kind"] in _BRINGING_PODS.get(raw["apiVersion"].rpartition("/")[0], ()):
        return True
    return raw["kind"] not in ("CustomResourceDefinition", "DaemonSet") and _has_containers(raw)


def _has_containers(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_has_containers, value))
    several, one = value.get("containers"), value.get("container")
    if isinstance(several, list) and any(isinstance(each, dict) for each in several):
        return True
    return (isinstance(one, dict) and "image" in one) or any(map(_has_containers, value.values()))


def _text(raw: Raw, field: str) -> str:
    value = raw.get(field)
    if value and isinstance(value, str):
        return value
    if field not in raw and (written := nearest(field, tuple(raw))):
        raise Mistake((written,), f'unknown field; did you mean "{field}"?')
    raise Mistake((), f"{field} is missing, so this is not a Kubernetes object")


def _version(kind: str, version: str) -> str:
    """The version to read it as. A kind of another group, such as Volcano's Job, is another kind."""
    group = version.rpartition("/")[0]
    meant = kind if kind in _VERSIONS else nearest(kind, tuple(_VERSIONS), 0.85)
    if not meant or (version, kind) in _WATCHED.keys() - {(_VERSIONS[meant], meant)}:
        return version
    right = _VERSIONS[meant]
    is_same_group = group == right.rpartition("/")[0]
    if "." in group and not is_same_group:
        return version
    if meant != kind:
        raise Mistake(("kind",), f'unknown kind; did you mean "{meant}"?')
    if version != right and not (is_same_group and kind in _ALIKE_IN_ALL_VERSIONS):
        raise Mistake(("apiVersion",), f'"{version}" has no {kind}; write {right}')
    return right
