"""The built-in scores: kube-scheduler's, under its plugin names and with its weights, Neon's and Berth's."""

from berth.placement.score import Score
from berth.placement.scores.devices import EarlierAlternatives
from berth.placement.scores.gangs import GangLocality
from berth.placement.scores.images import ImageLocality
from berth.placement.scores.preferences import PreferredNodes, PreferredPeers, SoftSpread, SoftTaints
from berth.placement.scores.resources import Allocation, BalancedAllocation
from berth.placement.scores.runner_curve import RunnerCurve
from berth.placement.scores.storage import StorageUse
from berth.placement.scores.stranding import LeastStranding

SCORES: tuple[type[Score], ...] = (
    SoftTaints,
    PreferredNodes,
    Allocation,
    StorageUse,
    SoftSpread,
    PreferredPeers,
    BalancedAllocation,
    ImageLocality,
    EarlierAlternatives,
    GangLocality,
    RunnerCurve,
    LeastStranding,
)
