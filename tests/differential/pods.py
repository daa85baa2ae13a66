"""Random pods. Values come from small sets, so that pods often meet each other's rules."""

from berth_cli.sandbox.objects import HOST, ZONE, pod
from tests.differential.storage import random_volumes
from tests.support.constraints import PREFERRED, REQUIRED

NAMESPACES = ("default", "red", "blue")
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back"), "hash": ("v1", "v2")}
NODE_LABELS = {ZONE: ("east", "west", "north"), "rack": ("r1", "r2", "r3", "r4"), "rank": ("1", "5", "x")}
NAMESPACE_LABELS = {"team": ("a", "b")}
TAINTS = (("gpu", "yes"), ("gpu", ""), ("spot", "yes"), ("node.kubernetes.io/unschedulable", ""))
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
IMAGES = ("small", "big:1", "registry.test:5000/huge", "big@sha256:abc")
PRIORITIES = {"low": -5, "middle": 10, "high": 100, "patient": 200}
CONTROLLERS = (("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController"))
GPU = "example.com/gpu"
_TOPOLOGIES = (HOST, ZONE, "rack")


def random_pod(dice, name, node_names):
    namespace = dice.choices(NAMESPACES, (4, 1, 1))[0]
    manifest = pod(name, namespace=namespace, labels=dice.labels(POD_LABELS), scheduler="default-scheduler")
    spec = manifest["spec"]
    spec |= _containers(dice)
    spec["volumes"] = random_volumes(dice) if namespace == "default" else []
    spec["tolerations"] = dice.some(0.5, 3, lambda: _toleration(dice))
    spec["affinity"] = {
        "nodeAffinity": _node_affinity(dice, node_names),
        "podAffinity": _pod_affinity(dice, 0.15),
        "podAntiAffinity": _pod_affinity(dice, 0.15),
    }
    spreads = dice.some(0.4, 3, lambda: _spread(dice))
    distinct = {(each["topologyKey"], each["whenUnsatisfiable"]): each for each in spreads}
    spec["topologySpreadConstraints"] = list(distinct.values())
    if dice.chance(0.1):
        spec["nodeSelector"] = dice.labels(NODE_LABELS, 0.4)
    if dice.chance(0.4):
        spec["priorityClassName"] = dice.choice(list(PRIORITIES))
    if dice.chance(0.05):
        spec["runtimeClassName"] = "heavy"
    if dice.chance(0.4):
        version, kind = dice.choice(CONTROLLERS)
        owner = {"apiVersion": version, "kind": kind, "name": "owner", "uid": "owner", "controller": True}
        manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def random_selector(dice, vocabulary):
    if dice.chance(0.6):
        key = dice.choice(list(vocabulary))
        return {"matchLabels": {key: dice.choice(vocabulary[key])}}
    return {"matchExpressions": dice.some(0.8, 2, lambda: _requirement(dice, vocabulary))}


def random_requests(dice):
    amounts = {"cpu": ("0", "50m", "250m", "1", "2500m"), "memory": ("0", "64Mi", "1G", "3Gi")}
    return dice.labels(amounts) | dice.labels({"ephemeral-storage": ("1Gi", "6Gi")}, 0.05)


def random_node_term(dice):
    def requirement():
        if dice.chance(0.2):
            return {"key": "rank", "operator": dice.choice(("Gt", "Lt")), "values": [dice.choice("0135")]}
        return _requirement(dice, NODE_LABELS)

    return {"matchExpressions": dice.some(0.95, 2, requirement)}


