"""The kinds that Berth watches. Each kind here gets a watcher, a stream and a place in the snapshot."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from berth.model import devices, negotiation
from berth.model.base import Raw, Slim, SlimModel, qualified
from berth.model.budget import Budget
from berth.model.claims import AllocationInFlight, ClaimTemplate, ResourceClaim
from berth.model.gangs import pod_group
from berth.model.gangs.membership import Source
from berth.model.gangs.succeeded import EndedPod, SucceededPod
from berth.model.job import Job
from berth.model.migration import Migration
from berth.model.namespace import Namespace
from berth.model.node import Node
from berth.model.pod import UNREADABLE, Pod
from berth.model.requests import kueue, request, template
from berth.model.requests.quota import ResourceQuota
from berth.model.requests.unbound import UnboundPod
from berth.model.resource import Resource
from berth.model.server import ServerVersion
from berth.model.storage.claim import Claim
from berth.model.storage.csi import Attachment, CsiDriver, CsiNode, StorageCapacity
from berth.model.storage.storage_class import StorageClass
from berth.model.storage.volume import Volume
from berth.model.vm import API_VERSION, VirtualMachine
from berth.model.waiter import Waiter
from berth.model.workload import CoreWorkload, Workload

Model = TypeVar("Model", bound=Slim, covariant=True)


@dataclass(frozen=True, eq=False)
class Kind(Generic[Model]):
    resource: Resource
    model: type[Model]
    by_uid: bool = False
    """Keyed by UID, so that a successor of the same name is another object. Otherwise by name."""
    refers_to: tuple["Kind[Any]", ...] = ()
    """The kinds whose relist tokens its events carry."""
    field_selector: str = ""
    label_selector: str = ""
    alias: str = ""
    """Its name, where the plural is another kind's."""
    older_versions: tuple[str, ...] = ()
    """The API versions to read it in, by preference, where the cluster lacks that of `resource`."""
    optional: bool = False
    """Berth works without it, so a kind that Berth may not read counts as one that is not served."""
    only_for: tuple["Kind[Any]", ...] = ()
    """It is of use only to these kinds. Where the cluster serves none of them, it counts as not served."""

    @property
    def resources(self) -> tuple[Resource, ...]:
        return self.resource, *(self.resource._replace(api_version=each) for each in self.older_versions)

    @property
    def name(self) -> str:
        """Also the cure that any change to an object of this kind offers to parked work."""
        return self.alias or self.resource.plural

    def key(self, raw: Raw) -> str:
        metadata = raw["metadata"]
        if self.by_uid:
            return str(metadata["uid"])
        return qualified(metadata.get("namespace", ""), metadata["name"])


class Reading(NamedTuple):
    """One object, as it was read."""

    kind: Kind[Slim]
    key: str
    model: Slim


def read(kind: Kind[Model], raw: Raw) -> tuple[Model | None, str]:
    """The object's slim model and no problem, or else what could be salvaged and the problem."""
    try:
        return kind.model.cut(raw), ""
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except UNREADABLE as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    with suppress(*UNREADABLE):
        return kind.model.salvage(raw, problem), problem
    return None, problem


NODES = Kind(Resource("v1", "Node", "nodes", False), Node)
VMS = Kind(Resource(API_VERSION, "VirtualMachine", "virtualmachines", True), VirtualMachine)
MIGRATIONS = Kind(
    Resource(API_VERSION, "VirtualMachineMigration", "virtualmachinemigrations", True), Migration
)

NAMESPACES = Kind(Resource("v1", "Namespace", "namespaces", False), Namespace)
SERVICES = Kind(Resource("v1", "Service", "services", True), CoreWorkload)
REPLICATION_CONTROLLERS = Kind(
    Resource("v1", "ReplicationController", "replicationcontrollers", True), CoreWorkload
)
REPLICA_SETS = Kind(Resource("apps/v1", "ReplicaSet", "replicasets", True), Workload)
STATEFUL_SETS = Kind(Resource("apps/v1", "StatefulSet", "statefulsets", True), Workload)
JOBS = Kind(Resource("batch/v1", "Job", "jobs", True), Job, optional=True)
BUDGETS = Kind(Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", True), Budget)

_STORAGE = "storage.k8s.io/v1"
VOLUME_CLAIMS = Kind(Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True), Claim)
VOLUMES = Kind(Resource("v1", "PersistentVolume", "persistentvolumes", False), Volume)
STORAGE_CLASSES = Kind(Resource(_STORAGE, "StorageClass", "storageclasses", False), StorageClass)
CSI_DRIVERS = Kind(Resource(_STORAGE, "CSIDriver", "csidrivers", False), CsiDriver)
CSI_NODES = Kind(Resource(_STORAGE, "CSINode", "csinodes", False), CsiNode)
STORAGE_CAPACITIES = Kind(
    Resource(_STORAGE, "CSIStorageCapacity", "csistoragecapacities", True), StorageCapacity
)
VOLUME_ATTACHMENTS = Kind(Resource(_STORAGE, "VolumeAttachment", "volumeattachments", False), Attachment)

