"""A pod's shape: everything that decides where it may go, and nothing that tells it from its twins.

A shape keeps all of a pod's labels, since a selector that reads one may appear at any time. Which of them
tell pending pods apart is for `placement/alike.py` to say.

Controllers number their pods in labels, so a shape is stored and parsed in two parts: those few labels, and
the *common* shape that has all the rest. That split never alters a verdict.
"""

import hashlib
import re
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, wraps
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import orjson
from pydantic_core import to_json

from berth.entry_points import cut_annotations
from berth.model.base import Part, Raw
from berth.model.claim_refs import ClaimRef, cut_claim_refs
from berth.model.constraints import Affinity, HostPort, Spread, Toleration
from berth.model.daemon import cut_daemon
from berth.model.effective import effective_requests, is_sidecar
from berth.model.features import needed_features
from berth.model.gangs.membership import Membership, cut_membership
from berth.model.images import pod_images
from berth.model.job import cut_job
from berth.model.limits import SHAPE_BYTES
from berth.model.oversize import cut_down, excess_in
from berth.model.quantity import Amounts
from berth.model.requests.consumer import cut_ticket
from berth.model.runner import Runner, cut_runner
from berth.model.storage.mounts import Mounts, cut_mounts
from berth.model.unknown import unknown_features
from berth.model.workload import cut_controller
from berth.scheduler_config import DEFAULT_SCHEDULER

MOST_RECENT = 512
_LONGEST_RECENT = 16 * 1024
_NUMBERED = re.compile(r"(.*-)?[0-9]+")
_MOST_NUMBERED = 8
_COPIED = ("affinity", "nodeSelector", "preemptionPolicy", "priority", "topologySpreadConstraints")


class Shape(Part):
    key: str
    common_text: str
    numbered: dict[str, str] = {}
    """Those of its labels that the common shape lacks."""
    origin: "Shape | None" = None
    """The common shape, unless that is this one."""

    namespace: str
    scheduler: str = DEFAULT_SCHEDULER
    """Its `schedulerName`, which selects its profile."""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    """Only those that a plugin reads."""
    requests: Amounts = {}
    padding: Amounts = {}
    """What only scores count: for containers that request no cpu or memory, and of ignored resources."""
    priority: int = 0
    preemption_policy: str = "PreemptLowerPriority"
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    ports: tuple[HostPort, ...] = ()
    images: tuple[int, ...] = ()
    features: tuple[str, ...] = ()
    """Those that its node must declare."""
    controller: tuple[str, str] | None = None
    daemon: str = ""
    """Names the DaemonSet or static pod, for a pod that comes with its node."""
    mounts: Mounts = Mounts()
    claims: tuple[ClaimRef, ...] = ()
    runner: Runner | None = None
    ticket: str = ""
    """Names the booking that the pod may use."""
    job: str = ""
    """With a ticket or a gang, names the controller that would replace the pod."""
    gang: Membership | None = None
    problem: str = ""
    """Why Berth cannot place the pod at all: a field that it does not know, or could not read."""

    @property
    def repels(self) -> bool:
        """Whether placing it restricts pods that have no rules of their own."""
        return bool(self.affinity.pod_anti_affinity.required)

    @property
    def common(self) -> "Shape":
        return self.origin or self

    @cached_property
    def text(self) -> str:
        """The whole shape as JSON."""
        if not self.numbered:
            return self.common_text
        return _written(orjson.loads(self.common_text) | {"labels": self.labels}).decode()

    @cached_property
    def derived(self) -> dict[object, Any]:
        """For what others work out from it, so that this goes when the shape does."""
        return {}

    def changed(self, **fields: object) -> "Shape":
        """A copy with other values, given as JSON under Kubernetes-style names."""
        return shape_of(orjson.loads(self.text) | fields)


_in_use = WeakValueDictionary[str, Shape]()
"""By key."""


def shape_in_use(key: str) -> Shape | None:
    return _in_use.get(key)


def parse_shape(text: str) -> Shape:
    """A shape is kept while a pod has it or it is recent and small, so memory follows the cluster."""
    return _parse_recent(text) if len(text) <= _LONGEST_RECENT else _parse(text)


