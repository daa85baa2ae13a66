"""Cluster API's MachineDeployments, and MachineSets that have none, in whichever version is served."""

from collections import defaultdict
from functools import cached_property

from berth.kube.api import MERGE_PATCH, Call, Json
from berth.kube.providers import annotations
from berth.kube.providers.provider import list_all
from berth.kube.providers.resizing import JOURNAL, Group, Resizing
from berth.model.base import timestamp
from berth.model.node import Node
from berth.model.node_group import Member
from berth.model.resource import Resource

_API_GROUP = "cluster.x-k8s.io"
DEPLOYMENTS = Resource(f"{_API_GROUP}/v1beta2", "MachineDeployment", "machinedeployments", True)
SETS = Resource(f"{_API_GROUP}/v1beta2", "MachineSet", "machinesets", True)
MACHINES = Resource(f"{_API_GROUP}/v1beta2", "Machine", "machines", True)
MACHINE_TEMPLATES = Resource(f"infrastructure.{_API_GROUP}/v1beta2", "", "*", True)
"""Each infrastructure provider has a kind of its own."""

DELETE_MACHINE = f"{_API_GROUP}/delete-machine"
_MOST_NAMED = 5
_NODE_LABEL_DOMAINS = ("node-role.kubernetes.io", "node-restriction.kubernetes.io", "node.cluster.x-k8s.io")


