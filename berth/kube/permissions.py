"""Everything that Berth asks of the API server. `berth doctor` and the Helm chart's roles share this list."""

from collections.abc import Iterable
from typing import NamedTuple

from berth.kube import kube_scheduler
from berth.kube.leases import LEASES, lease_names
from berth.kube.messages import Json
from berth.kube.providers import cluster_api
from berth.kube.providers.provider import DAEMON_SETS
from berth.kube.providers.sandbox import CONFIG_MAPS
from berth.kube.writes import EVENTS
from berth.model import kinds
from berth.model.resource import Resource
from berth.settings import Settings


class Permission(NamedTuple):
    group: str
    resource: str
    """The plural, with any subresource after a slash."""
    verbs: tuple[str, ...]
    purpose: str
    namespace: str = ""
    """Empty for the whole cluster."""
    names: tuple[str, ...] = ()
    """Empty for every object."""
    optional: bool = False
    """Berth works without it, and only knows less."""


def _may(verbs: str, resource: Resource, purpose: str, subresource: str = "") -> Permission:
    group = resource.api_version.rpartition("/")[0]
    name = f"{resource.plural}/{subresource}" if subresource else resource.plural
    return Permission(group, name, tuple(verbs.split()), purpose)


READS = tuple(
    dict.fromkeys(
        _may("list watch", kind.resource, "follow the cluster")._replace(optional=kind.optional)
        for kind in kinds.KINDS.values()
    )
)
"""All that the watchers need."""

WRITES = (
    _may("get", kinds.PODS.resource, "settle conflicts"),
    _may("create", kinds.PODS.resource, "bind pods", "binding"),
    _may("patch", kinds.PODS.resource, "say why a pod waits", "status"),
    _may("delete", kinds.PODS.resource, "preempt"),
    _may("create", EVENTS, "write Events"),
    _may("patch", kinds.VOLUME_CLAIMS.resource, "bind volumes"),
    _may("patch", kinds.VOLUMES.resource, "bind volumes"),
    _may("get patch", kinds.CLAIMS.resource, "allocate devices"),
    _may("patch", kinds.CLAIMS.resource, "allocate devices", "status"),
    # From Kubernetes 1.36, a write to a claim's `allocation` or `reservedFor` is also checked against this.
    _may("patch", kinds.CLAIMS.resource, "allocate devices", "binding"),
    _may("create delete", kinds.CLAIMS.resource, "serve extended resources by devices"),
    _may("create patch", kinds.CONTEXTS.resource, "negotiate with device drivers"),
    _may("get delete", kinds.REQUESTS.resource, "answer requests"),
    _may("patch", kinds.REQUESTS.resource, "answer requests", "status"),
    _may("get patch", kinds.VMS.resource, "record permits"),
    _may("create delete", kinds.MIGRATIONS.resource, "move VMs"),
    *(
        _may("patch", kind.resource, "keep PodGroups' status", subresource)._replace(optional=True)
        # Volcano's CRD keeps the status in the object itself.
        for kind, subresource in (
            (kinds.POD_GROUPS, "status"),
            (kinds.VOLCANO_GROUPS, "status"),
            (kinds.VOLCANO_GROUPS, ""),
        )
    ),
)
"""The writes, and the reads that settle their conflicts."""

GANG_ORDERS = (
    _may("create", kinds.REQUESTS.resource, "order nodes for gangs"),
    _may("create delete", kinds.POD_TEMPLATES.resource, "order nodes for gangs"),
)

_GUARD = _may("get", LEASES, "stand back from kube-scheduler")._replace(
    namespace=kube_scheduler.NAMESPACE, names=(kube_scheduler.NAME,)
)


def permissions(settings: Settings) -> list[Permission]:
    """What a Berth with these settings needs."""
    if settings.shadow:
        return list(READS)
    namespace, names = settings.lease_namespace, lease_names(settings.scheduler_names)
    return [
        *READS,
        *WRITES,
        *_provider_permissions(settings),
        *(GANG_ORDERS if settings.scale_up_gangs else ()),
        # RBAC cannot limit `create` by name.
        _may("create", LEASES, "hold its Lease")._replace(namespace=namespace),
        _may("get update", LEASES, "hold its Lease")._replace(namespace=namespace, names=names),
        *([_GUARD] if kube_scheduler.is_guarded(settings) else []),
    ]


def _provider_permissions(settings: Settings) -> list[Permission]:
    daemons = _may("list", DAEMON_SETS, "plan new nodes")
    groups = (cluster_api.DEPLOYMENTS, cluster_api.SETS)
    return {
        "none": [],
        "cluster-api": [
            daemons,
            *(_may("list patch", each, "record orders") for each in groups),
            *(_may("patch", each, "resize node groups", "scale") for each in groups),
            _may("list patch", cluster_api.MACHINES, "take nodes back"),
            _may("get", cluster_api.MACHINE_TEMPLATES, "plan new nodes"),
        ],
        "placeholders": [daemons, _may("create", kinds.PODS.resource, "make placeholders")],
        "sandbox": [
            daemons,
            _may("list create patch", CONFIG_MAPS, "resize node groups")._replace(
                namespace=settings.lease_namespace
            ),
            _may("create delete", kinds.NODES.resource, "play a cloud"),
        ],
    }[settings.provider]


def rbac_rules(wanted: Iterable[Permission], namespace: str = "") -> list[Json]:
    """The `rules` of the ClusterRole or, given a namespace, of the Role there."""
    verbs: dict[tuple[str, str, tuple[str, ...]], set[str]] = {}
    for each in wanted:
        if each.namespace == namespace:
            verbs.setdefault((each.group, each.resource, each.names), set()).update(each.verbs)
    resources: dict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for (group, resource, names), allowed in sorted(verbs.items()):
        resources.setdefault((group, tuple(sorted(allowed)), names), []).append(resource)
    return [
        {"apiGroups": [group], "resources": listed, "verbs": list(allowed)}
        | ({"resourceNames": list(names)} if names else {})
        for (group, allowed, names), listed in resources.items()
    ]
