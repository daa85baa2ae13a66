"""Random clusters: nodes, and everything else that the random pods refer to."""

from berth_cli.sandbox.objects import HOST, namespace, node
from tests.differential import pods
from tests.differential.storage import random_storage


def random_cluster(dice):
    """Manifests, in an order in which they can be created."""
    nodes = [random_node(dice, f"n{index}") for index in range(dice.randint(2, 14))]
    return [
        *(namespace(name, dice.labels(pods.NAMESPACE_LABELS)) for name in pods.NAMESPACES[1:]),
        *nodes,
        *random_storage(dice, [each["metadata"]["name"] for each in nodes]),
        *(_priority_class(name, value) for name, value in pods.PRIORITIES.items()),
        manifest(
            "node.k8s.io/v1", "RuntimeClass", "heavy", handler="vm", overhead={"podFixed": {"cpu": "300m"}}
        ),
        *(_service(dice, f"s{index}") for index in range(dice.randint(0, 2))),
        *(_controller(dice, version, kind) for version, kind in pods.CONTROLLERS if dice.chance(0.8)),
        *(_budget(dice, f"b{index}") for index in range(dice.randint(0, 2))),
    ]


def random_status(dice, pod, started):
    """What a kubelet reports. Sometimes it is in the middle of a resize."""
    status = {"phase": "Running", "startTime": started}
    if dice.chance(0.15):
        for field, containers in (
            ("containerStatuses", "containers"),
            ("initContainerStatuses", "initContainers"),
        ):
            status[field] = [_container_status(dice, each) for each in pod["spec"].get(containers, ())]
        reason = dice.choice(("Infeasible", "Deferred"))
        status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    return status


def manifest(version, kind, name, **body):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}


def random_node(dice, name):
    taints = {
        (key, effect): {"key": key, "value": value, "effect": effect}
        for (key, value), effect in dice.some(
            0.35, 3, lambda: (dice.choice(pods.TAINTS), dice.choice(pods.EFFECTS))
        )
    }
    made = node(
        name,
        dice.choice(("2", "3900m", "8", "32")),
        dice.choices(("0", "4Gi", "15G", "64Gi"), (1, 5, 8, 8))[0],
        pods=dice.choice((2, 5, 110, 110)),
        resources=dice.labels({pods.GPU: (1, 4), "ephemeral-storage": ("5Gi", "20Gi")}, 0.6),
        labels=dice.labels(pods.NODE_LABELS, 0.85),
        taints=list(taints.values()),
        unschedulable=dice.chance(0.15),
    )
    if dice.chance(0.05):
        del made["metadata"]["labels"][HOST]
    images = (
        {"names": ["small:latest"], "sizeBytes": 30 << 20},
        {"names": ["big@sha256:abc", "big:1"], "sizeBytes": 700 << 20},
        {"names": ["registry.test:5000/huge:latest"], "sizeBytes": 3000 << 20},
    )
    made["status"]["images"] = [image for image in images if dice.chance(0.4)]
    return made


def _priority_class(name, value):
    policy = "Never" if name == "patient" else "PreemptLowerPriority"
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, preemptionPolicy=policy)


def _service(dice, name):
    # Not by `app`, on which a random pod, unlike a real one, may disagree with its controller.
    selector = dice.labels({key: pods.POD_LABELS[key] for key in ("tier", "hash")}, 0.6)
    spec = {"clusterIP": "None", "selector": selector}
    return manifest("v1", "Service", name, spec=spec)


def _controller(dice, version, kind):
    labels = {"app": dice.choice(pods.POD_LABELS["app"])}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "small"}]}}
    selector = labels if version == "v1" else {"matchLabels": labels}
    return manifest(version, kind, "owner", spec={"selector": selector, "template": template})


def _budget(dice, name):
    spec = {"minAvailable": 1, "selector": pods.random_selector(dice, pods.POD_LABELS)}
    status = {"disruptionsAllowed": dice.randint(0, 1)}
    return manifest("policy/v1", "PodDisruptionBudget", name, spec=spec, status=status)


def _container_status(dice, container):
    status = {"name": container["name"], "image": container["image"], "imageID": "", "ready": True}
    status["allocatedResources"] = pods.random_requests(dice)
    if dice.chance(0.8):
        status["resources"] = {"requests": pods.random_requests(dice)}
    return status
