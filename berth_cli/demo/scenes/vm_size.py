"""A VM's runner pod asks for nothing, and is charged the size of its guest."""

from collections.abc import Iterator

from berth_cli.demo.stage import Finding, Scene, Stage, expect, node_of
from berth_cli.sandbox import objects

NODE_CPUS, GUEST_CPUS = 8, 6


def play(stage: Stage) -> Iterator[Finding]:
    (node,) = stage.add_nodes(1, cpu=NODE_CPUS)
    machine = stage.client.create(objects.vm("database", cpu=GUEST_CPUS, slots=4, **stage.here))
    stage.client.create(objects.runner_pod(machine))
    runner = stage.until("the VM to be placed", lambda: next(filter(node_of, stage.pods()), None))

    # The API server does not show the charge, so measure it by what still fits.
    bound, _ = stage.submit(
        objects.pod(f"filler-{number}", cpu=1, **stage.here) for number in range(NODE_CPUS)
    )
    expect(len(bound) == NODE_CPUS - GUEST_CPUS, f"{len(bound)} CPUs were handed out beside the VM")
    requested = runner["spec"]["containers"][0]["resources"].get("requests", {}).get("cpu", 0)
    yield Finding(
        "VM charged its guest size",
        f"its pod requests {requested} CPUs and its guest has {machine['spec']['guest']['cpus']['use']}: "
        f"only {len(bound)} of the node's {node['status']['allocatable']['cpu']} CPUs went to other pods",
    )


SCENE = Scene("vm-size", "Placing a VM", play)
