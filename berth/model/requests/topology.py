"""What a pod set asks of the nodes' topology, in Kueue's terms."""

from typing import Self

from berth.model.base import Part, Raw

REQUIRED_ANNOTATION = "kueue.x-k8s.io/podset-required-topology"
PREFERRED_ANNOTATION = "kueue.x-k8s.io/podset-preferred-topology"
GROUP_ANNOTATION = "kueue.x-k8s.io/podset-group-name"


class TopologyRequest(Part):
    required: str = ""
    """The node label that all its pods must agree on."""
    preferred: str = ""
    """The node label of which its pods should see as few values as they can."""
    pod_set_group_name: str = ""
    """Sets with the same group name count as one set for `required` and `preferred`."""

    @classmethod
    def cut(cls, metadata: Raw) -> Self:
        annotations = metadata.get("annotations") or {}
        return cls(
            required=annotations.get(REQUIRED_ANNOTATION) or "",
            preferred=annotations.get(PREFERRED_ANNOTATION) or "",
            pod_set_group_name=annotations.get(GROUP_ANNOTATION) or "",
        )
