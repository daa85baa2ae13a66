"""A StorageClass, without its parameters."""

from typing import Self

from berth.model.base import Raw, SlimModel, seconds
from berth.model.selectors import NodeSelector, NodeTerm, Requirement

_DEFAULT_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class StorageClass(SlimModel):
    name: str
    provisioner: str
    waits: bool = False
    """Its claims are bound only once a pod needs them: WaitForFirstConsumer."""
    reach: NodeSelector | None = None
    """The nodes that it can provision for; None for all."""
    default: bool = False
    created: int = 0

    @property
    def provisions(self) -> bool:
        return self.provisioner != "kubernetes.io/no-provisioner"

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata = raw["metadata"]
        terms = tuple(map(_term, raw.get("allowedTopologies") or ()))
        return cls(
            name=metadata["name"],
            provisioner=raw["provisioner"],
            waits=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
            reach=NodeSelector(node_selector_terms=terms) if terms else None,
            default=any((metadata.get("annotations") or {}).get(mark) == "true" for mark in _DEFAULT_MARKS),
            created=seconds(metadata.get("creationTimestamp")),
        )


def _term(topology: Raw) -> NodeTerm:
    return NodeTerm(
        match_expressions=tuple(
            Requirement(key=each["key"], operator="In", values=each.get("values") or ())
            for each in topology.get("matchLabelExpressions") or ()
        )
    )
