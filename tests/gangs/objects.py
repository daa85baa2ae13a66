"""Gangs' pods and PodGroups, and the CRDs of those."""

from berth_cli.sandbox.objects import node, pod
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
RACK = "example.com/rack"
REQUIRED = {"kueue.x-k8s.io/podset-required-topology": RACK}
PREFERRED = {"kueue.x-k8s.io/podset-preferred-topology": RACK}
COSCHEDULING = "scheduling.x-k8s.io/v1alpha1"
VOLCANO = "scheduling.volcano.sh/v1beta1"


def gpu_node(name, gpus=4, rack=None, **options):
    return node(name, 64, resources={GPU: gpus}, labels={RACK: rack} if rack else {}, **options)


def gpu_pod(name, gpus=1, **options):
    return pod(name, resources={GPU: gpus}, **options)


def member(name, gang, size, gpus=1, annotations=None, **options):
    own = {"berth/gang": gang, "berth/gang-size": str(size)}
    return gpu_pod(name, gpus, annotations=own | (annotations or {}), **options)


def gang(name, size, gpus=1, *, pods=None, **options):
    """`pods` are the numbers of the members to make, by default `size` of them."""
    return [member(f"{name}-{number}", name, size, gpus, **options) for number in pods or range(size)]


def owned(manifest, name, uid=None, kind="Job", api_version="batch/v1"):
    owner = {
        "apiVersion": api_version,
        "kind": kind,
        "name": name,
        "uid": uid or f"uid-of-{name}",
        "controller": True,
    }
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def pod_group(version, name, minimum, **spec):
    metadata = {"name": name, "namespace": "default"}
    return {
        "apiVersion": version,
        "kind": "PodGroup",
        "metadata": metadata,
        "spec": {"minMember": minimum, **spec},
    }


def grouped(version, name, group, gpus=1, role=None):
    if version == COSCHEDULING:
        return gpu_pod(name, gpus, labels={"scheduling.x-k8s.io/pod-group": group})
    annotations = {"scheduling.k8s.io/group-name": group} | ({"volcano.sh/task-spec": role} if role else {})
    return gpu_pod(name, gpus, annotations=annotations)


def install_pod_groups(cluster, version, *, has_subresource=True):
    group, _, name = version.partition("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": name, "served": True, "storage": True, "schema": schema}
    served["subresources"] = {"status": {}} if has_subresource else {}
    metadata = {"name": f"podgroups.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    names = {"kind": "PodGroup", "plural": "podgroups"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [served]}
    cluster.create(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": metadata,
            "spec": spec,
        }
    )
    eventually(lambda: cluster.send("GET", f"/apis/{version}/podgroups")[0] == 200)
