"""Brings raw sums to whole points from 0 to 100, rounding down as kube-scheduler does."""

import numpy as np

from berth.placement.arrays import Counts, Mask, Scores


def share_of_best(raw: Counts, feasible: Mask) -> Scores | None:
    """Points in proportion to the highest feasible sum, or None if that is zero. No sum is negative."""
    best = (raw * feasible).max()
    return np.floor(raw * 100.0 / best) if best else None
