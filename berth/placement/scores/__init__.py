"""Preferences among feasible nodes, one to a module, with kube-scheduler's weights."""

from berth.placement.rule import Score

SCORES: tuple[Score, ...] = ()