def _parse(text: str) -> Shape:
    if (shape := _in_use.get(key := _key_of(text.encode()))) is not None:
        return shape
    fields = orjson.loads(text)
    if numbered := _numbered_among(labels := fields.get("labels") or {}):
        rest = {name: value for name, value in labels.items() if name not in numbered}
        return with_numbered(shape_of(fields | {"labels": rest}), numbered)
    shape = _in_use[key] = Shape.model_validate(fields | {"key": key, "commonText": text})
    return shape


_parse_recent = lru_cache(maxsize=MOST_RECENT)(_parse)


def _key_of(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=12).hexdigest()


def _numbered_among(labels: Mapping[str, str]) -> dict[str, str]:
    """Empty if they are many, which no controller would have added."""
    numbered = {name: value for name, value in labels.items() if _NUMBERED.fullmatch(value)}
    return numbered if len(numbered) <= _MOST_NUMBERED else {}


def with_numbered(common: Shape, numbered: dict[str, str]) -> Shape:
    """It shares every other part with the common shape, and so needs no parsing."""
    key = _key_of(common.key.encode() + orjson.dumps(numbered))
    if (shape := _in_use.get(key)) is None:
        own = {"key": key, "labels": common.labels | numbered, "numbered": numbered, "origin": common}
        shape = _in_use[key] = common.model_copy(update=own)
        for cached in ("text", "derived"):
            vars(shape).pop(cached, None)
    return shape


def shape_of(fields: Raw) -> Shape:
    return parse_shape(_written(fields).decode())


def limited_shape(fields: Raw, spec: Raw) -> Shape:
    """The shape of the pod with this spec, cut down if it is past a limit."""
    if not (problem := excess_in(fields)):
        text = _written(fields | {"problem": fields.get("problem") or unknown_features(spec)})
        if not (problem := SHAPE_BYTES.excess(len(text))):
            return parse_shape(text.decode())
    return shape_of(cut_down(fields, problem, bound=bool(spec.get("nodeName"))))


def _written(fields: Raw) -> bytes:
    return orjson.dumps({name: value for name, value in fields.items() if value}, option=orjson.OPT_SORT_KEYS)


def cut_shape(pod: Raw) -> Shape:
    metadata, spec = pod["metadata"], pod["spec"]
    requests, padding = effective_requests(spec, pod.get("status") or {})
    return limited_shape(
        {
            **{field: spec.get(field) for field in _COPIED},
            "namespace": metadata.get("namespace") or "default",
            "scheduler": (name := spec.get("schedulerName")) != DEFAULT_SCHEDULER and name,
            "labels": metadata.get("labels"),
            "annotations": cut_annotations(metadata),
            "requests": requests,
            "padding": padding,
            "tolerations": spec.get("tolerations"),
            "ports": _host_ports(spec),
            "images": pod_images(spec),
            "features": needed_features(spec),
            "controller": cut_controller(metadata),
            "daemon": cut_daemon(metadata, spec.get("nodeName") or ""),
            "mounts": cut_mounts(metadata, spec),
            "claims": cut_claim_refs(pod),
            "runner": cut_runner(metadata, requests),
            "ticket": (ticket := cut_ticket(metadata)),
            "gang": (gang := cut_membership(metadata)),
            "job": (ticket or gang) and cut_job(metadata),
        },
        spec,
    )


def _host_ports(spec: Raw) -> list[Raw]:
    containers = (*(spec.get("containers") or ()), *filter(is_sidecar, spec.get("initContainers") or ()))
    return [
        {
            "port": port["hostPort"],
            "protocol": port.get("protocol") or "TCP",
            "address": port.get("hostIP") or "0.0.0.0",
        }
        for container in containers
        for port in container.get("ports") or ()
        if port.get("hostPort", 0) > 0
    ]


T = TypeVar("T")


def per_shape(compute: Callable[[Shape], T]) -> Callable[[Shape], T]:
    """Remembers what is worked out from a shape, so that the work is done once and not for each pod."""

    @wraps(compute)
    def recall(shape: Shape) -> T:
        known: dict[object, T] = shape.derived
        if compute not in known:
            known[compute] = compute(shape)
        return known[compute]

    return recall


def digest(*parts: object) -> bytes:
    """Stands for parts of a shape in a cache's key, which then is quick to hash and keeps nothing large."""
    return hashlib.blake2b(to_json(parts), digest_size=16).digest()
