"""A busy GPU cluster, with some of everything that the page shows."""

from berth_cli.sandbox.objects import namespace, node, pod, pod_template, request, runner_pod
from tests.devices import objects as dra
from tests.gangs.objects import GPU, RACK, REQUIRED, gpu_pod, member
from tests.neon.objects import REQUESTED, UNIT, scaling, text
from tests.requests import helpers
from tests.support.waiting import eventually

TEAMS = ("research", "vision", "serving", "speech")
DEVICES = "gpu.example.com"
MARKUP = '<img src=x onerror="document.title=1"> & "co"/../?#'


def team_pod(name, gpus, team, **options):
    return gpu_pod(name, gpus, cpu=8 * gpus, memory=f"{64 * gpus}Gi", namespace=team, **options)


def trainers(name, size, team, nodes=(), **options):
    options |= {"cpu": 64, "memory": "512Gi", "namespace": team}
    prefix = name if name.isascii() and " " not in name else "odd"
    return [
        member(f"{prefix}-{n}", name, size, 8, node=nodes[n] if nodes else None, **options)
        for n in range(size)
    ]


def priority_class(name, value):
    head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
    return head | {"value": value, "preemptionPolicy": "Never"}


def furnish(cluster):
    """Nodes and running pods: 24 nodes of 8 GPUs in three racks, 6 of 4 GPUs, and 2 small ones."""
    cluster.create_all([*map(namespace, TEAMS), priority_class("urgent", 1000)])
    nodes = [
        node(
            f"h100-{number}",
            96,
            "1Ti",
            resources={GPU: 8},
            labels={"pool": "h100", RACK: f"rack-{'abc'[number // 8]}"},
            unschedulable=number == 23,
        )
        for number in range(24)
    ]
    nodes += [
        node(f"l40-{number}", 48, "384Gi", resources={GPU: 4}, labels={"pool": "l40", RACK: "rack-d"})
        for number in range(6)
    ]
    nodes += [node("small-0", 4, "32Gi"), node("small-1", 8, "32Gi")]
    pods = [
        *trainers("llama", 8, "research", [f"h100-{number}" for number in range(8)]),
        *trainers("detector", 5, "vision", [f"h100-{number}" for number in range(8, 13)]),
        *(team_pod(f"sweep-{n}", 3, "research", node=f"h100-{15 + n // 2}") for n in range(7)),
        *(team_pod(f"whisper-{n}", 4, "speech", node=f"h100-{19 + n}") for n in range(2)),
        *(team_pod(f"chat-{n}", 1, "serving", node=f"l40-{n // 4}") for n in range(18)),
        *(pod(f"decode-{n}", 92, "64Gi", namespace="vision", node=f"h100-{21 + n}") for n in range(2)),
        team_pod("notebook", 2, "speech", node="h100-23"),
    ]
    devices = dra.resource_slice("small-1", 2)
    cluster.create_all([*nodes, *pods, dra.device_class(DEVICES), devices])
    machine = cluster.create(
        scaling("postgres", 1, approved=1, annotations={UNIT: text(1, 1), REQUESTED: text(6, 1)})
    )
    cluster.create(runner_pod(machine, node="small-0"))


def crowd(cluster):
    """With Berth running: a booking, a claim, and a line."""
    template = pod_template("worker", 64, "512Gi", resources={GPU: 8})
    claim = dra.claim("embedder", dra.wanting(of=DEVICES))
    cluster.create_all([template, request("finetune", {"worker": 2}), claim, dra.user("embedder")])
    helpers.answer(cluster, "finetune")
    waiting = [
        *trainers("pretrain", 4, "research", annotations=REQUIRED, priorityClassName="urgent"),
        *(team_pod(f"ablation-{n}", 8, "vision", labels={"index": str(n)}) for n in range(12)),
        team_pod("bigger", 5, "speech", nodeSelector={"pool": "l40"}),
        *trainers(MARKUP, 2, "speech")[:1],
    ]
    for manifest in (*waiting, request("evaluate", {"worker": 3})):
        cluster.create(manifest)
    helpers.answer(cluster, "evaluate", status="False")
    for metadata in (manifest["metadata"] for manifest in waiting):
        eventually(lambda m=metadata: cluster.condition("Pod", m["name"], "PodScheduled", m["namespace"]))
    eventually(lambda: cluster.node_of("embedder"))
