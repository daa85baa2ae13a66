"""Sizes a request's templates as the pods that its controller would make and the API server would store."""

from collections.abc import Mapping

from berth.model.base import Slim, qualified
from berth.model.constraints import pinned_to
from berth.model.kinds import (
    KUEUE_WORKLOADS,
    LIMIT_RANGES,
    POD_TEMPLATES,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    UNBOUND_PODS,
    UNSERVED,
    Kind,
)
from berth.model.pod import UNREADABLE
from berth.model.requests.admission import Absent, Defaults, admitted
from berth.model.requests.booking import PodSet
from berth.model.requests.kueue import KueueWorkload
from berth.model.requests.labels import completed_labels, workload_labels
from berth.model.requests.request import Request
from berth.model.requests.template import LimitRange, PodTemplate
from berth.model.requests.topology import TopologyRequest
from berth.model.shape import Shape, cut_shape
from berth.placement.bookings.pod_labels import presumed_job_name, shared_labels
from berth.placement.profile import adjusted
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced
from berth.placement.unbound import UnboundPods

SOURCES: dict[str, Kind[Slim]] = {
    kind.resource.kind: kind for kind in (POD_TEMPLATES, LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES)
}
"""What a template's size depends on, by the name that `Absent` gives."""
_MOST_VARIANTS = 4
_HIGHEST_USER_PRIORITY = 1_000_000_000


class Unbuildable(ValueError):
    """No pod can be made from a template."""


class TemplateShapes(View):
    """The shape of each template, worked out once for each set of labels that its pods may have."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._shapes: dict[str, dict[frozenset[tuple[str, str]], Shape]] = {}

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is POD_TEMPLATES:
            self._shapes.pop(key, None)
        elif kind in SOURCES.values():
            self._shapes.clear()

    def shape(self, key: str, added: Mapping[str, str], stand_in: str) -> Shape:
        """`stand_in` is as for `completed_labels`."""
        template = self.snapshot.objects(POD_TEMPLATES)[key]
        labels = completed_labels({**added, **template.labels}, template.spec, stand_in)
        known = self._shapes.setdefault(key, {})
        if (variant := frozenset(labels.items())) not in known:
            if len(known) >= _MOST_VARIANTS:
                known.clear()
            known[variant] = _judged_shape(self.snapshot, template, labels)
        return known[variant]


def pod_sets_of(snapshot: Snapshot, request: Request) -> tuple[PodSet, ...]:
    """Raises `Absent` or `Unbuildable`."""
    return tuple(_pod_set(snapshot, request, name, size) for name, size in paced(request.pod_sets))


def pod_set_for(snapshot: Snapshot, template: PodTemplate, size: int, stand_in: str) -> PodSet:
    """For a template that no request names. `stand_in` is as for `completed_labels`."""
    labels = completed_labels(template.labels, template.spec, stand_in)
    return _with_topology(_judged_shape(snapshot, template, labels), size, template.topology)


def workload_of(snapshot: Snapshot, request: Request) -> KueueWorkload | None:
    return snapshot.objects(KUEUE_WORKLOADS).get(qualified(request.namespace, request.workload))


def unseen_source(snapshot: Snapshot, request: Request) -> Kind[Slim] | None:
    """The kind of an object that Kueue made before the request, and whose event has yet to come."""
    if not request.workload or KUEUE_WORKLOADS.name in snapshot.objects(UNSERVED):
        return None
    if (workload := workload_of(snapshot, request)) is None:
        return KUEUE_WORKLOADS
    is_of_pods = workload.owner is not None and workload.owner.kind == "Pod"
    if is_of_pods and len(snapshot.view(UnboundPods).gated_for(request)) < request.pod_count:
        return UNBOUND_PODS
    return None


def _pod_set(snapshot: Snapshot, request: Request, name: str, size: int) -> PodSet:
    key = qualified(request.namespace, name)
    if (template := snapshot.objects(POD_TEMPLATES).get(key)) is None:
        raise Absent("PodTemplate", name)
    workload = workload_of(snapshot, request)
    own = workload.pod_set_of(request.name, name) if workload else None
    labels = workload_labels(workload, own.name if own else "") if workload else {}
    try:
        shape = _labelled_shape(snapshot, request, key, size, labels)
    except Absent:
        raise
    except UNREADABLE as error:
        raise Unbuildable(f'PodTemplate "{name}" cannot be used: {error}') from None
    if workload and workload.priority != shape.priority:
        shape = shape.changed(priority=min(workload.priority, max(_HIGHEST_USER_PRIORITY, shape.priority)))
    is_asked = own and own.topology_request != TopologyRequest()
    return _with_topology(shape, size, own.topology_request if own and is_asked else template.topology)


def _labelled_shape(
    snapshot: Snapshot, request: Request, key: str, size: int, labels: dict[str, str]
) -> Shape:
    shape = snapshot.view(TemplateShapes).shape(key, labels, request.uid)
    if gated := snapshot.view(UnboundPods).gated_for(request):
        more = shared_labels(gated, shape, size)
    else:
        more = {} if request.workload else presumed_job_name(snapshot, request, shape)
    return snapshot.view(TemplateShapes).shape(key, labels | more, request.uid) if more else shape


def _with_topology(shape: Shape, size: int, asked: TopologyRequest) -> PodSet:
    return PodSet(shape, size, asked.required, group=asked.pod_set_group_name, preferred=asked.preferred)


def _judged_shape(snapshot: Snapshot, template: PodTemplate, labels: dict[str, str]) -> Shape:
    labelled = template.model_copy(update={"labels": labels})
    return adjusted(snapshot, template_shape(labelled, defaults_in(snapshot, template.namespace)))


def defaults_in(snapshot: Snapshot, namespace: str) -> Defaults:
    """What `admitted` needs to complete a pod of this namespace."""
    ranges: dict[str, LimitRange] = {
        key: each for key, each in snapshot.objects(LIMIT_RANGES).items() if each.namespace == namespace
    }
    return Defaults(
        [ranges[key] for key in sorted(ranges)],
        snapshot.objects(RUNTIME_CLASSES),
        snapshot.objects(PRIORITY_CLASSES),
        snapshot.settings.extended_resource_toleration,
    )


def template_shape(template: PodTemplate, defaults: Defaults) -> Shape:
    if template.problem:
        raise ValueError(template.problem)
    spec = admitted(template.spec, template.labels, defaults)
    if node := spec.pop("nodeName", None):
        spec["affinity"] = (spec.get("affinity") or {}) | {"nodeAffinity": pinned_to(node)}
    metadata = {"namespace": template.namespace, "labels": template.labels}
    shape = cut_shape({"metadata": metadata | {"annotations": template.annotations}, "spec": spec})
    if shape.problem:
        raise ValueError(shape.problem)
    # A template may have a pod group's label, but its slots are no consumers.
    return shape.changed(ticket="") if shape.ticket else shape
