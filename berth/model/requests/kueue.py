"""A Workload of Kueue's. All that Berth reads is the same in v1beta1 and v1beta2."""

import hashlib
import re
from contextlib import suppress
from typing import Self

from berth.model.base import Part, Raw, SlimModel, qualified, seconds
from berth.model.effective import effective_requests
from berth.model.pod import UNREADABLE
from berth.model.quantity import Amounts
from berth.model.requests.admission import with_default_requests
from berth.model.requests.topology import TopologyRequest

GROUP = "kueue.x-k8s.io"
PREEMPTOR = "preemptor:"
"""With a Workload's UID, it is the id of what stands in line for that Workload while its victims stop."""

_BOOST_ANNOTATION = f"{GROUP}/priority-boost"
_PREEMPTOR = re.compile(r"\(UID: ([^,)]+)")  # Kueue names it only in the condition's message
_LONGEST_MESSAGE = 1024
_LONGEST_PREFIX = 247
_PRIORITIES = range(-(2**31), 2**31)


class Owner(Part):
    api_version: str
    kind: str
    name: str
    uid: str


class WorkloadPodSet(Part):
    name: str = "main"
    count: int = 1
    topology_request: TopologyRequest = TopologyRequest()
    requests: Amounts = {}
    """Of one pod, without what the cluster's admission would add."""
    node_selector: dict[str, str] = {}


class Eviction(Part):
    reason: str
    """Such as `Preempted`, `AdmissionCheck`, `PodsReadyTimeout` or `Deactivated`."""
    at: int
    preemptor: str = ""
    """The UID of the Workload that it made way for."""


class KueueWorkload(SlimModel):
    uid: str
    namespace: str
    name: str
    created: int = 0
    terminating: bool = False
    owner: Owner | None = None
    """Its job. Every pod of a pod group owns the Workload, and this is the first."""
    queue: str = ""
    priority: int = 0
    """With any boost, as Kueue orders Workloads."""
    pod_sets: tuple[WorkloadPodSet, ...] = ()
    active: bool = True
    quota_reserved: bool = False
    admitted: bool = False
    finished: bool = False
    eviction: Eviction | None = None
    """Kueue clears it when it reserves quota again."""
    held_because: str = ""
    """Why Kueue has not admitted it, in Kueue's words."""

    @property
    def title(self) -> str:
        return qualified(self.namespace, self.name)

    @property
    def goes_on(self) -> bool:
        """Whether its pods may run, or will once its admission checks pass."""
        has_stopped = self.finished or self.eviction or self.terminating or not self.active
        return self.quota_reserved and not has_stopped

    def pod_set_of(self, request: str, template: str) -> WorkloadPodSet | None:
        """The pod set behind one of a request's PodTemplates, found by the name that Kueue gives those."""
        return next(
            (each for each in self.pod_sets if _shortened(f"ppt-{request}-{each.name}") == template), None
        )

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
        conditions = {each["type"]: each for each in status.get("conditions") or ()}
        true = {type: each for type, each in conditions.items() if each["status"] == "True"}
        is_held = not true.keys() & {"Admitted", "Finished"}
        return cls(
            uid=metadata["uid"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            created=seconds(metadata.get("creationTimestamp")),
            terminating=bool(metadata.get("deletionTimestamp")),
            owner=next(iter(metadata.get("ownerReferences") or ()), None),
            queue=spec.get("queueName") or "",
            priority=_priority(metadata, spec),
            pod_sets=tuple(map(_pod_set, spec.get("podSets") or ())),
            active=spec.get("active") is not False,
            quota_reserved="QuotaReserved" in true,
            admitted="Admitted" in true,
            finished="Finished" in true,
            eviction=_eviction(true["Evicted"]) if "Evicted" in true else None,
            held_because=_why_held(conditions, status)[:_LONGEST_MESSAGE] if is_held else "",
        )


def _pod_set(raw: Raw) -> WorkloadPodSet:
    spec = (raw.get("template") or {}).get("spec") or {}
    requests: Amounts = {}
    with suppress(*UNREADABLE):  # the rest of the Workload is still of use
        requests, _ = effective_requests(with_default_requests(spec), {})
    return WorkloadPodSet.model_validate(
        raw | {"requests": requests, "nodeSelector": spec.get("nodeSelector") or {}}
    )


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_PREFIX:
        return name
    digest = hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()
    return f"{name[:_LONGEST_PREFIX]}-{digest[:5]}"


def _priority(metadata: Raw, spec: Raw) -> int:
    priority: int = spec.get("priority") or 0
    with suppress(ValueError):  # Kueue too passes over a boost that is no number
        priority += int((metadata.get("annotations") or {}).get(_BOOST_ANNOTATION, 0))
    return min(max(priority, _PRIORITIES[0]), _PRIORITIES[-1])


def _eviction(condition: Raw) -> Eviction:
    named = _PREEMPTOR.search(condition.get("message") or "")
    return Eviction(
        reason=condition["reason"],
        at=seconds(condition.get("lastTransitionTime")),
        preemptor=named[1] if named and condition["reason"] == "Preempted" else "",
    )


def _why_held(conditions: dict[str, Raw], status: Raw) -> str:
    quota = conditions.get("QuotaReserved", {})
    if quota.get("status") != "True":
        return quota.get("message") or ""
    return "; ".join(
        ": ".join(filter(None, (f"admission check {each['name']} is {each['state']}", each.get("message"))))
        for each in status.get("admissionChecks") or ()
        if each["state"] != "Ready"
    )
