"""What a PodSchedulingContext should say for a pod that holds room on a node."""

from itertools import islice

import numpy as np

from berth.model.base import Raw
from berth.model.hold import Hold
from berth.placement.devices.needs import Unschedulable
from berth.placement.devices.negotiation import negotiation_of
from berth.placement.filtering import filter_nodes
from berth.placement.profile import rules_for
from berth.placement.rule import PreBind
from berth.placement.snapshot import Snapshot

MOST_POTENTIAL_NODES = 128


def require_suitable(snapshot: Snapshot, hold: Hold) -> None:
    """Raises `Unschedulable` if the pod's claims, or their drivers, now rule out the node that it holds."""
    row = snapshot.nodes.row_of.get(hold.node)
    if row is None:
        raise Unschedulable(f'node "{hold.node}" is gone')
    rules = rules_for(snapshot, hold.pod.shape)
    asking = [rule for rule in rules if rule.pre_bind(hold) is PreBind.NEGOTIATE_DEVICES]
    verdict = filter_nodes(snapshot, hold.pod, snapshot.nodes.only(row), asking)
    if verdict.pre_filter:
        raise Unschedulable(str(verdict.pre_filter[1]))
    if verdict.rejections:
        raise Unschedulable(f"{hold.node}: {verdict.rejections[0].reason}")


def proposal(snapshot: Snapshot, hold: Hold) -> Raw | None:
    """The context's spec, or None if there is nothing to change."""
    try:
        require_suitable(snapshot, hold)
    except Unschedulable:
        return None
    _, pending, context = negotiation_of(snapshot, hold.pod)
    if not pending:
        return None
    listed = context.potential if context else ()
    # With several claims, one allocated for a node that another's driver refuses would have to be taken back.
    is_cleared = bool(context and hold.node in listed and pending.keys() <= context.unsuitable.keys())
    selected = hold.node if len(pending) == 1 or is_cleared else ""
    if context and hold.node in listed and context.selected == selected:
        return None
    potential = list(listed) if hold.node in listed else _potential(snapshot, hold, listed)
    return {"potentialNodes": potential, "selectedNode": selected}


def _potential(snapshot: Snapshot, hold: Hold, listed: tuple[str, ...]) -> list[str]:
    """Nodes listed before stay while there is room, since drivers recheck only those that are listed."""
    with snapshot.what_if():
        snapshot.drop_hold(hold.id)
        rows = np.flatnonzero(filter_nodes(snapshot, hold.pod).feasible)[:MOST_POTENTIAL_NODES]
        feasible = [snapshot.nodes.names[row] for row in rows]
    return list(islice(dict.fromkeys((hold.node, *feasible, *listed)), MOST_POTENTIAL_NODES))
