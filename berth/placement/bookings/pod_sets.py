"""Sizes a request's templates as the pods that the API server would store."""

from berth.model.base import Slim, qualified
from berth.model.kinds import LIMIT_RANGES, POD_TEMPLATES, PRIORITY_CLASSES, RUNTIME_CLASSES, Kind
from berth.model.pod import UNREADABLE
from berth.model.requests.admission import Absent, Defaults, admitted
from berth.model.requests.booking import PodSet
from berth.model.requests.request import Request
from berth.model.requests.template import LimitRange, PodTemplate
from berth.model.shape import Shape, cut_shape
from berth.placement.profile import adjusted
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import check_time

SOURCES: dict[str, Kind[Slim]] = {
    kind.resource.kind: kind for kind in (POD_TEMPLATES, LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES)
}
"""What a template's size depends on, by the name that `Absent` gives."""


class Unbuildable(ValueError):
    """No pod can be made from a template."""


class TemplateShapes(View):
    """The shape of each template, worked out once."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._shapes: dict[str, Shape] = {}

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is POD_TEMPLATES:
            self._shapes.pop(key, None)
        elif kind in SOURCES.values():
            self._shapes.clear()

    def pod_set(self, namespace: str, name: str, size: int) -> PodSet:
        check_time()
        key = qualified(namespace, name)
        template = self.snapshot.objects(POD_TEMPLATES).get(key)
        if template is None:
            raise Absent("PodTemplate", name)
        if key not in self._shapes:
            try:
                shape = template_shape(template, defaults_in(self.snapshot, namespace))
                self._shapes[key] = adjusted(self.snapshot, shape)
            except Absent:
                raise
            except UNREADABLE as error:
                raise Unbuildable(f'PodTemplate "{name}" cannot be used: {error}') from None
        return PodSet(self._shapes[key], size, template.topology)


def pod_sets_of(snapshot: Snapshot, request: Request) -> tuple[PodSet, ...]:
    """Raises `Absent` or `Unbuildable`."""
    shapes = snapshot.view(TemplateShapes)
    return tuple(shapes.pod_set(request.namespace, name, size) for name, size in request.pod_sets)


def defaults_in(snapshot: Snapshot, namespace: str) -> Defaults:
    """What `admitted` needs to complete a pod of this namespace."""
    ranges: dict[str, LimitRange] = {
        key: each for key, each in snapshot.objects(LIMIT_RANGES).items() if each.namespace == namespace
    }
    return Defaults(
        [ranges[key] for key in sorted(ranges)],
        snapshot.objects(RUNTIME_CLASSES),
        snapshot.objects(PRIORITY_CLASSES),
    )


def template_shape(template: PodTemplate, defaults: Defaults) -> Shape:
    if template.problem:
        raise ValueError(template.problem)
    spec = admitted(template.spec, template.labels, defaults)
    if node := spec.pop("nodeName", None):
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        pinned = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = (spec.get("affinity") or {}) | {"nodeAffinity": pinned}
    metadata = {"namespace": template.namespace, "labels": template.labels}
    shape = cut_shape({"metadata": metadata | {"annotations": template.annotations}, "spec": spec})
    if shape.problem:
        raise ValueError(shape.problem)
    return shape