class ClusterApi(Resizing):
    def problem(self) -> str:
        wanted, found = self.settings.cluster_name, self._candidates
        if wanted and not found:
            others = f"; there is {_listed(self._clusters)}" if self._clusters else ""
            return f'no Cluster API cluster is named "{wanted}", as BERTH_CLUSTER_NAME has it{others}'
        if len(found) > 1:
            return (
                f"there are {len(found)} Cluster API clusters ({_listed(found)}), "
                "and BERTH_CLUSTER_NAME does not say which is this one"
            )
        return ""

    def read(self) -> list[Group]:
        sets = self._list(SETS)
        found = [(DEPLOYMENTS, raw) for raw in self._list(DEPLOYMENTS)]
        found += [(SETS, raw) for raw in sets if not _owner(raw, DEPLOYMENTS)]
        found = [(resource, raw) for resource, raw in found if _is_managed(raw)]
        members = self._members(sets) if found else {}
        return [self._group(resource, raw, members) for resource, raw in found]

    def template(self, group: Group) -> Node | None:
        machine = (group.raw.get("spec") or {}).get("template") or {}
        labels = {
            key: value
            for key, value in ((machine.get("metadata") or {}).get("labels") or {}).items()
            if key.partition("/")[0].endswith(_NODE_LABEL_DOMAINS)
        }
        status = self._infrastructure(group, (machine.get("spec") or {}).get("infrastructureRef") or {})
        for key, field in (("arch", "architecture"), ("os", "operatingSystem")):
            if value := (status.get("nodeInfo") or {}).get(field):
                labels[f"kubernetes.io/{key}"] = value
        return annotations.template(group.annotations, status.get("capacity") or {}, labels)

    def resizing(self, group: Group, size: int) -> Call:
        body = {"metadata": group.fence, "spec": {"replicas": size}}
        return Call("PATCH", f"{group.path}/scale", body, MERGE_PATCH)

    def removal(self, group: Group, member: Member) -> Call:
        path = self._served(MACHINES).path(group.raw["metadata"]["namespace"], member.name)
        body = {"metadata": {"uid": member.uid, "annotations": {DELETE_MACHINE: timestamp(self.now)}}}
        return Call("PATCH", path, body, MERGE_PATCH)

    @cached_property
    def _clusters(self) -> set[str]:
        """Machines count too: a management cluster may have no group of its own, only a control plane."""
        found = {_cluster_of(raw) for each in (DEPLOYMENTS, SETS, MACHINES) for raw in self._list(each)}
        return found - {""}

    @cached_property
    def _candidates(self) -> set[str]:
        """The clusters that this one may be."""
        wanted = self.settings.cluster_name
        return {each for each in self._clusters if wanted in ("", each, each.partition("/")[2])}

    def _is_of_this_cluster(self, raw: Json) -> bool:
        if self.problem():
            return False
        return not self.settings.cluster_name or _cluster_of(raw) in self._candidates

    @cached_property
    def _lists(self) -> dict[Resource, list[Json]]:
        return {}

    @cached_property
    def _version(self) -> str:
        return self._preferred(_API_GROUP)

    def _preferred(self, api_group: str) -> str:
        found = self.api.get(f"/apis/{api_group}")
        return str(found["preferredVersion"]["groupVersion"]) if found else ""

    def _served(self, resource: Resource) -> Resource:
        return resource._replace(api_version=self._version)

    def _list(self, resource: Resource) -> list[Json]:
        if resource not in self._lists:
            self._lists[resource] = list_all(self.api, self._served(resource)) if self._version else []
        return self._lists[resource]

    def _group(self, resource: Resource, raw: Json, members: dict[str, list[Member]]) -> Group:
        metadata, spec = raw["metadata"], raw.get("spec") or {}
        name = _title(resource, raw, metadata["name"])
        path = self._served(resource).path(metadata["namespace"], metadata["name"])
        group = Group(name, path, raw, spec.get("replicas") or 0, tuple(members.get(name, ())))
        group.is_own = self._is_of_this_cluster(raw)
        if spec.get("paused") or f"{_API_GROUP}/paused" in group.annotations:
            group.problem = "it is paused"
        elif metadata.get("deletionTimestamp"):
            group.problem = "it is being deleted"
        return group

    def _members(self, sets: list[Json]) -> dict[str, list[Member]]:
        """By group, newest first, less those that are on their way out."""
        parents = {_title(SETS, raw, raw["metadata"]["name"]): _owner(raw, DEPLOYMENTS) for raw in sets}
        members = defaultdict(list)
        machines = sorted(self._list(MACHINES), key=lambda raw: raw["metadata"]["creationTimestamp"])
        for raw in reversed(machines):
            metadata = raw["metadata"]
            if metadata.get("deletionTimestamp") or DELETE_MACHINE in (metadata.get("annotations") or {}):
                continue
            owner = _owner(raw, SETS)
            labelled = (metadata.get("labels") or {}).get(f"{_API_GROUP}/deployment-name")
            group = parents.get(owner) or (_title(DEPLOYMENTS, raw, labelled) if labelled else owner)
            node = ((raw.get("status") or {}).get("nodeRef") or {}).get("name", "")
            members[group].append(Member(metadata["name"], node, metadata["uid"]))
        return members

    def _infrastructure(self, group: Group, reference: Json) -> Json:
        """The status of the machine template. It need not exist yet, nor be readable."""
        if not (reference.get("kind") and reference.get("name")):
            return {}
        version = reference.get("apiVersion") or (
            self._preferred(reference["apiGroup"]) if reference.get("apiGroup") else ""
        )
        if not version:
            return {}
        resource = Resource(version, reference["kind"], f"{reference['kind'].lower()}s", True)
        reply = self.api.send(
            Call("GET", resource.path(group.raw["metadata"]["namespace"], reference["name"]))
        )
        return {} if reply.status in (403, 404) else reply.checked().get("status") or {}


def _is_managed(raw: Json) -> bool:
    own = raw["metadata"].get("annotations") or {}
    return own.get(annotations.LARGEST, "0") != "0" or JOURNAL in own


def _cluster_of(raw: Json) -> str:
    """As namespace/name."""
    metadata = raw["metadata"]
    labelled = (metadata.get("labels") or {}).get(f"{_API_GROUP}/cluster-name")
    name = (raw.get("spec") or {}).get("clusterName") or labelled
    return f"{metadata['namespace']}/{name}" if name else ""


def _listed(clusters: set[str]) -> str:
    return ", ".join(sorted(clusters)[:_MOST_NAMED]) + (", ..." if len(clusters) > _MOST_NAMED else "")


def _owner(raw: Json, resource: Resource) -> str:
    owners = raw["metadata"].get("ownerReferences") or ()
    return next((_title(resource, raw, each["name"]) for each in owners if each["kind"] == resource.kind), "")


def _title(resource: Resource, beside: Json, name: str) -> str:
    return f"{resource.kind}/{beside['metadata']['namespace']}/{name}"
