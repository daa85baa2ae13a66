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
_CUSTOM: dict[str, Mapping[str, str]] = {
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

PARTLY_KNOWN = frozenset({"MachineSpec", "Guest"})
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
