"""The fields of the objects that users write, as the Kubernetes client's models know them.

A type is `str`, `int`, `bool`, `quantity`, `resources` (quantities by resource name), `object` (anything),
`List[T]`, `Dict[str, T]` or a model's name.
"""

from collections.abc import Mapping
from functools import cache

from kubernetes.client import models

# The client calls all of these strings, while the API server also takes bare numbers.
_RESOURCES = {
    "V1ResourceRequirements": "limits requests",
    "V1VolumeResourceRequirements": "limits requests",
    "V1PodSpec": "overhead",
    "V1PodStatus": "allocatedResources",
    "V1ContainerStatus": "allocatedResources",
    "V1NodeStatus": "allocatable capacity",
    "V1LimitRangeItem": "default defaultRequest max maxLimitRequestRatio min",
    "V1Overhead": "podFixed",
    "V1PersistentVolumeClaimStatus": "allocatedResources capacity",
    "V1PersistentVolumeSpec": "capacity",
}
_QUANTITIES = {
    "V1EmptyDirVolumeSource": "sizeLimit",
    "V1ResourceFieldSelector": "divisor",
    "V1CSIStorageCapacity": "capacity maximumVolumeSize",
    "V1CapacityRequestPolicy": "default validValues",
    "V1CapacityRequestPolicyRange": "max min step",
    "V1CapacityRequirements": "requests",
    "V1Counter": "value",
    "V1DeviceCapacity": "value",
    "V1DeviceRequestAllocationResult": "consumedCapacity",
}
_CLIENT_NAMES = {"V1ResourceClaim": "ResourceV1ResourceClaim"}

