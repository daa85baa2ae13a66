"""A pod that Berth does not fully understand is never placed."""

from berth.model.pod import Pod
from berth.placement.rule import Rule
from berth.placement.snapshot import Snapshot


class Understood(Rule):
    plugin = "UnsupportedFields"
    cures = frozenset()

    def objection(self, snapshot: Snapshot, pod: Pod) -> str:
        return pod.shape.problem
