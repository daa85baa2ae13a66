"""Rules as a newcomer would write them, of which Berth knows nothing."""

import re
from collections.abc import Iterable
from pathlib import Path

from berth.model.cures import RELEASED
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.arrays import Mask, Tally
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot, View


class GpuNodesForGpuPods(Rule):
    """Word for word as the first release's CONTRIBUTING.md had it."""

    cures = frozenset({NODES.name})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if "nvidia.com/gpu" not in pod.shape.requests:
            yield Rejection("node(s) are kept for GPU pods", snapshot.nodes.allocatable["nvidia.com/gpu"] > 0)


def documented(name):
    """The rule of that name, run from the text of CONTRIBUTING.md."""
    text = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
    [code] = [each for each in re.findall(r"```python\n(.*?)```", text, re.S) if f"class {name}(" in each]
    given = (RELEASED, NODES, Tally, View, Rule, Rejection)
    scope = dict(zip(("RELEASED", "NODES", "Tally", "View", "Rule", "Rejection"), given, strict=True))
    exec(code, scope)
    return scope[name]
