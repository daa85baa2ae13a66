"""Turns a manifest into the pods that it would bring, measured as a request's templates are."""

from typing import Any, NamedTuple

from berth.errors import FieldPath, Mistake
from berth.model import vm
from berth.model.base import Raw, qualified
from berth.model.kinds import POD_TEMPLATES, REPLICA_SETS, read
from berth.model.pod import UNREADABLE
from berth.model.quantity import larger
from berth.model.requests import request
from berth.model.requests.admission import Absent
from berth.model.requests.booking import PodSet
from berth.model.requests.consumer import cut_ticket
from berth.model.requests.record import MOST_PODS
from berth.model.requests.request import Request
from berth.model.requests.template import PodTemplate
from berth.placement.bookings.pod_sets import pod_set_for
from berth.placement.snapshot import Snapshot
from berth.policy.plans.unseen import UnseenKinds

WORKLOAD_VERSIONS = {
    "Pod": "v1",
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
    "VirtualMachine": vm.API_VERSION,
    "ProvisioningRequest": request.API_VERSION,
}


class Workload(NamedTuple):
    kind: str
    request: Request
    """Stands for it in the code that fits and explains bookings."""
    sets: tuple[PodSet, ...]

    @property
    def is_whole(self) -> bool:
        """Whether it takes room for all its pods or for none."""
        return self.kind == "ProvisioningRequest" or any(each.topology for each in self.sets)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.sets)


def is_workload(raw: Raw) -> bool:
    return bool(WORKLOAD_VERSIONS.get(raw["kind"]) == raw["apiVersion"])


def workload_of(snapshot: Snapshot, raw: Raw, unseen_kinds: UnseenKinds, number: int = 0) -> Workload:
    """`number` tells apart workloads of one `generateName`. Raises `Mistake`."""
    kind, metadata = raw["kind"], raw["metadata"]
    namespace, name = metadata["namespace"], metadata["name"]
    measurer = _Measurer(snapshot, namespace, unseen_kinds, f"{kind}.{name}.{number}")
    if kind == "ProvisioningRequest":
        named = measurer.request(raw)
    else:
        named = [(name, measurer.machine(raw) if kind == "VirtualMachine" else measurer.pods(raw))]
    stand_in = Request(
        uid=f"planned:{kind}:{namespace}:{name}:{number}".replace("/", ":"),
        namespace=namespace,
        name=name,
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
        for index, each in enumerate(_at(raw, ("spec", "podSets"))):
            path = ("spec", "podSets", index)
            name = _at(raw, (*path, "podTemplateRef", "name"))
            template = self.snapshot.objects(POD_TEMPLATES).get(qualified(self.namespace, name))
            if template is None:
                cause = f'PodTemplate "{name}" is in neither the files nor namespace {self.namespace}'
                raise Mistake((*path, "podTemplateRef"), cause)
            named.append((name, self._measured(template, _count(each, "count", path), path)))
        return named

    def pods(self, raw: Raw) -> PodSet:
        kind, name = raw["kind"], raw["metadata"]["name"]
        if kind == "Pod":
            return self._from_template(raw["metadata"], _at(raw, ("spec",)), 1, ("spec",))
        path: FieldPath = ("spec", "jobTemplate", "spec") if kind == "CronJob" else ("spec",)
        spec, pod_spec = _at(raw, path), _at(raw, (*path, "template", "spec"))
        metadata = spec["template"].get("metadata") or {}
        if kind in ("Job", "CronJob"):
            count = _count(spec, "parallelism", path)
            count = min(count, max(spec.get("completions", count), 0))
            added = {"job-name": name, "batch.kubernetes.io/job-name": name}
        else:
            count = _count(spec, "replicas", path)
            added = {"pod-template-hash": "planned"} if kind == "Deployment" else {}
        metadata = metadata | {"labels": added | (metadata.get("labels") or {})}
        pod_set = self._from_template(metadata, _with_own_claims(pod_spec, spec), count, (*path, "template"))
        return pod_set if kind in ("Job", "CronJob") else self._spread_by_default(pod_set, raw)

    def machine(self, raw: Raw) -> PodSet:
        machine = vm.VirtualMachine.salvage(raw, "")
        if machine.broken:
            raise Mistake(("spec",), machine.problem)
        spec = raw["spec"]
        copied = ("affinity", "nodeSelector", "schedulerName", "tolerations")
        runner = {name: spec[name] for name in copied if name in spec}
        runner["containers"] = [{"resources": spec.get("podResources")}]
        if architecture := spec.get("targetArchitecture"):
            runner["nodeSelector"] = {"kubernetes.io/arch": architecture} | runner.get("nodeSelector", {})
        shape = self._from_template(raw["metadata"], runner, 1, ("spec",)).shape
        # NeonVM's controller adds these. A cluster that offers none has no controller to ask for them.
        devices = ["neonvm/vhost-net", *(["neonvm/kvm"] if spec.get("enableAcceleration", True) else [])]
        own = shape.requests | {name: 1 for name in devices if self.snapshot.nodes.allocatable[name].any()}
        return PodSet(
            shape.changed(requests=larger(own, machine.charge), runner={"vm": machine.key, "requests": own}),
            1,
        )

    def _from_template(self, metadata: Raw, spec: Raw, count: int, path: FieldPath) -> PodSet:
        stored = {"metadata": {"namespace": self.namespace}, "template": {"metadata": metadata, "spec": spec}}
        template = read(POD_TEMPLATES, stored)[0]
        assert template, "a template is always salvaged"
        pod_set = self._measured(template, count, path)
        ticket = cut_ticket(metadata | {"namespace": self.namespace})
        return pod_set._replace(shape=pod_set.shape.changed(ticket=ticket))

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

    def _spread_by_default(self, pod_set: PodSet, raw: Raw) -> PodSet:
        name = f"planned:{raw['kind']}:{raw['metadata']['name']}"
        self.snapshot.put_object(REPLICA_SETS, qualified(self.namespace, name), read(REPLICA_SETS, raw)[0])
        return pod_set._replace(shape=pod_set.shape.changed(controller=("ReplicaSet", name)))


def _with_own_claims(pod_spec: Raw, spec: Raw) -> Raw:
    """A StatefulSet's pods each get new claims, just as with ephemeral volumes."""
    own = {
        (claim.get("metadata") or {}).get("name"): {"ephemeral": {"volumeClaimTemplate": claim}}
        for claim in spec.get("volumeClaimTemplates") or ()
    }
    volumes = {volume.get("name"): volume for volume in pod_spec.get("volumes") or ()}
    return pod_spec | {"volumes": [each | {"name": name} for name, each in (volumes | own).items()]}


def _at(raw: Raw, path: FieldPath) -> Any:
    value: Any = raw
    for depth, step in enumerate(path):
        if isinstance(step, str) and step not in value:
            raise Mistake(path[:depth], f"{step} is missing")
        value = value[step]
    return value


def _count(owner: Raw, field: str, path: FieldPath) -> int:
    count: int = owner.get(field, 1)
    if not 0 <= count <= MOST_PODS:
        raise Mistake((*path, field), f"{count:,} is outside the limits of 0 and {MOST_PODS:,}")
    return count