_ROOT = {"apiVersion": "str", "kind": "str", "metadata": "V1ObjectMeta", "status": "object"}
_TEMPLATE, _RESOURCE_NEEDS = "V1PodTemplateSpec", "V1ResourceRequirements"
_POD_SPEC_PATCH = {
    "affinity": "V1Affinity",
    "nodeSelector": "Dict[str, str]",
    "tolerations": "List[V1Toleration]",
    "volumes": "List[V1Volume]",
}
_OPERATORS: dict[str, Mapping[str, str]] = {
    "PodGroupSpec": {"minMember": "int", "minResources": "resources", "minTaskMember": "Dict[str, int]"},
    "JobSetSpec": {"replicatedJobs": "List[ReplicatedJob]"},
    "ReplicatedJob": {"name": "str", "replicas": "int", "template": "V1JobTemplateSpec"},
    "LeaderWorkerSetSpec": {"leaderWorkerTemplate": "LeaderWorkerTemplate", "replicas": "int"},
    "LeaderWorkerTemplate": {
        "leaderTemplate": _TEMPLATE,
        "size": "int",
        "volumeClaimTemplates": "List[V1PersistentVolumeClaim]",
        "workerTemplate": _TEMPLATE,
    },
    "PyTorchJobSpec": {"pytorchReplicaSpecs": "Dict[str, ReplicaSpec]", "runPolicy": "RunPolicy"},
    "MPIJobSpec": {"mpiReplicaSpecs": "Dict[str, ReplicaSpec]", "runPolicy": "RunPolicy"},
    "ReplicaSpec": {"replicas": "int", "template": _TEMPLATE},
    "RunPolicy": {"schedulingPolicy": "SchedulingPolicy"},
    "SchedulingPolicy": {"minAvailable": "int"},
    "TrainJobSpec": {
        "podSpecOverrides": "List[PodSpecOverride]",
        "podTemplateOverrides": "List[PodPatch]",
        "runtimePatches": "List[RuntimePatch]",
        "runtimeRef": "RuntimeRef",
        "trainer": "Trainer",
    },
    "RuntimeRef": {"kind": "str", "name": "str"},
    "Trainer": {"numNodes": "int", "resourcesPerNode": _RESOURCE_NEEDS},
    "RuntimePatch": {"trainingRuntimeSpec": "RuntimeSpecPatch"},
    "RuntimeSpecPatch": {"template": "JobSetPatch"},
    "JobSetPatch": {"spec": "JobSetSpecPatch"},
    "JobSetSpecPatch": {"replicatedJobs": "List[ReplicatedJobPatch]"},
    "ReplicatedJobPatch": {"name": "str", "template": "JobPatch"},
    "JobPatch": {"metadata": "V1ObjectMeta", "spec": "JobSpecPatch"},
    "JobSpecPatch": {"template": "PodPatch"},
    "PodPatch": {
        "metadata": "V1ObjectMeta",
        "spec": "PodSpecPatch",
        "targetJobs": "List[V1LocalObjectReference]",
    },
    "PodSpecPatch": _POD_SPEC_PATCH,
    "PodSpecOverride": _POD_SPEC_PATCH | {"targetJobs": "List[V1LocalObjectReference]"},
    "TrainingRuntimeSpec": {"mlPolicy": "MlPolicy", "podGroupPolicy": "object", "template": "JobSetTemplate"},
    "MlPolicy": {"mpi": "MpiPolicy", "numNodes": "int"},
    "MpiPolicy": {"runLauncherAsNode": "bool"},
    "JobSetTemplate": {"metadata": "V1ObjectMeta", "spec": "JobSetSpec"},
    "RayClusterSpec": {
        "autoscalerOptions": "AutoscalerOptions",
        "enableInTreeAutoscaling": "bool",
        "headGroupSpec": "HeadGroupSpec",
        "workerGroupSpecs": "List[WorkerGroupSpec]",
    },
    "AutoscalerOptions": {"resources": _RESOURCE_NEEDS},
    "HeadGroupSpec": {"template": _TEMPLATE},
    "WorkerGroupSpec": dict.fromkeys(("maxReplicas", "minReplicas", "numOfHosts", "replicas"), "int")
    | {"groupName": "str", "suspend": "bool", "template": _TEMPLATE},
    "RayJobSpec": {
        "clusterSelector": "Dict[str, str]",
        "rayClusterSpec": "RayClusterSpec",
        "submissionMode": "str",
        "submitterPodTemplate": _TEMPLATE,
    },
}
_OPERATOR_KINDS = (
    "JobSet LeaderWorkerSet MPIJob PodGroup PyTorchJob RayCluster RayJob TrainJob TrainingRuntime"
)
_CUSTOM: dict[str, Mapping[str, str]] = {
    **_OPERATORS,
    **{f"V1{kind}": _ROOT | {"spec": f"{kind}Spec"} for kind in _OPERATOR_KINDS.split()},
    "V1ClusterTrainingRuntime": _ROOT | {"spec": "TrainingRuntimeSpec"},
    "V1ProvisioningRequest": _ROOT | {"spec": "RequestSpec"},
    "RequestSpec": {
        "parameters": "Dict[str, str]",
        "podSets": "List[PodSet]",
        "provisioningClassName": "str",
    },
    "PodSet": {"count": "int", "podTemplateRef": "V1LocalObjectReference"},
    "V1VirtualMachine": _ROOT | {"spec": "MachineSpec"},
    "MachineSpec": {
        "affinity": "V1Affinity",
        "enableAcceleration": "bool",
        "guest": "Guest",
        "nodeSelector": "Dict[str, str]",
        "overcommit": "Overcommit",
        "podResources": "V1ResourceRequirements",
        "schedulerName": "str",
        "targetArchitecture": "str",
        "tolerations": "List[V1Toleration]",
    },
    "Guest": {"cpus": "Cpus", "memorySlotSize": "quantity", "memorySlots": "Slots"},
    "Cpus": dict.fromkeys(("min", "max", "use"), "quantity"),
    "Slots": dict.fromkeys(("min", "max", "use"), "int"),
    "Overcommit": dict.fromkeys(("cpu", "memory"), "quantity"),
}

PARTLY_KNOWN = frozenset({"MachineSpec", "Guest", *_OPERATORS})
"""Only their fields that bear on placement are listed."""


def is_described(api_version: str, kind: str) -> bool:
    model = f"V1{kind}"
    return api_version.rpartition("/")[2] == "v1" and hasattr(models, _CLIENT_NAMES.get(model, model))


@cache
def fields_of(model: str) -> Mapping[str, str]:
    """Each field's type, by its name in a manifest. A kind's model is `V1` and the kind."""
    if model in _CUSTOM:
        return _CUSTOM[model]
    known = getattr(models, _CLIENT_NAMES.get(model, model))
    fields = {known.attribute_map[name]: sort for name, sort in known.openapi_types.items()}
    for name in fields.keys() & _RESOURCES.get(model, "").split():
        fields[name] = "resources"
    for name in fields.keys() & _QUANTITIES.get(model, "").split():
        fields[name] = "quantity".join(fields[name].rsplit("str", 1))  # alone, or in a list or a mapping
    return {name: "str" if sort == "datetime" else sort for name, sort in fields.items()}
