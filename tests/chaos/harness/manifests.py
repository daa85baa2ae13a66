"""A small cluster in which every sort of room is scarce, and the things that compete for it."""

from berth.kube.providers.sandbox import GROUP_LABEL, sandbox_group
from berth_cli.sandbox import objects
from berth_cli.sandbox.objects import HOST, ZONE
from tests.chaos.checker.devices import DRIVEN, UNLIMITED
from tests.chaos.checker.picture import (
    GANG_SIZE,
    GROUP_SIZE,
    TOPOLOGY,
    gang_size_of,
    name_of,
    namespace_of,
    uid_of,
)
from tests.devices import driver
from tests.devices import objects as devices
from tests.gangs.objects import COSCHEDULING, VOLCANO, pod_group
from tests.support.constraints import avoiding, container, near, skew, spread, term
from tests.volumes import objects as volumes

NODES = [f"node-{index}" for index in range(6)]
NODE_CPUS = 4
NODES_WITH_DISKS = NODES[:3]
CPUS = ("500m", "1", "1500m", "2")
LITTLE = "50m"
URGENT = "urgent"
PACKER = "packer"
"""The scheduler name of the second profile."""
POOL = "pool"
"""The node group, and the taint and the template of its nodes."""
CARD = "example.com/card"
DEVICES = "devices"
"""The template of the requests that book devices."""
SLOW, COSTLY = "slow", "costly"
"""The namespaces of two tenants. The first one's Bindings meet a slow webhook."""
_IN_GROUP, _IN_VOLCANO_GROUP = "scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name"
_TEMPLATE = "resourceClaimTemplateName"
MAY_MIGRATE = "autoscaling.neon.tech/auto-migration-enabled"


def node(name):
    labels = {DRIVEN: "gpu-0"} if name in NODES[2:] else {}
    return objects.node(
        name, NODE_CPUS, "8Gi", resources={CARD: 1}, zone=f"zone-{NODES.index(name) % 3}", labels=labels
    )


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


def fixtures(negotiates):
    """The namespaces must exist."""
    return [
        *map(node, NODES),
        *(objects.pod_template(f"cpu-{cpu}", cpu) for cpu in (*CPUS, LITTLE)),
        objects.pod_template("card", LITTLE, resources={CARD: 1}),
        objects.pod_template(POOL, 2, nodeSelector={GROUP_LABEL: POOL}, tolerations=[{"key": POOL}]),
        objects.pod_template(COSTLY, "500m", namespace=COSTLY),
        *(map(driver.resource_class, ("gpu", UNLIMITED)) if negotiates else _published_devices()),
        _as_a_template((driven_claim if negotiates else device_claim)("share")),
        volumes.storage_class(),
        priority_class(),
    ]


def _published_devices():
    return [
        *(devices.resource_slice(name, [devices.shared("gpu-0")]) for name in NODES[:2]),
        partitioned(NODES[2]),
        *(devices.resource_slice(name, 1) for name in NODES[-3:]),
        devices.device_class(),
        _as_a_template(device_claim(DEVICES)),
        objects.pod_template(DEVICES, LITTLE, **_claiming(DEVICES, by=_TEMPLATE)),
    ]


def _as_a_template(claim):
    return claim | {"kind": "ResourceClaimTemplate", "spec": {"spec": claim["spec"]}}


def _claiming(*names, by="resourceClaimName"):
    """In the forms of both 1.34 and 1.30. Each API server drops the field that it does not know."""
    named = ({by: name} for name in names)
    return {"resourceClaims": [{"name": f"c{at}", **each, "source": each} for at, each in enumerate(named)]}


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
    "device": lambda name, cpu: objects.pod(name, cpu, **_claiming(name)),
    "share": lambda name, cpu: objects.pod(name, LITTLE, **_claiming(name)),
    SLOW: lambda name, cpu: objects.pod(name, cpu, namespace=SLOW),
    "packed": lambda name, cpu: objects.pod(name, cpu, scheduler=PACKER),
    URGENT: lambda name, cpu: objects.pod(name, "2", priorityClassName=URGENT),
}


def urgent(name, cpu, host):
    return objects.pod(name, cpu, priorityClassName=URGENT, nodeSelector={HOST: host} if host else {})


def with_two_claims(name):
    """On 1.30, its driver must answer for both before a node is selected."""
    return objects.pod(name, LITTLE, **_claiming(name, f"{name}-share"))


def with_a_costly_claim(name):
    return objects.pod(name, LITTLE, namespace=COSTLY, **_claiming(name))


def too_large(name):
    """It goes to the search lane, and never fits."""
    return objects.request(name, {COSTLY: 2001}, namespace=COSTLY)


def device_claim(name):
    """Two shares fit on a shared device, and leave too little for a third."""
    selectors = [_costly_selector(name)] if name.startswith(COSTLY) else []
    return devices.claim(name, devices.wanting(1, *selectors, memory="400" if "share" in name else None))


def driven_claim(name):
    return driver.claim(name, resourceClassName=UNLIMITED if "share" in name else "gpu")


def _costly_selector(name):
    """It outlasts a quick decision, and no cache knows it. Only a share's matches any device."""
    numbers, wanted = list(range(40)), devices.DRIVER if "share" in name else "none"
    return f'{numbers}.all(a, {numbers}.all(b, a + b >= 0 && "{name}" != "")) && device.driver == "{wanted}"'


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


def _grouped(size, cpu, annotations=None, **options):
    return objects.pod("", cpu, annotations={GROUP_SIZE: str(size)} | (annotations or {}), **options)


JOBS = {
    "gang": lambda name, size, cpu: _gang(size, cpu),
    "gang-in-a-zone": lambda name, size, cpu: _gang(size, cpu, {TOPOLOGY: ZONE}),
    "gang-of-shares": lambda name, size, cpu: _gang(size, LITTLE, **_claiming("share", by=_TEMPLATE)),
    "gang-booked": lambda name, size, cpu: _gang(size, cpu, consumes=name),
    "gang-urgent": lambda name, size, cpu: _gang(size, cpu, priorityClassName=URGENT),
    "gang-slow": lambda name, size, cpu: _gang(size, cpu, namespace=SLOW),
    "gang-coscheduled": lambda name, size, cpu: _grouped(size, cpu, labels={_IN_GROUP: name}),
    "gang-of-volcano": lambda name, size, cpu: _grouped(size, cpu, {_IN_VOLCANO_GROUP: name}),
    "booked": lambda name, size, cpu: objects.pod("", cpu, consumes=name),
}
"""The pod of each sort of Job. A booked Job has a request of its own name."""


def job(sort, name, size, cpu):
    return objects.job(name, JOBS[sort](name, size, cpu), size)


def group_of(job):
    """The PodGroup that its pods name, if any."""
    template = job["spec"]["template"]
    keys = {*template["metadata"].get("labels", ()), *template["metadata"].get("annotations", ())}
    for key, version in ((_IN_GROUP, COSCHEDULING), (_IN_VOLCANO_GROUP, VOLCANO)):
        if key in keys:
            return pod_group(version, name_of(job), gang_size_of(template))
    return None


def member(job, number):
    """The pod that a Job's controller makes."""
    name, template = f"{name_of(job)}-{number}", job["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name_of(job), "uid": uid_of(job)}
    labels, annotations = map(template["metadata"].get, ("labels", "annotations"))
    pod = objects.pod(name, namespace=namespace_of(job), labels=labels, annotations=annotations)
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return pod | {"spec": template["spec"]}


def vm(name):
    return objects.vm(name, CPUS[0], max_cpu=2, autoscaling=True, labels={MAY_MIGRATE: "true"})
