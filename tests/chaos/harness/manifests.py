"""A small cluster in which every sort of room is scarce, and the things that compete for it."""

from berth_cli.sandbox import objects
from berth_cli.sandbox.objects import ZONE
from tests.devices import objects as devices
from tests.support.constraints import avoiding, container, near, skew, spread, term
from tests.volumes import objects as volumes

NODES = [f"node-{index}" for index in range(6)]
NODES_WITH_DISKS = NODES[:3]
CPUS = ("500m", "1", "1500m", "2")
LITTLE = "50m"
URGENT = "urgent"
_CARD = "example.com/card"


def node(name):
    return objects.node(name, 4, "8Gi", resources={_CARD: 1}, zone=f"zone-{NODES.index(name) % 3}")


def fixtures():
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": URGENT}}
    return [
        *map(node, NODES),
        *(objects.pod_template(f"cpu-{cpu}", cpu) for cpu in (*CPUS, LITTLE)),
        *(devices.resource_slice(name, 1) for name in NODES[-3:]),
        devices.device_class(),
        volumes.storage_class(),
        priority | {"value": 10},
    ]


def _of_app(app, **rules):
    return {"labels": {"app": app}, **rules}


PODS = {
    "plain": lambda name, cpu: objects.pod(name, cpu, "1Gi"),
    "heavy": lambda name, cpu: objects.pod(name, "500m", "4Gi"),
    "card": lambda name, cpu: objects.pod(name, cpu, resources={_CARD: 1}),
    "port": lambda name, cpu: objects.pod(name, containers=[container(port=80, cpu="250m")]),
    "loner": lambda name, cpu: objects.pod(name, "250m", **_of_app("loner", **avoiding(term("loner", ZONE)))),
    "friend": lambda name, cpu: objects.pod(name, "250m", **_of_app("friend", **near(term("friend", ZONE)))),
    "spread": lambda name, cpu: objects.pod(name, None, **_of_app("spread", **spread(skew("spread")))),
    "disk": lambda name, cpu: objects.pod(name, None, volumes=volumes.mounts(name)),
    "device": lambda name, cpu: devices.user(name, cpu=cpu),
    URGENT: lambda name, cpu: objects.pod(name, "1", priorityClassName=URGENT),
}


def request(name, cpu, count, **parameters):
    return objects.request(name, {f"cpu-{cpu}": count}, parameters=parameters)


def consumer(request, number):
    cpu = request["spec"]["podSets"][0]["podTemplateRef"]["name"].removeprefix("cpu-")
    name = request["metadata"]["name"]
    return objects.pod(f"{name}-{number}", cpu, consumes=name)


def vm(name):
    return objects.vm(name, CPUS[0], max_cpu=2, autoscaling=True)
