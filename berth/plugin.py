"""All that a plugin imports from Berth. Unlike the other modules, it is public: see docs/profiles.md."""

from berth.model.cures import PLACED, RELEASED
from berth.model.hold import Hold
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.arrays import Mask, Scores, Tally
from berth.placement.plugin import Arguments
from berth.placement.rule import Reason, Rejection, Rule
from berth.placement.score import Copies, NodeScore, Score, normalized
from berth.placement.snapshot import Snapshot, View

__all__ = [
    "NODES",
    "PLACED",
    "RELEASED",
    "Arguments",
    "Copies",
    "Hold",
    "Mask",
    "NodeScore",
    "Pod",
    "Reason",
    "Rejection",
    "Rule",
    "Score",
    "Scores",
    "Snapshot",
    "Tally",
    "View",
    "normalized",
]
