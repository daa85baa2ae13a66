"""ResourceClaims and their templates under `resource.k8s.io/v1`, without their opaque configuration."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from berth.model.base import Part, Raw, SlimModel
from berth.model.devices import config_flaw, expressions, unknown_field
from berth.model.selectors import NodeSelector

MOST_DEVICES = 32
"""In one claim's allocation."""
MOST_USERS = 256
"""In one claim's `reservedFor`."""

_REQUEST_FIELDS = {"name", "deviceClassName", "selectors", "allocationMode", "count", "adminAccess"}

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


class Match(Part):
    """The devices of these requests (by default, of all) must agree on an attribute."""

    attribute: str
    requests: tuple[str, ...] = ()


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
            "owner": controller_of(metadata),
            "terminating": bool(metadata.get("deletionTimestamp")),
            "allocated": status.get("allocation") is not None,
            "users": [each["uid"] for each in status.get("reservedFor") or ()],
        }


class ResourceClaim(Claim):
    spec: ClaimSpec = ClaimSpec()
    grants: tuple[Grant, ...] = ()

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        return cls._with_spec(raw, _cut_spec(raw.get("spec") or {}))

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> Self:
        return cls._with_spec(raw, ClaimSpec(unsupported=f"its spec ({problem})"))

    @classmethod
    def _with_spec(cls, raw: Raw, spec: ClaimSpec) -> Self:
        allocation = (raw.get("status") or {}).get("allocation") or {}
        grants = tuple(
            Grant(
                each["request"], each["driver"], each["pool"], each["device"], bool(each.get("adminAccess"))
            )
            for each in (allocation.get("devices") or {}).get("results") or ()
        )
        return cls(**cls.common(raw), spec=spec, grants=grants, node_selector=allocation.get("nodeSelector"))


class AllocationInFlight(SlimModel):
    """Berth's own note that it may have written an allocation, on the condition of the claim's `version`."""

    hold: str
    claim: str
    uid: str
    version: str
    grants: tuple[Grant, ...]

    @property
    def key(self) -> str:
        return f"{self.uid}/{self.version}/{self.hold}"

    def is_decided_by(self, claim: Claim | None) -> bool:
        """Whether the claim in this state shows the write's outcome, whatever it was."""
        return claim is None or claim.uid != self.uid or int(claim.version) > int(self.version)


def controller_of(metadata: Raw) -> str:
    return next((each["uid"] for each in metadata.get("ownerReferences") or () if each.get("controller")), "")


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
    mode = raw.get("allocationMode") or "ExactCount"
    if mode not in ("ExactCount", "All"):
        raise _Unsupported(f"allocationMode {mode}")
    return Alternative(
        name=name,
        device_class=raw["deviceClassName"],
        selectors=expressions(raw),
        count=None if mode == "All" else raw.get("count") or 1,
        admin=bool(raw.get("adminAccess")),
    )


def _match(constraint: Raw) -> Match:
    _check(constraint, {"requests", "matchAttribute"})
    return Match(attribute=constraint["matchAttribute"], requests=constraint.get("requests") or ())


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
    return {DEVICES: [[*take[:3], [list(grant) for grant in take.grants]] for take in takes]}


def device_takes(takes: Mapping[str, Any]) -> list[Take]:
    return [
        Take(name, claim, uid, tuple(Grant(*grant) for grant in grants))
        for name, claim, uid, grants in takes.get(DEVICES, ())
    ]
