"""An atomic request uses the one free node, orders the rest, and is provisioned once they are Ready."""

from collections.abc import Iterator
from typing import Any

from berth.kube.providers.sandbox import GROUP_LABEL, sandbox_group
from berth_cli.demo.stage import POOL_LABEL, Finding, Scene, Stage, condition_of, expect, name_of, node_of
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Manifest

GPU = "nvidia.com/gpu"
GROUP = "gpu-8x"
PODS, NODE_GPUS = 4, 8


def play(stage: Stage) -> Iterator[Finding]:
    client = stage.client
    stage.add_nodes(1, resources={GPU: NODE_GPUS})
    shape = {"cpu": "4", "memory": "16Gi", "gpu-count": str(NODE_GPUS)}
    client.create(sandbox_group(GROUP, "kube-system", shape | {"labels": f"{POOL_LABEL}={stage.namespace}"}))
    whole_node: dict[str, Any] = {"resources": {GPU: NODE_GPUS}, **stage.here}
    client.create(objects.pod_template("trainer", **whole_node))
    atomic: dict[str, Any] = {"request_class": objects.ATOMIC_SCALE_UP}
    client.create(objects.request("training", {"trainer": PODS}, namespace=stage.namespace, **atomic))

    def verdict() -> Manifest:
        return condition_of(client.get("ProvisioningRequest", "training", stage.namespace), "Provisioned")

    first = stage.until("the request to be answered", verdict)
    yield Finding(
        "Nodes ordered", f"{PODS} pods, 1 free node: Provisioned={first['status']}. {first['message']}"
    )

    stage.submit([objects.pod("stranger", resources={GPU: 1}, **stage.here)])
    stage.until("the ordered nodes to be booked", lambda: verdict()["status"] == "True")
    added = sorted(map(name_of, client.list("Node", labelSelector=f"{GROUP_LABEL}={GROUP}")))
    expect(len(added) == PODS - 1, f"{len(added)} nodes were added")
    expect(not node_of(client.get("Pod", "stranger", stage.namespace)), "a stranger took ordered room")
    yield Finding(
        "Scaled up",
        f"{', '.join(added)} came. Provisioned=True, {verdict()['reason']}. A waiting stranger got none",
    )


SCENE = Scene("scale-up", "Scaling up", play, settings={"provider": "sandbox"})
