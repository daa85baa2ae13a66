"""ResourceClaims and their templates under `resource.k8s.io/v1`, without their opaque configuration."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from berth.model.base import Part, Raw, SlimModel, controller_of, seconds
from berth.model.capacity import Quantities, quantities
from berth.model.constraints import Toleration
from berth.model.devices import config_flaw, expressions, unknown_field
from berth.model.selectors import NodeSelector

MOST_DEVICES = 32
"""In one claim's allocation."""
MOST_USERS = 256
"""In one claim's `reservedFor`."""

MOST_ALTERNATIVES = 8
"""In one request's `firstAvailable`."""
EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"
"""The annotation of a claim that a scheduler made for a pod's extended resources."""

_REQUEST_FIELDS = {
    *("name", "deviceClassName", "selectors", "allocationMode", "count"),
    *("adminAccess", "capacity", "tolerations"),
}
_LONGEST_FAILURE = 512

DeviceId = tuple[str, str, str]
"""Driver, pool and name."""


class Grant(NamedTuple):
    """One device of an allocation."""

    request: str
    driver: str
    pool: str
    device: str
    admin: bool = False
    """Admin access leaves the device free for others."""
    share: str = ""
    """The `shareID`, if it has only a part of the device."""
    consumed: Quantities = ()

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device


class Alternative(Part):
    name: str
    """The request's name, or request/subrequest."""
    device_class: str
    selectors: tuple[str, ...] = ()
    count: int | None = 1
    """None asks for all that match."""
    admin: bool = False
    capacity: Quantities = ()
    tolerations: tuple[Toleration, ...] = ()


class Match(Part):
    """The devices of these requests (by default, of all) must agree on an attribute, or all differ in it."""

    attribute: str
    requests: tuple[str, ...] = ()
    distinct: bool = False


class ClaimSpec(Part):
    requests: tuple[tuple[Alternative, ...], ...] = ()
    """For each request, its alternatives in order of preference."""
    matches: tuple[Match, ...] = ()
    unsupported: str = ""
    """A field that Berth does not understand."""


class ClaimTemplate(SlimModel):
    spec: ClaimSpec = ClaimSpec()

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        return cls(spec=_cut_spec(raw["spec"].get("spec") or {}))


class Claim(SlimModel):
    """What both forms of a ResourceClaim have."""

    uid: str
    version: str = ""
    owner: str = ""
    terminating: bool = False
    allocated: bool = False
    node_selector: NodeSelector | None = None
    """Where the allocation can be used. None is anywhere."""
    users: tuple[str, ...] = ()
    """The UIDs in `reservedFor`."""

    @staticmethod
    def common(raw: Raw) -> Raw:
        metadata, status = raw["metadata"], raw.get("status") or {}
        return {
            "uid": metadata["uid"],
            "version": metadata.get("resourceVersion", ""),
            "owner": controller_of(metadata).get("uid", ""),
            "terminating": bool(metadata.get("deletionTimestamp")),
            "allocated": status.get("allocation") is not None,
            "users": [each["uid"] for each in status.get("reservedFor") or ()],
        }


class ResourceClaim(Claim):
    spec: ClaimSpec = ClaimSpec()
    grants: tuple[Grant, ...] = ()
    is_extended: bool = False
    """A scheduler made it for its owner's extended resources."""
    awaited: str = ""
    """A binding condition that its driver has yet to meet."""
    awaited_since: int = 0
    failure: str = ""
    """A binding failure condition that its driver has set."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        return cls._with_spec(raw, _cut_spec(raw.get("spec") or {}))

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> Self:
        return cls._with_spec(raw, ClaimSpec(unsupported=f"its spec ({problem})"))

    @classmethod
    def _with_spec(cls, raw: Raw, spec: ClaimSpec) -> Self:
        status = raw.get("status") or {}
        allocation = status.get("allocation") or {}
        results = (allocation.get("devices") or {}).get("results") or []
        awaited, failure = _binding_state(results, status.get("devices") or [])
        return cls(
            **cls.common(raw),
            spec=spec,
            grants=tuple(map(_grant, results)),
            node_selector=allocation.get("nodeSelector"),
            is_extended=(raw["metadata"].get("annotations") or {}).get(EXTENDED_CLAIM) == "true",
            awaited=awaited,
            awaited_since=seconds(allocation.get("allocationTimestamp")) if awaited else 0,
            failure=failure,
        )


class AllocationInFlight(SlimModel):
    """Berth's own note that it may have written an allocation, on the condition of the claim's `version`."""

    hold: str
    claim: str
    uid: str
    version: str
    node: str = ""
    grants: tuple[Grant, ...]

    @property
    def key(self) -> str:
        return f"{self.uid}/{self.version}/{self.hold}"

    def is_decided_by(self, claim: Claim | None) -> bool:
        """Whether the claim in this state shows the write's outcome, whatever it was."""
        return claim is None or claim.uid != self.uid or int(claim.version) > int(self.version)


