"""The example of docs/neonvm.md, as it is written there."""

import re

import yaml

from berth_cli.ask import why
from berth_cli.sandbox.agent import Size
from berth_cli.sandbox.objects import node, runner_pod
from tests.support.processes import ROOT


def test_the_example_grows_and_why_finds_its_runner_by_the_owner_reference(neon, cluster, capsys):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/neonvm.md").read_text(), re.DOTALL)[1]
    cluster.create(node("a", cpu=8))
    neon.controller.mirroring = False
    runner = runner_pod(cluster.create(yaml.safe_load(example)))
    runner["metadata"]["labels"] = {}
    assert neon.start().agent(cluster.create(runner)).grow(Size(4, 4)) == Size(4, 4)

    why.run(neon.berth.settings, "vm/db", None, "table")
    assert "It runs on a" in capsys.readouterr().out
