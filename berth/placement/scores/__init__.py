"""Preferences among feasible nodes, one to a module, with kube-scheduler's weights.

Those listed here weigh nodes against each other. `merits` has the ones that judge each node by itself.
"""

from berth.placement.rule import Score
from berth.placement.scores.default_spread import DefaultSpread
from berth.placement.scores.node_affinity import PreferredNodes
from berth.placement.scores.pod_affinity import PreferredPeers
from berth.placement.scores.spread import SoftSpread
from berth.placement.scores.taints import SoftTaints
from berth.settings import Settings

SCORES: tuple[Score, ...] = (SoftTaints(), PreferredNodes(), SoftSpread(), PreferredPeers())


def scores_for(settings: Settings) -> tuple[Score, ...]:
    """Spreading that no pod asked for would undo bin-packing."""
    return SCORES if settings.bin_packing else (*SCORES, DefaultSpread())
