"""A ProvisioningRequest books GPUs: no other request or pod gets them, and its own pods do."""

from collections.abc import Iterator
from typing import Any

from berth_cli.demo.stage import Finding, Scene, Stage, condition_of, expect, node_of
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Manifest

GPU = "nvidia.com/gpu"
NODES, NODE_GPUS = 4, 8


def play(stage: Stage) -> Iterator[Finding]:
    stage.add_nodes(NODES, resources={GPU: NODE_GPUS})
    whole_node: dict[str, Any] = {"resources": {GPU: NODE_GPUS}, **stage.here}
    stage.client.create(objects.pod_template("trainer", **whole_node))

    booked = _ask(stage, "training", NODES, "True")
    count = booked["spec"]["podSets"][0]["count"]
    yield Finding("Request booked", f"{count} pods of {NODE_GPUS} GPUs: {_verdict(booked)}")

    yield Finding("Request backing off", _verdict(_ask(stage, "latecomer", 1, "False")))

    bound, refused = stage.submit([objects.pod("stranger", resources={GPU: 1}, **stage.here)])
    expect(not bound, "a stranger was given a booked GPU")
    yield Finding("Stranger refused booked room", condition_of(refused[0], "PodScheduled")["message"])

    stage.submit(
        objects.pod(f"trainer-{number}", consumes="training", **whole_node) for number in range(NODES)
    )

    def all_placed() -> list[Manifest] | None:
        placed = [pod for pod in stage.pods() if node_of(pod)]
        return placed if len(placed) >= NODES else None

    placed = stage.until("the request's own pods to be bound", all_placed)
    expect(not node_of(stage.client.get("Pod", "stranger", stage.namespace)), "the stranger took booked room")
    nodes = sorted(set(map(node_of, placed)))
    expect(len(nodes) == len(placed), "two pods were given the same GPUs")
    yield Finding("Consumers given it", f"{len(placed)} of {count} pods bound, on {', '.join(nodes)}")


def _ask(stage: Stage, name: str, count: int, expected: str) -> Manifest:
    stage.client.create(objects.request(name, {"trainer": count}, namespace=stage.namespace))

    def answered() -> Manifest | None:
        request = stage.client.get("ProvisioningRequest", name, stage.namespace)
        return request if condition_of(request, "Provisioned").get("status") == expected else None

    return stage.until(f"request {name} to get Provisioned={expected}", answered)


def _verdict(request: Manifest) -> str:
    provisioned = condition_of(request, "Provisioned")
    return f"Provisioned={provisioned['status']}. {provisioned['message']}"


SCENE = Scene("booking", "Booking GPUs", play)
