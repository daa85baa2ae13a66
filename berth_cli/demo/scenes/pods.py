"""More pods than there is room for: the room is filled exactly, and freed room is used again."""

from collections import Counter
from collections.abc import Iterator

from berth_cli.demo.stage import Finding, Scene, Stage, condition_of, expect, name_of, node_of
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Manifest

NODES, NODE_CPUS, PODS, ENDING = 25, 8, 240, 10
ROOM = NODES * NODE_CPUS


def play(stage: Stage) -> Iterator[Finding]:
    nodes = stage.add_nodes(NODES, cpu=NODE_CPUS)
    stage.submit(objects.pod(f"web-{number}", cpu=1, **stage.here) for number in range(PODS))
    bound = _when_full(stage)
    fullest = max(Counter(map(node_of, bound)).values())
    yield Finding(
        "Pods placed",
        f"{len(bound)} of {len(stage.pods())} one-CPU pods on {len(nodes)} nodes; "
        f"the fullest holds {fullest} of {nodes[0]['status']['allocatable']['cpu']} CPUs",
    )

    waiting = [pod for pod in stage.pods() if not node_of(pod)]
    yield Finding(
        "Pods left waiting", f"{len(waiting)}: {condition_of(waiting[0], 'PodScheduled')['message']}"
    )

    for pod in bound[:ENDING]:
        stage.client.delete("Pod", name_of(pod), stage.namespace)
    before, after = set(map(name_of, bound)), set(map(name_of, _when_full(stage)))
    yield Finding(
        "Freed room reused", f"{len(before - after)} pods ended, {len(after - before)} took their place"
    )


def _when_full(stage: Stage) -> list[Manifest]:
    def full() -> list[Manifest] | None:
        bound = [pod for pod in stage.pods() if node_of(pod)]
        return bound if len(bound) >= ROOM else None

    bound = stage.until(f"{ROOM} pods to be bound", full)
    node, count = Counter(map(node_of, bound)).most_common(1)[0]
    expect(count <= NODE_CPUS, f"{node} has {NODE_CPUS} CPUs and was given {count} one-CPU pods")
    return bound


SCENE = Scene("pods", "Placing pods", play)
