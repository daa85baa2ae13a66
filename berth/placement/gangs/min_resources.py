"""A group with a minimum of 1 may state its real size in `minResources`, since its first pod makes the rest.

Nothing else is known of those, so only sums can be compared. What a group is owed follows from its spec and
its members' holds, and so is the same on every replica and after a rebuild.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from berth.model.pod import Pod
from berth.model.quantity import Amounts, total
from berth.model.requests.booking import PodSet
from berth.model.shape import shape_of
from berth.placement.gangs.index import Members, SizedGroups
from berth.placement.nominees import room_for
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_PIECES_A_NODE = 16


class Deficit(NamedTuple):
    resource: str
    wanted: int
    free: int
    owed: int


def deficits(snapshot: Snapshot, wanted: Amounts, first: Pod) -> list[Deficit]:
    """The rest may have other selectors and tolerations, so every node counts that takes pods at all."""
    nodes, owed = snapshot.nodes, _owed(snapshot)
    usable = nodes.column("takes pods", lambda node: (node.ready and not node.unschedulable) or None)
    summed = {name: amount for name, amount in wanted.items() if name not in nodes.device_classes}
    room = room_for(snapshot, first._replace(shape=first.shape.changed(requests=summed)))
    free = {name: int(np.maximum(each[usable.among([True])], 0).sum()) for name, each in room.items()}
    return [
        Deficit(name, amount, free[name], owed[name])
        for name, amount in sorted(summed.items())
        if amount > free[name] - owed[name]
    ]


def pods_to_come(snapshot: Snapshot, wanted: Amounts, first: Pod) -> tuple[PodSet, ...]:
    """Stand-ins for the rest of the group, small enough for any node, for which room can be kept."""
    fields = {"namespace": first.namespace, "priority": first.shape.priority}
    fields["tolerations"] = [{"operator": "Exists"}]
    sets = []
    for name, amount in sorted((Counter(wanted) - Counter(first.shape.requests)).items()):
        if name not in snapshot.nodes.device_classes:
            piece = max(int(snapshot.nodes.allocatable[name].max(initial=0)) // _PIECES_A_NODE, 1)
            count = -(-amount // piece)
            sets.append(PodSet(shape_of(fields | {"requests": {name: -(-amount // count)}}), count))
    return tuple(sets)


def _owed(snapshot: Snapshot) -> Counter[str]:
    """What the groups that already have a placed pod still lack of their `minResources`."""
    owed, members = Counter[str](), snapshot.view(Members)
    for key, wanted in paced(snapshot.view(SizedGroups).wanted.items()):
        if placed := members.placed(key):
            owed += Counter(wanted) - Counter(total(hold.amounts for hold in placed))
    return owed