def _containers(dice):
    ports = dice.sample((80, 81, 82), 3)

    def container():
        gpus = {GPU: dice.choice("12")} if dice.chance(0.07) else {}
        made = {
            "name": f"c{dice.getrandbits(32)}",
            "image": dice.choice(IMAGES),
            "resources": {"requests": random_requests(dice) | gpus, "limits": gpus},
        }
        if ports and dice.chance(0.2):
            options = {"protocol": ("TCP", "UDP"), "hostIP": ("0.0.0.0", "10.0.0.1", "10.0.0.2")}
            made["ports"] = [{"containerPort": 8, "hostPort": ports.pop(), **dice.labels(options, 0.4)}]
        return made

    spec = {
        "containers": dice.some(1, 2, container),
        "initContainers": dice.some(
            0.2, 3, lambda: container() | dice.labels({"restartPolicy": ["Always"]}, 0.5)
        ),
    }
    if dice.chance(0.06):
        name, amount = dice.choice((("cpu", "1500m"), ("memory", "2Gi")))
        spec["resources"] = {"requests": {name: amount}}
        for each in spec["containers"] + spec["initContainers"]:
            each["resources"]["requests"].pop(name, None)  # their sum may not exceed the pod's
    return spec


def _toleration(dice):
    key, value = dice.choice(TAINTS)
    subject = dice.choices(
        ({"operator": "Exists"}, {"key": key, "operator": "Exists"}, {"key": key, "value": value}), (1, 3, 3)
    )[0]
    return subject | dice.labels({"effect": EFFECTS}, 0.4)


def _requirement(dice, vocabulary):
    key, operator = (
        dice.choice(list(vocabulary)),
        dice.choice(("In", "In", "NotIn", "Exists", "DoesNotExist")),
    )
    values = dice.sample(vocabulary[key], dice.randint(1, 2)) if "In" in operator else []
    return {"key": key, "operator": operator, "values": values}


def _node_affinity(dice, node_names):
    def by_name():
        operator = dice.choices(("In", "NotIn"), (5, 1))[0]
        return {"key": "metadata.name", "operator": operator, "values": [dice.choice([*node_names, "gone"])]}

    def term():
        named = {"matchFields": dice.some(1, 2, by_name)} if dice.chance(0.35) else {}
        return named | (random_node_term(dice) if not named or dice.chance(0.3) else {})

    affinity = {PREFERRED: dice.some(0.2, 3, lambda: {"weight": dice.randint(1, 100), "preference": term()})}
    if terms := dice.some(0.2, 2, term):
        affinity[REQUIRED] = {"nodeSelectorTerms": terms}
    return affinity


def _pod_affinity(dice, chance):
    def term():
        made = {"topologyKey": dice.choices(_TOPOLOGIES, (3, 1, 1))[0], **_peers(dice)}
        if dice.chance(0.2):
            made["namespaces"] = dice.sample(NAMESPACES, dice.randint(1, 2))
        if dice.chance(0.2):
            made["namespaceSelector"] = _namespace_selector(dice)
        if "matchLabelKeys" in made and dice.chance(0.5):
            made["mismatchLabelKeys"] = made.pop("matchLabelKeys")
        return made

    return {
        REQUIRED: dice.some(chance, 2, term),
        PREFERRED: dice.some(chance, 2, lambda: {"weight": dice.randint(1, 100), "podAffinityTerm": term()}),
    }


def _namespace_selector(dice):
    """Empty, or in need of a label: see `test_known_differences`."""
    selector = random_selector(dice, NAMESPACE_LABELS)
    if selector.get("matchExpressions"):
        selector["matchExpressions"].append({"key": "kubernetes.io/metadata.name", "operator": "Exists"})
    return selector


def _spread(dice):
    policies = dict.fromkeys(("nodeAffinityPolicy", "nodeTaintsPolicy"), ("Honor", "Ignore"))
    made = {
        "maxSkew": dice.choice((1, 1, 1, 2, 3)),
        "topologyKey": dice.choice(_TOPOLOGIES),
        "whenUnsatisfiable": dice.choices(("DoNotSchedule", "ScheduleAnyway"), (2, 1))[0],
        **dice.labels(policies, 0.4),
        **_peers(dice),
    }
    if made["whenUnsatisfiable"] == "DoNotSchedule" and dice.chance(0.25):
        made["minDomains"] = dice.randint(1, 5)
    return made


def _peers(dice):
    if dice.chance(0.05):
        return {}
    selector = random_selector(dice, {key: POD_LABELS[key] for key in ("app", "tier")})
    return {"labelSelector": selector} | ({"matchLabelKeys": ["hash"]} if dice.chance(0.2) else {})
