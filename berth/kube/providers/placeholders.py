"""Has the user's own autoscaler add the nodes, and keep the booked ones.

A pod's name follows from what it stands for, so creating it twice makes one.
"""

from collections import Counter
from collections.abc import Sequence

from berth.kube import writes
from berth.kube.api import Api, Call, Json
from berth.kube.providers import placeholder_pods as pods
from berth.kube.providers.provider import Booked, Demand, Provider, Retire, list_all
from berth.model.base import timestamp
from berth.model.kinds import PODS, REQUESTS
from berth.model.pod import has_ended, refusal_in
from berth.model.requests.order import Order
from berth.model.requests.request import Request
from berth.policy.scale_up.journal import Receipt
from berth.policy.scale_up.outcome import withdrawn
from berth.settings import Settings


class Placeholders(Provider):
    def __init__(self, settings: Settings, api: Api, now: float) -> None:
        super().__init__(settings, api, now)
        self._listed: dict[str, list[Json]] = {}
        self._pending: dict[Receipt, dict[str, Json]] = {}
        """The placeholders that `receipts` has found, by name."""

    def groups(self) -> None:
        return None

    def receipts(self, namespace: str = "") -> set[Receipt]:
        self._pods(namespace)
        return set(self._pending)

    def is_placed(self, demand: Demand) -> bool:
        own = self._pending.get(demand.receipt, {})
        return own.keys() == _wanted(demand).keys() and all(map(_is_refused, own.values()))

    def place(self, demand: Demand) -> Order | None:
        if demand.order.groups:  # another provider's
            return withdrawn(demand.order)
        wanted, own = _wanted(demand), self._pending.get(demand.receipt, {})
        image = self.settings.placeholder_image
        made = self._create([pods.placeholder(demand, *wanted[name], image) for name in wanted.keys() - own])
        self._delete([own[name] for name in own.keys() - wanted])
        kept = [own[name] for name in own.keys() & wanted]
        self._send([self._refusal(raw) for raw in kept + made if not _is_refused(raw)], harmless=404)
        return None

    def close(self, receipt: Receipt, order: Order | None, retire: Retire) -> None:
        self._delete(list(self._pending[receipt].values()))

    def needing_upkeep(self, booked: Booked) -> set[str]:
        """The namespaces whose guards are to be made or deleted."""
        missing, needless = self._guards("", booked)
        return {request.namespace for request, _ in missing} | {
            raw["metadata"]["namespace"] for raw in needless
        }

    def maintain(self, part: str, booked: Booked) -> None:
        missing, needless = self._guards(part, [each for each in booked if each[0].namespace == part])
        self._delete(needless)
        self._create(
            [pods.guard(request, node, self.settings.placeholder_image) for request, node in missing]
        )

    def _guards(self, namespace: str, booked: Booked) -> tuple[list[tuple[Request, str]], list[Json]]:
        """The guards to make, as request and node, and those to delete."""
        wanted = {
            pods.guard_name(request, node): (request, node) for request, nodes in booked for node in nodes
        }
        # A guard counts as a pod, and must not take the last place from a slot.
        full = {node for _, nodes in booked for node, has_room in nodes.items() if not has_room}
        guards = [raw for raw in self._pods(namespace) if _role(raw) == pods.GUARD]
        missing = [wanted[name] for name in wanted.keys() - {raw["metadata"]["name"] for raw in guards}]
        # One that its kubelet has turned away or evicted guards nothing, and is made anew the next time.
        needless = [raw for raw in guards if raw["metadata"]["name"] not in wanted or has_ended(raw)]
        return [(request, node) for request, node in missing if node not in full], needless

    def _pods(self, namespace: str) -> list[Json]:
        if namespace not in self._listed:
            found = list_all(self.api, PODS.resource, pods.ROLE, namespace)
            self._listed[namespace] = [raw for raw in found if _owner(raw)]
            for raw in self._listed[namespace]:
                metadata, owner = raw["metadata"], _owner(raw)
                if _role(raw) == pods.PENDING:
                    order = metadata["labels"].get(pods.ORDER_ID, "")
                    receipt = Receipt(metadata["namespace"], owner["name"], owner["uid"], order)
                    self._pending.setdefault(receipt, {})[metadata["name"]] = raw
        return self._listed[namespace]

    def _refusal(self, raw: Json) -> Call:
        """Autoscalers act only on pods that a scheduler has called unschedulable."""
        metadata = raw["metadata"]
        condition = {
            "type": "PodScheduled",
            "status": "False",
            "reason": "Unschedulable",
            "message": f"ProvisioningRequest {_owner(raw)['name']} needs a node for such a pod",
            "lastTransitionTime": timestamp(self.now),
        }
        return writes.pod_condition(
            metadata["namespace"], metadata["name"], metadata["resourceVersion"], condition
        )

    def _create(self, manifests: Sequence[Json]) -> list[Json]:
        calls = [Call("POST", PODS.resource.path(each["metadata"]["namespace"]), each) for each in manifests]
        return self._send(calls, harmless=409)

    def _delete(self, found: Sequence[Json]) -> None:
        calls = [
            Call(
                "DELETE",
                PODS.resource.path(each["namespace"], each["name"]),
                {"preconditions": {"uid": each["uid"]}, "gracePeriodSeconds": 0},
            )
            for each in (raw["metadata"] for raw in found)
        ]
        self._send(calls, harmless=404)

    def _send(self, calls: Sequence[Call], harmless: int) -> list[Json]:
        return [reply.checked() for reply in self.api.send_all(calls) if reply.status != harmless]


def _wanted(demand: Demand) -> dict[str, tuple[int, int]]:
    return {
        pods.placeholder_name(demand, index, number): (index, number)
        for index, count in Counter(slot.set for slot in demand.roomless).items()
        for number in range(count)
    }


def _role(raw: Json) -> str:
    return str(raw["metadata"]["labels"][pods.ROLE])


def _owner(raw: Json) -> Json:
    owners = raw["metadata"].get("ownerReferences") or ()
    return next((each for each in owners if each["kind"] == REQUESTS.resource.kind), {})


def _is_refused(raw: Json) -> bool:
    return bool(refusal_in(raw["status"]))