class _Unsupported(Exception):
    pass


def _cut_spec(spec: Raw) -> ClaimSpec:
    devices = spec.get("devices") or {}
    if flaw := config_flaw(devices):
        return ClaimSpec(unsupported=flaw)
    try:
        _check(spec, {"devices"})
        _check(devices, {"requests", "constraints", "config"})
        return ClaimSpec(
            requests=tuple(map(_alternatives, devices.get("requests") or ())),
            matches=tuple(map(_match, devices.get("constraints") or ())),
        )
    except _Unsupported as field:
        return ClaimSpec(unsupported=str(field))


def _alternatives(request: Raw) -> tuple[Alternative, ...]:
    _check(request, {"name", "exactly", "firstAvailable"})
    name = request["name"]
    if subrequests := request.get("firstAvailable"):
        return tuple(_alternative(f"{name}/{each['name']}", each) for each in subrequests)
    return (_alternative(name, request["exactly"]),)


def _alternative(name: str, raw: Raw) -> Alternative:
    _check(raw, _REQUEST_FIELDS)
    _check(capacity := raw.get("capacity") or {}, {"requests"})
    mode = raw.get("allocationMode") or "ExactCount"
    if mode not in ("ExactCount", "All"):
        raise _Unsupported(f"allocationMode {mode}")
    return Alternative(
        name=name,
        device_class=raw["deviceClassName"],
        selectors=expressions(raw),
        count=None if mode == "All" else raw.get("count") or 1,
        admin=bool(raw.get("adminAccess")),
        capacity=quantities(capacity.get("requests")),
        tolerations=raw.get("tolerations") or (),
    )


def _match(constraint: Raw) -> Match:
    _check(constraint, {"requests", "matchAttribute", "distinctAttribute"})
    distinct = constraint.get("distinctAttribute")
    return Match(
        attribute=distinct or constraint["matchAttribute"],
        requests=constraint.get("requests") or (),
        distinct=bool(distinct),
    )


def _grant(result: Raw) -> Grant:
    return Grant(
        result["request"],
        result["driver"],
        result["pool"],
        result["device"],
        bool(result.get("adminAccess")),
        result.get("shareID") or "",
        quantities(result.get("consumedCapacity")),
    )


def _binding_state(results: list[Raw], reports: list[Raw]) -> tuple[str, str]:
    """The first binding condition that is not true, and the first failure condition that is."""
    awaited, failures = [], []
    for result in results:
        if not result.get("bindingConditions"):
            continue
        met = {
            condition["type"]: condition
            for report in reports
            if all(report.get(field) == result[field] for field in ("driver", "pool", "device"))
            and report.get("shareID") in (None, result.get("shareID"))
            for condition in report.get("conditions") or ()
            if condition.get("status") == "True"
        }
        device = "/".join(_grant(result).id)
        awaited += [f"{name} of device {device}" for name in result["bindingConditions"] if name not in met]
        failures += [
            f"device {device} reports {name}: {met[name].get('message') or met[name].get('reason')}"
            for name in result.get("bindingFailureConditions") or ()
            if name in met
        ]
    return next(iter(awaited), ""), next(iter(failures), "")[:_LONGEST_FAILURE]


def _check(raw: Raw, known: set[str]) -> None:
    if field := unknown_field(raw, known):
        raise _Unsupported(field)


DEVICES = "devices"
"""The key of a hold's devices in `Hold.takes`."""


class Take(NamedTuple):
    """The devices of one of a pod's claims."""

    name: str
    """The pod's name for the claim."""
    claim: str
    """The claim's key. It and `uid` are empty in a slot for a claim that is yet to be made."""
    uid: str
    grants: tuple[Grant, ...]


def as_takes(takes: Iterable[Take]) -> dict[str, Any]:
    return {DEVICES: [[*take[:3], [_as_json(grant) for grant in take.grants]] for take in takes]}


def preferring(devices: Iterable[DeviceId]) -> dict[str, Any]:
    """For `Rule.reserve`: of these devices, the first that will do are chosen."""
    return as_takes([Take("", "", "", tuple(Grant("", *device) for device in devices))])


def device_takes(takes: Mapping[str, Any]) -> list[Take]:
    return [
        Take(name, claim, uid, tuple(map(_from_json, grants)))
        for name, claim, uid, grants in takes.get(DEVICES, ())
    ]


def _as_json(grant: Grant) -> list[Any]:
    """A whole device has five fields. A share has its id and what it consumes too."""
    return [*grant[:6], dict(grant.consumed)] if grant.share else list(grant[:5])


def _from_json(fields: list[Any]) -> Grant:
    grant = Grant(*fields[:6])
    return grant._replace(consumed=tuple(sorted(fields[6].items()))) if grant.share else grant