_DRA = devices.API_VERSION
CLAIMS = Kind(Resource(_DRA, "ResourceClaim", "resourceclaims", True), ResourceClaim)
CLAIM_TEMPLATES = Kind(Resource(_DRA, "ResourceClaimTemplate", "resourceclaimtemplates", True), ClaimTemplate)
SLICES = Kind(Resource(_DRA, "ResourceSlice", "resourceslices", False), devices.ResourceSlice)
DEVICE_CLASSES = Kind(Resource(_DRA, "DeviceClass", "deviceclasses", False), devices.DeviceClass)
TAINT_RULES = Kind(
    Resource(_DRA, "DeviceTaintRule", "devicetaintrules", False),
    devices.TaintRule,
    older_versions=("resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"),
    optional=True,
)

_NEGOTIATED = negotiation.API_VERSION
DRIVER_CLAIMS = Kind(
    Resource(_NEGOTIATED, "ResourceClaim", "resourceclaims", True),
    negotiation.DriverClaim,
    alias="resourceclaims.v1alpha2",
)
RESOURCE_CLASSES = Kind(
    Resource(_NEGOTIATED, "ResourceClass", "resourceclasses", False), negotiation.ResourceClass
)
CONTEXTS = Kind(
    Resource(_NEGOTIATED, "PodSchedulingContext", "podschedulingcontexts", True),
    negotiation.SchedulingContext,
)

POD_TEMPLATES = Kind(Resource("v1", "PodTemplate", "podtemplates", True), template.PodTemplate)
LIMIT_RANGES = Kind(Resource("v1", "LimitRange", "limitranges", True), template.LimitRange)
QUOTAS = Kind(Resource("v1", "ResourceQuota", "resourcequotas", True), ResourceQuota, optional=True)
RUNTIME_CLASSES = Kind(
    Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", False), template.RuntimeClass
)
PRIORITY_CLASSES = Kind(
    Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False), template.PriorityClass
)
KUEUE_WORKLOADS = Kind(
    Resource(f"{kueue.GROUP}/v1beta2", "Workload", "workloads", True),
    kueue.KueueWorkload,
    older_versions=(f"{kueue.GROUP}/v1beta1",),
    optional=True,
)
REQUESTS = Kind(
    Resource(request.API_VERSION, "ProvisioningRequest", "provisioningrequests", True),
    request.Request,
    by_uid=True,
    refers_to=(POD_TEMPLATES, RUNTIME_CLASSES, PRIORITY_CLASSES, KUEUE_WORKLOADS),
)
POD_GROUPS = Kind(
    Resource(pod_group.COSCHEDULING_VERSION, "PodGroup", "podgroups", True), pod_group.PodGroup, optional=True
)
VOLCANO_GROUPS = Kind(
    Resource(pod_group.VOLCANO_VERSION, "PodGroup", "podgroups", True),
    pod_group.PodGroup,
    alias="podgroups.volcano",
    optional=True,
)
GROUP_KINDS = {Source.COSCHEDULING: POD_GROUPS, Source.VOLCANO: VOLCANO_GROUPS}
# Listed before PODS, so that a map from resource to kind ends up with PODS.
SUCCEEDED_PODS = Kind(
    Resource("v1", "Pod", "pods", True),
    SucceededPod,
    by_uid=True,
    field_selector="status.phase=Succeeded",
    alias="pods.succeeded",
)
FAILED_PODS = Kind(
    SUCCEEDED_PODS.resource,
    EndedPod,
    by_uid=True,
    field_selector="status.phase=Failed",
    alias="pods.failed",
    only_for=(POD_GROUPS, VOLCANO_GROUPS),  # to list them, the API server goes through all pods
)
PODS = Kind(
    Resource("v1", "Pod", "pods", True),
    Pod,
    by_uid=True,
    refers_to=(VMS, POD_GROUPS, VOLCANO_GROUPS, REQUESTS),
    field_selector="status.phase!=Succeeded,status.phase!=Failed",
)

KINDS: dict[str, Kind[Slim]] = {
    kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)
}

JOB_KINDS = (JOBS, REPLICA_SETS, STATEFUL_SETS, REPLICATION_CONTROLLERS, KUEUE_WORKLOADS)
"""The controllers whose objects tell whether a pod will be replaced."""

# Not watched: the ledger's scripts write these, and snapshots follow them like the others.
ALLOCATIONS_IN_FLIGHT = Kind(CLAIMS.resource, AllocationInFlight, alias="allocations-in-flight")
UNSERVED = Kind(Resource("v1", "APIResource", "unserved", False), SlimModel)
"""Its keys name the watched kinds that the cluster does not serve."""
UNSETTLED_BOOKINGS = Kind(REQUESTS.resource, SlimModel, alias="unsettled-bookings")
"""Its keys are the UIDs of the requests whose booking is only partly made, changed or closed."""
OTHERS_REQUESTS = Kind(REQUESTS.resource, request.Request, alias="others-requests")
"""The names of the requests that Berth does not answer, so that their pods do not wait for them."""
UNBOUND_PODS = Kind(PODS.resource, UnboundPod, alias="unbound-pods")
"""By UID, of any scheduler."""
WAITERS = Kind(Resource("v1", "Waiter", "waiters", False), Waiter)
SERVER = Kind(Resource("v1", "Info", "server", False), ServerVersion)
"""Its one object is read along with the nodes."""

STORED_KINDS: dict[str, Kind[Slim]] = KINDS | {
    kind.name: kind
    for kind in (
        ALLOCATIONS_IN_FLIGHT,
        SERVER,
        UNBOUND_PODS,
        UNSERVED,
        UNSETTLED_BOOKINGS,
        OTHERS_REQUESTS,
        WAITERS,
    )
}
