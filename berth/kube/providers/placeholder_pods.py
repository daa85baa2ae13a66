"""The pods through which Berth speaks to an autoscaler. Each is owned by its request.

A placeholder has the size of a pod that lacks room, and is never bound, since no scheduler has its name.
A guard is bound to a booked node, and asks for no resources. So no room is ever charged twice.
"""

import hashlib

import orjson

from berth.kube.api import Json
from berth.kube.providers.provider import Demand
from berth.model.kinds import REQUESTS
from berth.model.node import HOSTNAME
from berth.model.quantity import spelled
from berth.model.requests.booking import PodSet
from berth.model.requests.request import Request

NO_SCHEDULER = "berth-placeholder"
ROLE = "berth/placeholder"
ORDER_ID = "berth/order"
PENDING, GUARD = "pending", "guard"

_SET = "berth/pod-set"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_STAY = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
_COPIED = ("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints")


def placeholder_name(demand: Demand, index: int, number: int) -> str:
    return f"berth-placeholder-{_digest(demand.receipt.key)}-{index}-{number}"


def placeholder(demand: Demand, index: int, number: int, image: str) -> Json:
    pod_set = demand.sets[index]
    shape, written = pod_set.shape, orjson.loads(pod_set.shape.text)
    spec = {field: written[field] for field in _COPIED if field in written}
    own = {_SET: f"{_digest(demand.receipt.key)}-{index}"}
    # An autoscaler takes booked room for free room, so the placeholder must refuse the nodes that have any.
    booked = {
        "labelSelector": {"matchLabels": {ROLE: GUARD}},
        "namespaceSelector": {},
        "topologyKey": HOSTNAME,
    }
    _require(spec, "podAntiAffinity", booked)
    if pod_set.domain is not None:
        spec["nodeSelector"] = shape.node_selector | {pod_set.topology: pod_set.domain}
    elif pod_set.topology:
        _require(
            spec, "podAffinity", {"labelSelector": {"matchLabels": own}, "topologyKey": pod_set.topology}
        )
    amounts = {name: spelled(name, amount) for name, amount in shape.requests.items() if name != "pods"}
    limited = {name: each for name, each in amounts.items() if name not in ("cpu", "memory")}
    container = {
        "resources": {"requests": amounts, "limits": limited},
        "ports": [
            {"containerPort": each.port, "hostPort": each.port, "protocol": each.protocol}
            for each in shape.ports
        ],
    }
    labels = _labels_that_matter(demand.sets, pod_set) | own | {ROLE: PENDING, ORDER_ID: demand.order.id}
    return _pod(demand.request, placeholder_name(demand, index, number), labels, image, container, spec)


def guard_name(request: Request, node: str) -> str:
    return f"berth-guard-{_digest(f'{request.uid}/{node}')}"


def guard(request: Request, node: str, image: str) -> Json:
    spec = {"nodeName": node, "tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}
    # Spelt out, so that a LimitRange adds no default.
    container = {"resources": {"requests": {"cpu": "0", "memory": "0"}}}
    return _pod(request, guard_name(request, node), {ROLE: GUARD}, image, container, spec)


def _labels_that_matter(sets: tuple[PodSet, ...], pod_set: PodSet) -> dict[str, str]:
    """Those that the request's own rules select by. Others could draw Services and webhooks to the pod."""
    keys: set[str] = set()
    for shape in (each.shape for each in sets):
        terms = (*shape.affinity.pod_affinity.required, *shape.affinity.pod_anti_affinity.required)
        selectors = [each.label_selector for each in terms]
        selectors += [each.label_selector for each in shape.topology_spread_constraints]
        keys.update(each.key for selector in selectors if selector for each in selector.match_expressions)
    return {key: value for key, value in pod_set.shape.labels.items() if key in keys}


def _require(spec: Json, sort: str, term: Json) -> None:
    spec.setdefault("affinity", {}).setdefault(sort, {}).setdefault(_REQUIRED, []).append(term)


def _pod(
    request: Request, name: str, labels: dict[str, str], image: str, container: Json, spec: Json
) -> Json:
    owner = {
        "apiVersion": REQUESTS.resource.api_version,
        "kind": REQUESTS.resource.kind,
        "name": request.name,
        "uid": request.uid,
        "controller": True,
    }
    restricted = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "runAsUser": 65535,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return {
        "metadata": {
            "name": name,
            "namespace": request.namespace,
            "labels": labels,
            "annotations": _STAY,
            "ownerReferences": [owner],
        },
        "spec": {
            "schedulerName": NO_SCHEDULER,
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "pause", "image": image, "securityContext": restricted, **container}],
            **spec,
        },
    }


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
