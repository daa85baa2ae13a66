"""Node groups with no machines: ConfigMaps, whose Node objects appear after a delay. For demos and tests."""

from collections.abc import Mapping
from functools import cached_property
from itertools import count, islice

from berth.kube.api import MERGE_PATCH, Call, Json
from berth.kube.providers import annotations
from berth.kube.providers.provider import Booked, list_all
from berth.kube.providers.resizing import Group, Resizing
from berth.model.kinds import NODES
from berth.model.node import HOSTNAME, Node
from berth.model.node_group import Member
from berth.model.quantity import spelled
from berth.model.resource import Resource

CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", True)
GROUP_LABEL = "berth/sandbox-group"

_USUAL_DELAY = "2"
_USUAL_GROUPS = {
    "berth-cpu": {"cpu": "16", "memory": "64Gi"},
    "berth-gpu": {"cpu": "64", "memory": "512Gi", "gpu-count": "8"},
}


def sandbox_group(
    name: str, namespace: str, capacity: Mapping[str, str], largest: int = 100, delay: float | None = None
) -> Json:
    """`capacity` has the scale-from-zero annotations, without their prefix."""
    own = {annotations.CAPACITY + key: value for key, value in capacity.items()}
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": {GROUP_LABEL: ""},
        "annotations": own | {annotations.LARGEST: str(largest)},
    }
    data = {} if delay is None else {"delay": str(delay)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


class Sandbox(Resizing):
    def read(self) -> list[Group]:
        namespace = self.settings.lease_namespace
        if not (found := self._config_maps()):
            usual = (sandbox_group(name, namespace, shape) for name, shape in _USUAL_GROUPS.items())
            self._create([Call("POST", CONFIG_MAPS.path(namespace), each) for each in usual])
            found = self._config_maps()
        return [self._group(raw) for raw in found]

    def template(self, group: Group) -> Node | None:
        return annotations.template(group.annotations, {}, {GROUP_LABEL: group.name})

    def resizing(self, group: Group, size: int) -> Call:
        data = {"replicas": str(size), "resized": str(self.now)}
        return Call("PATCH", group.path, {"metadata": group.fence, "data": data}, MERGE_PATCH)

    def removal(self, group: Group, member: Member) -> Call:
        return Call("DELETE", NODES.resource.path(name=member.name), {"preconditions": {"uid": member.uid}})

    def needing_upkeep(self, booked: Booked) -> set[str]:
        short = {name for name, group in self.by_name.items() if group.size > len(group.members)}
        return super().needing_upkeep(booked) | short

    def maintain(self, part: str, booked: Booked) -> float | None:
        """Also creates the group's missing Nodes once its delay has passed, as a cloud would."""
        super().maintain(part, booked)
        if (group := self.by_name.get(part)) is None:
            return None
        missing = group.size - len(group.members)
        if missing <= 0 or not (template := self.describe(group, with_template=True).template):
            return None
        data = group.raw["data"]
        ready_at = float(data.get("resized", 0)) + float(data.get("delay", _USUAL_DELAY))
        if self.now < ready_at:
            return ready_at
        # The first free names, so that two who do this at once make the same nodes.
        taken = {each.node for each in group.members}
        names = (name for number in count() if (name := f"{group.name}-{number}") not in taken)
        nodes = [_node(name, template) for name in islice(names, missing)]
        self._create([Call("POST", NODES.resource.path(), each) for each in nodes])
        return None

    def _config_maps(self) -> list[Json]:
        path = CONFIG_MAPS.path(self.settings.lease_namespace)
        return list(
            self.api.send(Call("GET", path, params={"labelSelector": GROUP_LABEL})).checked()["items"]
        )

    @cached_property
    def _nodes(self) -> list[Node]:
        return [Node.cut(raw) for raw in list_all(self.api, NODES.resource, GROUP_LABEL)]

    def _group(self, raw: Json) -> Group:
        name, data = raw["metadata"]["name"], raw.get("data") or {}
        path = CONFIG_MAPS.path(self.settings.lease_namespace, name)
        members = tuple(
            Member(each.name, each.name, each.uid) for each in self._nodes if each.labels[GROUP_LABEL] == name
        )
        try:
            float(data.get("delay", 0)), float(data.get("resized", 0))
            return Group(name, path, raw, int(data.get("replicas", 0)), members)
        except ValueError:
            return Group(name, path, raw, 0, members, problem="its replicas or delay is not a number")

    def _create(self, calls: list[Call]) -> None:
        for reply in self.api.send_all(calls):
            if reply.status != 409:
                reply.checked()


def _node(name: str, template: Node) -> Json:
    room = {resource: spelled(resource, amount) for resource, amount in template.allocatable.items()}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return {
        "metadata": {"name": name, "labels": template.labels | {HOSTNAME: name}},
        "spec": {"taints": [taint.model_dump() for taint in template.taints]},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    }
