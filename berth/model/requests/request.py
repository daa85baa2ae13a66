"""A ProvisioningRequest."""

from typing import Self

from berth.model.base import Part, Raw, SlimModel, qualified, seconds
from berth.model.gangs.orders import cut_gang
from berth.model.quantity import Amounts
from berth.model.requests.consumer import request_ticket, workload_ticket

API_VERSION = "autoscaling.x-k8s.io/v1"
DETAIL_PREFIX = "berth/"
RECORD = f"{DETAIL_PREFIX}booking"

ACCEPTED = "Accepted"
PROVISIONED = "Provisioned"
FAILED = "Failed"
BOOKING_EXPIRED = "BookingExpired"
BOOKING_DEGRADED = "BookingDegraded"

# Other parameters are for other controllers, and may hold anything.
PARAMETERS = ("BookingSeconds", "ValidUntilSeconds", "noRetry", "processorInstance")


class Condition(Part):
    """Kept whole, since a status write replaces the list."""

    type: str
    status: str
    reason: str
    message: str
    last_transition_time: str
    observed_generation: int | None = None

    def as_json(self) -> Raw:
        return self.model_dump(by_alias=True, exclude_none=True)


class Domain(Part):
    """The topology domain of one booked pod set."""

    requests: Amounts
    label: str = ""
    """Empty if the set requires none."""
    value: str = ""


class Request(SlimModel):
    uid: str
    namespace: str
    name: str
    version: str = ""
    created: int = 0
    terminating: bool = False
    class_name: str = ""
    pod_sets: tuple[tuple[str, int], ...] = ()
    """Each set's template and count."""
    parameters: dict[str, str] = {}
    workload: str = ""
    """The Kueue Workload that owns it."""
    gang: str = ""
    """The key of the gang for which Berth made it."""
    conditions: tuple[Condition, ...] = ()
    details: dict[str, str] = {}
    """Berth's own keys of `provisioningClassDetails`."""
    domains: tuple[Domain, ...] = ()
    """Only in a snapshot, which has these in place of the record."""

    @property
    def title(self) -> str:
        return qualified(self.namespace, self.name)

    @property
    def pod_count(self) -> int:
        return sum(count for _, count in self.pod_sets)

    @property
    def tickets(self) -> tuple[str, ...]:
        own = request_ticket(self.namespace, self.name)
        return (own, workload_ticket(self.namespace, self.workload)) if self.workload else (own,)

    @property
    def ended_at(self) -> int | None:
        """When it failed or its booking expired. Neither is ever taken back."""
        return self.since(FAILED) or self.since(BOOKING_EXPIRED)

    @property
    def is_over(self) -> bool:
        """An expired booking goes on for its job as long as the status has its record."""
        return bool(self.since(FAILED) or (self.since(BOOKING_EXPIRED) and RECORD not in self.details))

    def condition(self, type: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == type), None)

    def since(self, type: str) -> int | None:
        """When the condition became true, if it is."""
        found = self.condition(type)
        return max(seconds(found.last_transition_time), 1) if found and found.status == "True" else None

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
        workloads = [
            owner["name"]
            for owner in metadata.get("ownerReferences") or ()
            if owner["kind"] == "Workload" and owner["apiVersion"].startswith("kueue.x-k8s.io/")
        ]
        details = status.get("provisioningClassDetails") or {}
        request = cls(
            uid=metadata["uid"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            version=metadata.get("resourceVersion", ""),
            created=seconds(metadata.get("creationTimestamp")),
            terminating=bool(metadata.get("deletionTimestamp")),
            class_name=spec["provisioningClassName"],
            pod_sets=tuple((each["podTemplateRef"]["name"], each["count"]) for each in spec["podSets"]),
            parameters={
                key: value for key, value in (spec.get("parameters") or {}).items() if key in PARAMETERS
            },
            workload=workloads[0] if workloads else "",
            gang=cut_gang(metadata),
            conditions=status.get("conditions") or (),
            details={key: value for key, value in details.items() if key.startswith(DETAIL_PREFIX)},
        )
        for condition in request.conditions:
            seconds(condition.last_transition_time)  # an unreadable time is reported here, not met later
        return request
