"""A PodTemplate, and the objects from which the API server completes a pod on admitting it."""

from typing import Self

from berth.entry_points import cut_annotations
from berth.model.base import Raw, SlimModel
from berth.model.limits import SHAPE_BYTES
from berth.model.quantity import nanos
from berth.model.requests.topology import TopologyRequest
from berth.model.storage.claim import class_name

_CONTAINER_FIELDS = ("name", "image", "ports", "resources", "restartPolicy")
_PLACEMENT_FIELDS = frozenset(
    """
    affinity hostNetwork nodeName nodeSelector overhead preemptionPolicy priority priorityClassName
    resourceClaims resources runtimeClassName schedulerName tolerations topologySpreadConstraints
    """.split()  # noqa: SIM905
)
# The rest of a volume's source may be a driver's options, which can hold credentials.
_VOLUME_FIELDS = frozenset(
    """
    claimName diskName diskURI image iqn monitors pdName pool readOnly shareName volumeID volumePath
    """.split()  # noqa: SIM905
)


class PodTemplate(SlimModel):
    namespace: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    """Only those that a plugin reads."""
    topology: TopologyRequest = TopologyRequest()
    spec: Raw = {}
    """The fields that bear on placement. Of any other field, only that it is set."""
    problem: str = ""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, spec = raw["template"].get("metadata") or {}, raw["template"]["spec"]
        kept = {name: True for name, value in spec.items() if value} | placement_spec(spec)
        kept["volumes"] = [_volume(each) for each in spec.get("volumes") or ()]
        template = cls(
            namespace=raw["metadata"].get("namespace") or "default",
            labels=metadata.get("labels") or {},
            annotations=cut_annotations(metadata),
            topology=TopologyRequest.cut(metadata),
            spec=kept,
        )
        problem = SHAPE_BYTES.excess(len(template.encode()))
        return cls.salvage(raw, problem) if problem else template

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> Self:
        return cls(namespace=raw["metadata"].get("namespace") or "default", problem=problem)


class LimitRange(SlimModel):
    namespace: str
    limits: dict[str, str] = {}
    requests: dict[str, str] = {}
    """What a container gets for each resource that it leaves out."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        limits: Raw = {}
        requests: Raw = {}
        for item in (raw.get("spec") or {}).get("limits") or ():
            if item.get("type") == "Container":
                # As the API server completes the item itself, which a manifest on disk has yet to undergo.
                default = (item.get("max") or {}) | (item.get("default") or {})
                limits |= default
                requests |= (item.get("min") or {}) | default | (item.get("defaultRequest") or {})
        return cls(
            namespace=raw["metadata"].get("namespace") or "default",
            limits=_quantities(limits),
            requests=_quantities(requests),
        )


class RuntimeClass(SlimModel):
    overhead: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[Raw, ...] = ()

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        scheduling = raw.get("scheduling") or {}
        return cls(
            overhead=_quantities((raw.get("overhead") or {}).get("podFixed") or {}),
            node_selector=scheduling.get("nodeSelector") or {},
            tolerations=scheduling.get("tolerations") or (),
        )


class PriorityClass(SlimModel):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        return cls.model_validate(raw)


def placement_spec(spec: Raw) -> Raw:
    """The fields of a pod's spec that bear on placement, but for its volumes."""
    kept = {name: value for name, value in spec.items() if value and name in _PLACEMENT_FIELDS}
    for group in ("containers", "initContainers"):
        kept[group] = [
            {name: container[name] for name in _CONTAINER_FIELDS if name in container}
            for container in spec.get(group) or ()
        ]
    return kept


def _volume(volume: Raw) -> Raw:
    if claim := (volume.get("ephemeral") or {}).get("volumeClaimTemplate"):  # less its annotations
        spec = claim["spec"] | {"storageClassName": class_name(claim)}
        return {"name": volume["name"], "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}
    return {
        key: {name: source[name] for name in source.keys() & _VOLUME_FIELDS}
        if isinstance(source, dict)
        else source
        for key, source in volume.items()
    }


def _quantities(raw: Raw) -> dict[str, str]:
    for quantity in raw.values():
        nanos(quantity)
    return {resource: str(quantity) for resource, quantity in raw.items()}
