"""The parts of a pod's spec that restrict or attract it, under Kubernetes's own field names."""

from pydantic import Field

from berth.model.base import Part, Raw
from berth.model.node import Taint
from berth.model.selectors import NodeSelector, NodeTerm, Selector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

WHOLE_CLUSTER = "*"
"""A topology key of Berth's own, under which all nodes are one domain. No label can have this key."""


class Toleration(Part):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value))
        )


class NodePreference(Part):
    weight: int
    preference: NodeTerm = NodeTerm()


class NodeAffinity(Part):
    required: NodeSelector | None = Field(None, alias=REQUIRED)
    preferred: tuple[NodePreference, ...] = Field((), alias=PREFERRED)


def pinned_to(node: str) -> Raw:
    """A `NodeAffinity`, as JSON, that only this node meets."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {REQUIRED: {"nodeSelectorTerms": [term]}}


class PodTerm(Part):
    topology_key: str
    label_selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None


class PodPreference(Part):
    weight: int
    pod_affinity_term: PodTerm


class PodAffinity(Part):
    required: tuple[PodTerm, ...] = Field((), alias=REQUIRED)
    preferred: tuple[PodPreference, ...] = Field((), alias=PREFERRED)


class Affinity(Part):
    node_affinity: NodeAffinity = NodeAffinity.model_validate({})
    pod_affinity: PodAffinity = PodAffinity.model_validate({})
    pod_anti_affinity: PodAffinity = PodAffinity.model_validate({})


class Spread(Part):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: Selector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class HostPort(Part):
    port: int
    protocol: str = "TCP"
    address: str = "0.0.0.0"
