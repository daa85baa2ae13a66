"""What drivers and administrators publish under `resource.k8s.io`: devices, classes and taint rules."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import orjson

from berth.model.base import Part, Raw, SlimModel, seconds
from berth.model.capacity import Capacity, Quantities, quantities
from berth.model.node import Taint
from berth.model.selectors import NodeSelector

API_VERSION = "resource.k8s.io/v1"
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class's name after it, an extended resource that every class serves."""

_DEEPEST_CONFIG = 100
_WHERE = {"nodeName", "nodeSelector", "allNodes"}
_SLICE_FIELDS = {*_WHERE, "driver", "pool", "devices", "perDeviceNodeSelection", "sharedCounters"}
_DEVICE_FIELDS = {
    *_WHERE,
    *("name", "attributes", "capacity", "allowMultipleAllocations", "consumesCounters", "taints"),
    *("bindsToNode", "bindingConditions", "bindingFailureConditions"),
}
_BARRING = ("NoSchedule", "NoExecute")

Property = tuple[str, bool | int | str]
"""An attribute or a capacity: its type (bool, int, string, version or quantity) and its value."""


class CounterSet(NamedTuple):
    """What a slice has of some shared counters, or what a device consumes of them."""

    name: str
    counters: Quantities


class Device(Part):
    name: str
    properties: dict[str, dict[str, Property]] = {}
    """Under `attributes` and `capacity`, by their full names: domain/name."""
    shareable: bool = False
    capacities: dict[str, Capacity] = {}
    """Of a shareable device, under the names that its driver wrote."""
    consumes: tuple[CounterSet, ...] = ()
    taints: tuple[Taint, ...] = ()
    """Only those that keep claims off."""
    node: str = ""
    node_selector: NodeSelector | None = None
    """This and `node` stand in for its slice's, if each device has its own."""
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    unsupported: str = ""
    """A field that Berth does not understand. Such a device is never allocated."""


class ResourceSlice(SlimModel):
    driver: str
    pool: str
    generation: int = 0
    slice_count: int = 1
    node: str = ""
    node_selector: NodeSelector | None = None
    """With neither this nor `node`, every node reaches the devices that name no nodes themselves."""
    devices: tuple[Device, ...] = ()
    counter_sets: tuple[CounterSet, ...] = ()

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
            devices=tuple(_device(spec, each) for each in spec.get("devices") or ()),
            counter_sets=tuple(_counter_set(each["name"], each) for each in spec.get("sharedCounters") or ()),
        )


class DeviceClass(SlimModel):
    selectors: tuple[str, ...] = ()
    config: tuple[Raw, ...] = ()
    extended_resource: str = ""
    created: int = 0
    """Kept only with an extended resource, which the newest class serves."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec = raw.get("spec") or {}
        if flaw := config_flaw(spec):
            raise ValueError(flaw)
        resource = spec.get("extendedResourceName") or ""
        return cls(
            selectors=expressions(spec),
            config=spec.get("config") or (),
            extended_resource=resource,
            created=seconds(raw["metadata"].get("creationTimestamp")) if resource else 0,
        )


class TaintRule(SlimModel):
    """A DeviceTaintRule, which is alike in all its versions. An empty field selects any device."""

    taint: Taint | None = None
    """None if it selects no device, or keeps no claim off."""
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class: str = ""
    selectors: tuple[str, ...] = ()
    """Kubernetes 1.35 dropped this and `device_class`."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        selector, taint = raw["spec"].get("deviceSelector"), raw["spec"]["taint"]
        if selector is None or taint.get("effect") not in _BARRING:
            return cls()
        return cls(
            taint=taint,
            driver=selector.get("driver") or "",
            pool=selector.get("pool") or "",
            device=selector.get("device") or "",
            device_class=selector.get("deviceClassName") or "",
            selectors=expressions(selector),
        )


def classes_by_resource(classes: Mapping[str, DeviceClass]) -> dict[str, str]:
    """The class that serves each extended resource: the newest that names it, then the first by name."""
    ranked = sorted(classes, key=lambda name: (-classes[name].created, name), reverse=True)
    named = {classes[name].extended_resource: name for name in ranked if classes[name].extended_resource}
    return named | {CLASS_PREFIX + name: name for name in classes}


def full_name(driver: str, name: str) -> str:
    """An attribute or a capacity that names no domain is its driver's."""
    return name if "/" in name else f"{driver}/{name}"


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


def _device(spec: Raw, raw: Raw) -> Device:
    shareable = bool(raw.get("allowMultipleAllocations"))
    capacities = (raw.get("capacity") or {}) if shareable else {}
    consumes = raw.get("consumesCounters") or ()
    unknown = (
        unknown_field(raw, _DEVICE_FIELDS),
        unknown_field(spec, _SLICE_FIELDS),
        *(unknown_field(each, {"counterSet", "counters"}) for each in consumes),
        *(
            unknown_field(each.get("requestPolicy") or {}, {"default", "validValues", "validRange"})
            for each in capacities.values()
        ),
    )
    twice = len({full_name(spec["driver"], name) for name in capacities}) < len(capacities)
    return Device(
        name=raw["name"],
        properties=_properties(spec["driver"], raw),
        shareable=shareable,
        capacities={} if twice else {name: Capacity.cut(each) for name, each in sorted(capacities.items())},
        consumes=tuple(_counter_set(each["counterSet"], each) for each in consumes),
        taints=tuple(each for each in raw.get("taints") or () if each.get("effect") in _BARRING),
        node=raw.get("nodeName") or "",
        node_selector=raw.get("nodeSelector"),
        binds_to_node=bool(raw.get("bindsToNode")),
        binding_conditions=raw.get("bindingConditions") or (),
        binding_failure_conditions=raw.get("bindingFailureConditions") or (),
        unsupported="one capacity under two names" if twice else next(filter(None, unknown), ""),
    )


def _counter_set(name: str, raw: Raw) -> CounterSet:
    values = {counter: each["value"] for counter, each in (raw.get("counters") or {}).items()}
    return CounterSet(name, quantities(values))


def _properties(driver: str, device: Raw) -> dict[str, dict[str, Property]]:
    attributes, capacity = device.get("attributes") or {}, device.get("capacity") or {}
    return {
        "attributes": {
            full_name(driver, name): (sort, value)
            for name, typed in attributes.items()
            for sort, value in typed.items()
            if sort in ("bool", "int", "string", "version")
        },
        "capacity": {
            full_name(driver, name): ("quantity", str(each["value"])) for name, each in capacity.items()
        },
    }
