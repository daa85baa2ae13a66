"""Has the user's own autoscaler add the nodes, and keep the booked ones.

A pod's name follows from what it stands for, so creating it twice makes one.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from berth.kube import writes
from berth.kube.api import Call, Json
from berth.kube.providers import placeholder_pods as pods
from berth.kube.providers.provider import Booked, Demand, Provider, Retire, list_all
from berth.model.kinds import PODS, REQUESTS
from berth.model.pod import refusal_in
from berth.model.requests.order import Order
from berth.policy.scale_up.journal import Receipt
from berth.policy.scale_up.outcome import withdrawn

MOST_PLACEHOLDERS = 5000


class Placeholders(Provider):
    def groups(self) -> None:
        return None

    def receipts(self) -> set[Receipt]:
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

    def tend(self, booked: Booked) -> float:
        wanted = {
            pods.guard_name(request, node): (request, node) for request, nodes in booked for node in nodes
        }
        # A guard counts as a pod, and must not take the last place from a slot.
        full = {node for _, nodes in booked for node, has_room in nodes.items() if not has_room}
        guards = {raw["metadata"]["name"]: raw for raw in self._pods if _role(raw) == pods.GUARD}
        # One that its kubelet has turned away or evicted guards nothing, and is made anew in the next pass.
        ended = {
            name for name, raw in guards.items() if raw["status"].get("phase") in ("Failed", "Succeeded")
        }
        self._delete([guards[name] for name in (guards.keys() - wanted) | ended])
        image = self.settings.placeholder_image
        missing = [wanted[name] for name in wanted.keys() - guards]
        self._create([pods.guard(request, node, image) for request, node in missing if node not in full])
        return float("inf")

    @cached_property
    def _pods(self) -> list[Json]:
        return [raw for raw in list_all(self.api, PODS.resource, pods.ROLE) if _owner(raw)]

    @cached_property
    def _pending(self) -> dict[Receipt, dict[str, Json]]:
        found: dict[Receipt, dict[str, Json]] = {}
        for raw in self._pods:
            metadata, owner = raw["metadata"], _owner(raw)
            if _role(raw) == pods.PENDING:
                order = metadata["labels"].get(pods.ORDER_ID, "")
                receipt = Receipt(metadata["namespace"], owner["name"], owner["uid"], order)
                found.setdefault(receipt, {})[metadata["name"]] = raw
        return found

    def _refusal(self, raw: Json) -> Call:
        """Autoscalers act only on pods that a scheduler has called unschedulable."""
        metadata = raw["metadata"]
        condition = {
            "type": "PodScheduled",
            "status": "False",
            "reason": "Unschedulable",
            "message": f"ProvisioningRequest {_owner(raw)['name']} needs a node for such a pod",
            "lastTransitionTime": writes.timestamp(self.now),
        }
        return writes.pod_condition(
            metadata["namespace"], metadata["name"], metadata["resourceVersion"], condition
        )

    def _create(self, manifests: Sequence[Json]) -> list[Json]:
        calls = [Call("POST", PODS.resource.path(each["metadata"]["namespace"]), each) for each in manifests]
        return self._send(calls, harmless=409)

    def _delete(self, doomed: Sequence[Json]) -> None:
        calls = [
            Call(
                "DELETE",
                PODS.resource.path(each["namespace"], each["name"]),
                {"preconditions": {"uid": each["uid"]}, "gracePeriodSeconds": 0},
            )
            for each in (raw["metadata"] for raw in doomed)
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
