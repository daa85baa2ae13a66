"""Turns a manifest into the pods that it would bring, measured as a request's templates are."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from berth.errors import FieldPath, Mistake
from berth.model import vm
from berth.model.base import Raw, qualified
from berth.model.gangs.membership import cut_membership
from berth.model.kinds import POD_TEMPLATES, REPLICA_SETS, REQUESTS, read
from berth.model.pod import UNREADABLE
from berth.model.quantity import larger
from berth.model.requests import request
from berth.model.requests.admission import Absent
from berth.model.requests.booking import PodSet
from berth.model.requests.consumer import cut_ticket
from berth.model.requests.request import Request
from berth.model.requests.template import PodTemplate
from berth.model.shape import Shape
from berth.placement.bookings.pod_sets import pod_set_for
from berth.placement.snapshot import Snapshot
from berth.policy.plans import operators, templates
from berth.policy.plans.templates import Template, at, count_at
from berth.policy.plans.unseen import UnseenKinds

_CONTROLLERS: dict[str, tuple[str, Callable[[Raw], Iterable[Template]]]] = {
    "Pod": ("v1", templates.pod),
    "Deployment": ("apps/v1", templates.replicas),
    "ReplicaSet": ("apps/v1", templates.replicas),
    "ReplicationController": ("v1", templates.replicas),
    "StatefulSet": ("apps/v1", templates.replicas),
    "Job": ("batch/v1", templates.job),
    "CronJob": ("batch/v1", templates.job),
    "JobSet": ("jobset.x-k8s.io/v1alpha2", operators.job_set),
    "LeaderWorkerSet": ("leaderworkerset.x-k8s.io/v1", operators.leader_worker_set),
    "PyTorchJob": ("kubeflow.org/v1", operators.kubeflow_job),
    "MPIJob": ("kubeflow.org/v2beta1", operators.kubeflow_job),
    "RayCluster": ("ray.io/v1", operators.ray_cluster),
    "RayJob": ("ray.io/v1", operators.ray_job),
}
WORKLOAD_VERSIONS = {kind: version for kind, (version, _) in _CONTROLLERS.items()} | {
    "TrainJob": operators.TRAINER_VERSION,
    "VirtualMachine": vm.API_VERSION,
    "ProvisioningRequest": request.API_VERSION,
}
ONE_BY_ONE = "pods"
"""The kind of a workload whose pods are known to be placed singly, though they may name a gang."""
_LAST_IN_LINE = 2**32
_SPREAD_BY_DEFAULT = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


class Workload(NamedTuple):
    kind: str
    request: Request
    """Stands for it in the code that fits and explains bookings."""
    sets: tuple[PodSet, ...]
    own: frozenset[str] = frozenset()
    """The ids of its job's holds. No advice ends those."""
    running: int = 0
    """How many of its pods have room already, beside those of `sets`."""

    @property
    def is_request(self) -> bool:
        return self.kind == REQUESTS.resource.kind

    @property
    def gang(self) -> str:
        """The key of the gang that all its pods belong to, if there is one."""
        keys = {gang_key(each.shape) for each in self.sets}
        return keys.pop() if len(keys) == 1 and not self.is_request and self.kind != ONE_BY_ONE else ""

    @property
    def size(self) -> int:
        return sum(each.size for each in self.sets)


def gang_key(shape: Shape) -> str:
    return shape.gang.key if shape.gang else ""


def pods_like(shape: Shape, size: int) -> PodSet:
    """The scheduler keeps pods to a topology only if they are a gang."""
    return PodSet(shape, size, shape.gang.topology.required if shape.gang else "")


def is_workload(raw: Raw) -> bool:
    return bool(WORKLOAD_VERSIONS.get(raw["kind"]) == raw["apiVersion"])


def workload_of(
    snapshot: Snapshot,
    raw: Raw,
    unseen_kinds: UnseenKinds,
    number: int = 0,
    find_runtime: operators.FindRuntime = lambda *_: None,
) -> Workload:
    """`number` tells apart workloads of one `generateName`. Raises `Mistake`."""
    kind, metadata = raw["kind"], raw["metadata"]
    namespace, name = metadata["namespace"], metadata["name"]
    measurer = _Measurer(snapshot, namespace, unseen_kinds, f"{kind}.{name}.{number}")
    if kind == "ProvisioningRequest":
        named = measurer.request(raw)
    elif kind == "VirtualMachine":
        named = [(name, measurer.machine(raw))]
    else:
        made = operators.train_job(raw, find_runtime) if kind == "TrainJob" else _CONTROLLERS[kind][1](raw)
        named = [(each.name, measurer.pods(raw, each)) for each in made]
    stand_in = Request(
        uid=f"planned:{kind}:{namespace}:{name}:{number}".replace("/", ":"),
        namespace=namespace,
        name=name,
        created=_LAST_IN_LINE,
        pod_sets=tuple((template, each.size) for template, each in named),
    )
    return Workload(kind, stand_in, tuple(each for _, each in named))


