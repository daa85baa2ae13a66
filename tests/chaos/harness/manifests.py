"""A small cluster in which every sort of room is scarce, and the things that compete for it."""

from berth.kube.providers.sandbox import GROUP_LABEL, sandbox_group
from berth_cli.sandbox import objects
from berth_cli.sandbox.objects import HOST, ZONE
from tests.chaos.checker.picture import GANG_SIZE, TOPOLOGY, name_of, uid_of
from tests.devices import objects as devices
from tests.support.constraints import avoiding, container, near, skew, spread, term
from tests.volumes import objects as volumes

NODES = [f"node-{index}" for index in range(6)]
NODES_WITH_DISKS = NODES[:3]
CPUS = ("500m", "1", "1500m", "2")
LITTLE = "50m"
URGENT = "urgent"
PACKER = "packer"
"""The scheduler name of the second profile."""
POOL = "pool"
"""The node group, and the taint and the template of its nodes."""
CARD = "example.com/card"
_MAY_MIGRATE = "autoscaling.neon.tech/auto-migration-enabled"


def node(name):
    return objects.node(name, 4, "8Gi", resources={CARD: 1}, zone=f"zone-{NODES.index(name) % 3}")


def partitioned(name):
    """A GPU that is used whole or in halves. First fit comes to the whole after it has taken a half."""
    parts = {"half-0": 1, "whole": 2, "half-1": 1}
    offered = [devices.partition(devices.device(part), "gpu", slices=size) for part, size in parts.items()]
    return devices.resource_slice(name, offered, sets=[devices.counters("gpu", slices=2)])


def node_group():
    capacity = {"cpu": "4", "memory": "8Gi", "taints": f"{POOL}=:NoSchedule"}
    return sandbox_group(POOL, "kube-system", capacity, delay=1)


def priority_class():
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": URGENT},
        "value": 10,
    }


def fixtures():
    return [
        *map(node, NODES),
        *(objects.pod_template(f"cpu-{cpu}", cpu) for cpu in (*CPUS, LITTLE)),
        objects.pod_template("card", LITTLE, resources={CARD: 1}),
        objects.pod_template(POOL, 2, nodeSelector={GROUP_LABEL: POOL}, tolerations=[{"key": POOL}]),
        *(devices.resource_slice(name, [devices.shared("gpu-0")]) for name in NODES[:2]),
        partitioned(NODES[2]),
        *(devices.resource_slice(name, 1) for name in NODES[-2:]),
        devices.device_class(),
        volumes.storage_class(),
        priority_class(),
    ]


def _of_app(app, **rules):
    return {"labels": {"app": app}, **rules}


PODS = {
    "plain": lambda name, cpu: objects.pod(name, cpu, "1Gi"),
    "heavy": lambda name, cpu: objects.pod(name, "500m", "4Gi"),
    "card": lambda name, cpu: objects.pod(name, cpu, resources={CARD: 1}),
    "port": lambda name, cpu: objects.pod(name, containers=[container(port=80, cpu="250m")]),
    "loner": lambda name, cpu: objects.pod(name, "250m", **_of_app("loner", **avoiding(term("loner", ZONE)))),
    "friend": lambda name, cpu: objects.pod(name, "250m", **_of_app("friend", **near(term("friend", ZONE)))),
    "spread": lambda name, cpu: objects.pod(name, None, **_of_app("spread", **spread(skew("spread")))),
    "disk": lambda name, cpu: objects.pod(name, None, volumes=volumes.mounts(name)),
    "device": lambda name, cpu: devices.user(name, cpu=cpu),
    "share": lambda name, cpu: devices.user(name, cpu=LITTLE),
    "packed": lambda name, cpu: objects.pod(name, cpu, scheduler=PACKER),
    URGENT: lambda name, cpu: objects.pod(name, "2", priorityClassName=URGENT),
}


def device_claim(name):
    """Two shares fit on a shared device, and leave too little for a third."""
    return devices.claim(name, devices.wanting(memory="400" if "share" in name else None))


def request(name, template, count, **parameters):
    sort = objects.ATOMIC_SCALE_UP if template == POOL else objects.CHECK_CAPACITY
    return objects.request(name, {template: count}, request_class=sort, parameters=parameters)


def template_of(request):
    return request["spec"]["podSets"][0]["podTemplateRef"]["name"]


def consumer(request, spec, number, host=None):
    """`spec` is that of the request's template."""
    pod = objects.pod(f"{name_of(request)}-{number}", consumes=name_of(request))
    return pod | {"spec": spec | ({"nodeSelector": {HOST: host}} if host else {})}


def _gang(size, cpu, annotations=None, **options):
    return objects.pod("", cpu, annotations={GANG_SIZE: str(size)} | (annotations or {}), **options)


JOBS = {
    "gang": lambda name, size, cpu: _gang(size, cpu),
    "gang-in-a-zone": lambda name, size, cpu: _gang(size, cpu, {TOPOLOGY: ZONE}),
    "gang-of-shares": lambda name, size, cpu: _gang(size, LITTLE, **devices.from_template("unused")),
    "gang-booked": lambda name, size, cpu: _gang(size, cpu, consumes=name),
    "gang-urgent": lambda name, size, cpu: _gang(size, "500m", priorityClassName=URGENT),
    "booked": lambda name, size, cpu: objects.pod("", cpu, consumes=name),
}
"""The pod of each sort of Job. A booked Job has a request of its own name."""


def job(sort, name, size, cpu):
    return objects.job(name, JOBS[sort](name, size, cpu), size)


def member(job, number):
    """The pod that a Job's controller makes. A claim has the name of its pod."""
    name, template = f"{name_of(job)}-{number}", job["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name_of(job), "uid": uid_of(job)}
    pod = objects.pod(name, annotations=template["metadata"].get("annotations"))
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    claims = devices.user(name)["spec"]["resourceClaims"] if "resourceClaims" in template["spec"] else []
    return pod | {"spec": template["spec"] | {"resourceClaims": claims}}


def vm(name):
    return objects.vm(name, CPUS[0], max_cpu=2, autoscaling=True, labels={_MAY_MIGRATE: "true"})
