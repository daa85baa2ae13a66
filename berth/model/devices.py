"""What drivers and administrators publish under `resource.k8s.io/v1`: slices of devices, and classes."""

from collections.abc import Iterable
from typing import Self

import orjson

from berth.model.base import Part, Raw, SlimModel
from berth.model.selectors import NodeSelector

API_VERSION = "resource.k8s.io/v1"

_DEEPEST_CONFIG = 100
_DEVICE_FIELDS = {"name", "attributes", "capacity"}
_SLICE_FIELDS = {"driver", "pool", "nodeName", "nodeSelector", "allNodes", "devices"}

Property = tuple[str, bool | int | str]
"""An attribute or a capacity: its type (bool, int, string, version or quantity) and its value."""


class Device(Part):
    name: str
    properties: dict[str, dict[str, Property]] = {}
    """Under `attributes` and `capacity`, by their full names: domain/name."""
    unsupported: str = ""
    """A field that Berth does not understand. Such a device is never allocated."""


class ResourceSlice(SlimModel):
    driver: str
    pool: str
    generation: int = 0
    slice_count: int = 1
    node: str = ""
    node_selector: NodeSelector | None = None
    """With neither this nor `node`, every node reaches the slice."""
    devices: tuple[Device, ...] = ()

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec = raw["spec"]
        driver, pool = spec["driver"], spec["pool"]
        return cls(
            driver=driver,
            pool=pool["name"],
            generation=pool.get("generation", 0),
            slice_count=pool.get("resourceSliceCount", 1),
            node=spec.get("nodeName") or "",
            node_selector=spec.get("nodeSelector"),
            devices=tuple(
                Device(
                    name=device["name"],
                    properties=_properties(driver, device),
                    unsupported=unknown_field(device, _DEVICE_FIELDS) or unknown_field(spec, _SLICE_FIELDS),
                )
                for device in spec.get("devices") or ()
            ),
        )


class DeviceClass(SlimModel):
    selectors: tuple[str, ...] = ()
    config: tuple[Raw, ...] = ()

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec = raw.get("spec") or {}
        if flaw := config_flaw(spec):
            raise ValueError(flaw)
        return cls(selectors=expressions(spec), config=spec.get("config") or ())


def config_flaw(holder: Raw) -> str:
    """Why its opaque configuration could not be copied into an allocation, or nothing."""
    level = [holder.get("config")]
    for _ in range(_DEEPEST_CONFIG):
        if not level:
            break
        level = [part for each in level for part in _parts(each)]
    else:
        return f"a config that is nested {_DEEPEST_CONFIG} levels deep"
    try:
        orjson.dumps(holder.get("config"))
    except orjson.JSONEncodeError as error:
        return f"a config that cannot be written as JSON ({error})"
    return ""


def _parts(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def expressions(holder: Raw) -> tuple[str, ...]:
    """The CEL of each selector. One of another sort becomes an empty expression, which is refused."""
    return tuple((each.get("cel") or {}).get("expression", "") for each in holder.get("selectors") or ())


def unknown_field(raw: Raw, known: set[str]) -> str:
    return min((name for name in raw.keys() - known if raw[name]), default="")


def _properties(driver: str, device: Raw) -> dict[str, dict[str, Property]]:
    def full(name: str) -> str:
        return name if "/" in name else f"{driver}/{name}"

    attributes, capacity = device.get("attributes") or {}, device.get("capacity") or {}
    return {
        "attributes": {
            full(name): (sort, value)
            for name, typed in attributes.items()
            for sort, value in typed.items()
            if sort in ("bool", "int", "string", "version")
        },
        "capacity": {full(name): ("quantity", str(each["value"])) for name, each in capacity.items()},
    }
