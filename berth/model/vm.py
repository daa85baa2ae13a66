"""NeonVM's VirtualMachine. A part that cannot be read is named in `broken`, and spoils no other."""

from collections.abc import Callable, Mapping
from typing import Self

import orjson

from berth.model.base import Raw, SlimModel, qualified, seconds
from berth.model.guest import charge_for, guest_size, read_overcommit, read_size
from berth.model.quantity import Amounts, larger

API_VERSION = "vm.neon.tech/v1"

ANNOTATIONS = {
    "unit": "autoscaling.neon.tech/scaling-unit",
    "requested": "internal.autoscaling.neon.tech/resources-requested",
    "permit": "internal.autoscaling.neon.tech/resources-approved",
}
"""The three that a scheduler writes, by the field that each fills."""

_BOUNDS = "autoscaling.neon.tech/bounds"
_AUTOSCALING = "autoscaling.neon.tech/enabled"
_MOVABLE = (
    "autoscaling.neon.tech/auto-migration-enabled",
    "autoscaling.neon.tech/testing-only-always-migrate",
)


class VirtualMachine(SlimModel):
    namespace: str
    name: str
    uid: str = ""
    version: str = ""
    generation: int = 0
    created: int = 0
    autoscaling: bool = False
    movable: bool = False
    use: Amounts = {}
    most: Amounts = {}
    overcommit: Amounts = {}
    # Empty if not recorded, and with autoscaling off.
    unit: Amounts = {}
    requested: Amounts = {}
    permit: Amounts = {}
    broken: dict[str, str] = {}
    """What is wrong, by field."""

    @property
    def key(self) -> str:
        return qualified(self.namespace, self.name)

    @property
    def size(self) -> Amounts:
        """What the guest has, or may take without asking."""
        return larger(self.use, self.permit)

    @property
    def charge(self) -> Amounts:
        return charge_for(self.size, self.overcommit)

    @property
    def problem(self) -> str:
        return "; ".join(self.broken.values())

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        vm = cls.salvage(raw, "")
        if vm.broken:
            raise ValueError(vm.problem)
        return vm

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> Self:
        metadata, spec = raw["metadata"], raw.get("spec") or {}
        labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
        sizes: dict[str, Amounts] = {}
        broken: dict[str, str] = {}

        def read(field: str, source: str, parse: Callable[..., Amounts], *arguments: object) -> None:
            try:
                sizes[field] = parse(*arguments)
            except KeyError as error:
                broken[field] = f"{source}: {error} is missing"
            except (AttributeError, TypeError, ValueError) as error:
                broken[field] = f"{source}: {error}"

        read("use", "spec.guest", guest_size, spec.get("guest") or {})
        read("overcommit", "spec.overcommit", read_overcommit, spec.get("overcommit") or {})
        if autoscaling := labels.get(_AUTOSCALING) == "true":
            read("most", "spec.guest", guest_size, spec.get("guest") or {}, "max")
            if _BOUNDS in annotations:
                read("most", f"annotation {_BOUNDS}", _upper_bound, annotations[_BOUNDS])
            for field, key in ANNOTATIONS.items():
                if key in annotations:
                    read(field, f"annotation {key}", _recorded, annotations[key])
        fields: Mapping[str, object] = {
            "namespace": metadata["namespace"],
            "name": metadata["name"],
            "uid": metadata.get("uid", ""),
            "version": metadata.get("resourceVersion", ""),
            "created": seconds(metadata.get("creationTimestamp")),
            "generation": metadata.get("generation", 0),
            "autoscaling": autoscaling,
            "movable": any(labels.get(label) == "true" for label in _MOVABLE),
            "broken": broken,
        }
        return cls.model_validate({**fields, **sizes})


def _recorded(text: str) -> Amounts:
    return read_size(orjson.loads(text))


def _upper_bound(text: str) -> Amounts:
    return read_size(orjson.loads(text)["max"], {"cpu": "cpu", "memory": "mem"})