class _Measurer(NamedTuple):
    snapshot: Snapshot
    namespace: str
    unseen_kinds: UnseenKinds
    owner: str
    """Stands for the labels that its controller will give it, such as a Job's UID."""

    def request(self, raw: Raw) -> list[tuple[str, PodSet]]:
        named = []
        for index in range(len(at(raw, ("spec", "podSets")))):
            path = ("spec", "podSets", index)
            name = at(raw, (*path, "podTemplateRef", "name"))
            template = self.snapshot.objects(POD_TEMPLATES).get(qualified(self.namespace, name))
            if template is None:
                cause = f'PodTemplate "{name}" is in neither the files nor namespace {self.namespace}'
                raise Mistake((*path, "podTemplateRef"), cause)
            named.append((name, self._measured(template, count_at(raw, path, "count"), path)))
        return named

    def pods(self, raw: Raw, template: Template) -> PodSet:
        shape = self._shape_of(raw, template)
        if raw["kind"] in _SPREAD_BY_DEFAULT:
            shape = self._spread_by_default(shape, raw, template)
        return pods_like(shape, template.size)

    def machine(self, raw: Raw) -> PodSet:
        machine = vm.VirtualMachine.salvage(raw, "")
        if machine.broken:
            raise Mistake(("spec",), machine.problem)
        spec, name = raw["spec"], raw["metadata"]["name"]
        copied = ("affinity", "nodeSelector", "schedulerName", "tolerations")
        runner = {field: spec[field] for field in copied if field in spec}
        runner["containers"] = [{"resources": spec.get("podResources")}]
        if architecture := spec.get("targetArchitecture"):
            runner["nodeSelector"] = {"kubernetes.io/arch": architecture} | runner.get("nodeSelector", {})
        shape = self._shape_of(raw, Template(name, raw["metadata"], runner, 1, ("spec",), name))
        # NeonVM's controller adds these. A cluster that offers none has no controller to ask for them.
        devices = ["neonvm/vhost-net", *(["neonvm/kvm"] if spec.get("enableAcceleration", True) else [])]
        own = shape.requests | {each: 1 for each in devices if self.snapshot.nodes.allocatable[each].any()}
        return pods_like(
            shape.changed(requests=larger(own, machine.charge), runner={"vm": machine.key, "requests": own}),
            1,
        )

    def _shape_of(self, raw: Raw, made: Template) -> Shape:
        metadata = made.metadata | {"namespace": self.namespace}
        if made.controller:
            owner = {"kind": raw["kind"], "name": made.controller, "uid": self.owner, "controller": True}
            metadata["ownerReferences"] = [owner]
        stored = {"metadata": metadata, "template": {"metadata": metadata, "spec": made.spec}}
        template = read(POD_TEMPLATES, stored)[0]
        assert template, "a template is always salvaged"
        pod_set, ticket = self._measured(template, made.size, made.path), cut_ticket(metadata)
        gang = self.unseen_kinds.known_gang(self.snapshot, cut_membership(metadata))
        if pod_set.topology and not (gang or ticket):
            self.unseen_kinds.notes.add(
                f"{raw['kind']} {raw['metadata']['name']} is no gang and consumes no request, "
                f"so Berth will not keep it in one {pod_set.topology}"
            )
        return pod_set.shape.changed(ticket=ticket, gang=gang)

    def _measured(self, template: PodTemplate, count: int, path: FieldPath) -> PodSet:
        try:
            template = self.unseen_kinds.leave_out(self.snapshot, template)
            return pod_set_for(self.snapshot, template, count, self.owner)
        except Absent as error:
            raise Mistake(path, f"{error}, in the files or in the cluster") from None
        except UNREADABLE as error:
            raise Mistake(
                path, f"{error} is missing" if isinstance(error, KeyError) else str(error)
            ) from None

    def _spread_by_default(self, shape: Shape, raw: Raw, template: Template) -> Shape:
        name = f"planned:{raw['kind']}:{raw['metadata']['name']}"
        if raw["kind"] == "ReplicationController":
            selector = raw["spec"].get("selector") or template.metadata.get("labels")
            raw = raw | {"spec": {"selector": {"matchLabels": selector or {}}}}
        self.snapshot.put_object(REPLICA_SETS, qualified(self.namespace, name), read(REPLICA_SETS, raw)[0])
        return shape.changed(controller=("ReplicaSet", name))
