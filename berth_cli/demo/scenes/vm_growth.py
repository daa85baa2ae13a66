"""A VM grows until its node is full, and is then asked to move to a node with room."""

from collections.abc import Iterator

from berth_cli.demo.stage import Finding, Scene, SceneFailed, Stage, expect, name_of, node_of
from berth_cli.sandbox import objects
from berth_cli.sandbox.agent import Agent, CallFailed, Size
from berth_cli.sandbox.client import Manifest

NODE_CPUS, NEIGHBOUR_CPUS = 8, 4
MAY_MOVE = {"autoscaling.neon.tech/auto-migration-enabled": "true"}


def play(stage: Stage) -> Iterator[Finding]:
    client = stage.client
    stage.add_nodes(1, cpu=NODE_CPUS)
    stage.submit([objects.pod("neighbour", NEIGHBOUR_CPUS, **stage.here)])
    machine = objects.vm("postgres", max_cpu=8, max_slots=8, autoscaling=True, labels=MAY_MOVE, **stage.here)
    (runner,), _ = stage.submit([objects.runner_pod(client.create(machine))])

    agent = Agent(client, stage.berth_url, runner)
    try:
        first, second = agent.grow(Size(2, 4)), agent.grow(Size(6, 8))
    except CallFailed as error:
        raise SceneFailed(f"the agent's call failed with {error}") from None
    expect(
        (first.cpus, second.cpus) == (2, NODE_CPUS - NEIGHBOUR_CPUS), f"the permits were {first}, {second}"
    )
    yield Finding(
        "VM grown",
        f"its agent asked for 2 CPUs and got {first.cpus}, then for 6 and got the {second.cpus} that fit",
    )

    def migrations() -> list[Manifest]:
        return client.list("VirtualMachineMigration", stage.namespace)

    expect(not migrations(), "a migration was asked for with nowhere to go")
    client.create(objects.node(f"{stage.namespace}-spare", NODE_CPUS, labels=stage.pool))
    (migration,) = stage.until("a migration", migrations)
    yield Finding(
        "Migration asked for",
        f"{node_of(runner)} is past its watermark: {name_of(migration)} came once another node had room",
    )


SCENE = Scene("vm-growth", "Growing and moving a VM", play)
