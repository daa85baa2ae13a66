"""Manifests with workable defaults, for the demo, the tests and the benchmarks.

Further keyword arguments go into the object's `spec` under their Kubernetes names, such as
`nodeSelector={...}` or `taints=[...]`.
"""

from collections.abc import Mapping
from typing import Any

import orjson

from berth_cli.sandbox.client import Manifest

Amount = str | int | float
Strings = Mapping[str, str] | None

CHECK_CAPACITY = "check-capacity.autoscaling.x-k8s.io"
ATOMIC_SCALE_UP = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
_IMAGE = "pause"  # never pulled: the sandbox runs no containers
_NEON = "vm.neon.tech/v1"


def node(
    name: str,
    cpu: Amount = 4,
    memory: Amount = "16Gi",
    *,
    pods: int = 110,
    resources: Mapping[str, Amount] | None = None,
    zone: str | None = None,
    labels: Strings = None,
    annotations: Strings = None,
    **spec: Any,
) -> Manifest:
    room = _amounts({"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})})
    labels = {HOST: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    status = {"capacity": room, "allocatable": dict(room), "conditions": [ready]}
    return _object("v1", "Node", name, None, labels, annotations, spec=spec, status=status)


def pod(
    name: str,
    cpu: Amount | None = "100m",
    memory: Amount | None = None,
    *,
    resources: Mapping[str, Amount] | None = None,
    node: str | None = None,
    scheduler: str = "berth",
    consumes: str | None = None,
    request_class: str = CHECK_CAPACITY,
    namespace: str = "default",
    labels: Strings = None,
    annotations: Strings = None,
    **spec: Any,
) -> Manifest:
    """A pod of one container. With `node` it is born bound; `consumes` names a ProvisioningRequest."""
    extended = _amounts(resources or {})  # the API server wants a limit for each of these
    asked = {"requests": _amounts({"cpu": cpu, "memory": memory}) | extended, "limits": extended}
    container = {"name": "main", "image": _IMAGE, "resources": asked}
    spec = {"schedulerName": scheduler, "containers": [container], **spec}
    if node:
        spec["nodeName"] = node
    if consumes:
        annotations = {
            "autoscaling.x-k8s.io/consume-provisioning-request": consumes,
            "autoscaling.x-k8s.io/provisioning-class-name": request_class,
            **(annotations or {}),
        }
    return _object("v1", "Pod", name, namespace, labels, annotations, spec=spec)


def pod_template(name: str, *sizes: Amount | None, namespace: str = "default", **options: Any) -> Manifest:
    """A PodTemplate of the pod that `pod` builds from the same arguments."""
    model = pod(name, *sizes, **options)
    metadata = {key: model["metadata"][key] for key in ("labels", "annotations")}
    return _object(
        "v1", "PodTemplate", name, namespace, template={"metadata": metadata, "spec": model["spec"]}
    )


def job(name: str, model: Manifest, count: int = 1, *, labels: Strings = None, **spec: Any) -> Manifest:
    """A Job that runs `count` pods like `model` at once, in its namespace."""
    metadata = {key: model["metadata"][key] for key in ("labels", "annotations")}
    template = {"metadata": metadata, "spec": {"restartPolicy": "Never", **model["spec"]}}
    spec = {"parallelism": count, "completions": count, "template": template, **spec}
    return _object("batch/v1", "Job", name, model["metadata"]["namespace"], labels, spec=spec)


def request(
    name: str,
    pod_sets: Mapping[str, int],
    *,
    request_class: str = CHECK_CAPACITY,
    namespace: str = "default",
    labels: Strings = None,
    annotations: Strings = None,
    **spec: Any,
) -> Manifest:
    """A ProvisioningRequest. `pod_sets` gives the number of pods for each template's name."""
    sets = [{"podTemplateRef": {"name": template}, "count": count} for template, count in pod_sets.items()]
    spec = {"provisioningClassName": request_class, "podSets": sets, **spec}
    version = "autoscaling.x-k8s.io/v1"
    return _object(version, "ProvisioningRequest", name, namespace, labels, annotations, spec=spec)


def vm(
    name: str,
    cpu: str | int = 1,
    slots: int = 1,
    *,
    max_cpu: str | int | None = None,
    max_slots: int | None = None,
    slot_size: str = "1Gi",
    autoscaling: bool = False,
    scheduler: str = "berth",
    namespace: str = "default",
    labels: Strings = None,
    annotations: Strings = None,
    **spec: Any,
) -> Manifest:
    """A VirtualMachine that uses `cpu` and `slots` memory slots, which are also its minimum."""
    guest = {
        "cpus": {"min": cpu, "max": max_cpu or cpu, "use": cpu},
        "memorySlots": {"min": slots, "max": max_slots or slots, "use": slots},
        "memorySlotSize": slot_size,
        "rootDisk": {"image": _IMAGE},
    }
    if autoscaling:
        labels = {"autoscaling.neon.tech/enabled": "true", **(labels or {})}
    spec = {"schedulerName": scheduler, "guest": guest, **spec}
    return _object(_NEON, "VirtualMachine", name, namespace, labels, annotations, spec=spec)


def runner_pod(machine: Manifest, name: str | None = None, **options: Any) -> Manifest:
    """The pod that NeonVM's controller makes for a VM. Pass the VM as created, so that the UIDs match."""
    metadata, spec = machine["metadata"], machine["spec"]
    guest = {key: spec["guest"][key] for key in ("cpus", "memorySlots", "memorySlotSize")}
    annotations = {**metadata.get("annotations", {}), "vm.neon.tech/resources": orjson.dumps(guest).decode()}
    if "overcommit" in spec:
        annotations["vm.neon.tech/overcommit"] = orjson.dumps(spec["overcommit"]).decode()
    labels = {**metadata.get("labels", {}), "vm.neon.tech/name": metadata["name"]}
    passed_on = {key: spec[key] for key in ("nodeSelector", "affinity", "tolerations") if key in spec}
    runner = pod(
        name or f"{metadata['name']}-runner",
        namespace=metadata["namespace"],
        labels=labels | options.pop("labels", {}),
        annotations=annotations | options.pop("annotations", {}),
        **{"cpu": None, "scheduler": spec["schedulerName"], **passed_on, **options},
    )
    owner = {"apiVersion": _NEON, "kind": "VirtualMachine", "name": metadata["name"], "controller": True}
    runner["metadata"]["ownerReferences"] = [owner | {"uid": metadata.get("uid", f"uid-{metadata['name']}")}]
    return runner


def namespace(name: str, labels: Strings = None) -> Manifest:
    return _object("v1", "Namespace", name, None, labels)


def _amounts(amounts: Mapping[str, Amount | None]) -> dict[str, str]:
    return {resource: str(amount) for resource, amount in amounts.items() if amount is not None}


def _object(
    version: str,
    kind: str,
    name: str,
    namespace: str | None,
    labels: Strings = None,
    annotations: Strings = None,
    **body: Manifest,
) -> Manifest:
    metadata = {"name": name, "labels": dict(labels or {}), "annotations": dict(annotations or {})}
    if namespace:
        metadata["namespace"] = namespace
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}
