"""No two pods on a node bind the same host port."""

from collections.abc import Iterable

from berth.model.constraints import HostPort
from berth.model.cures import RELEASED
from berth.model.hold import Hold
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arrays import Mask, Tally
from berth.placement.rule import Reason, Rejection, Rule
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced

_TAKEN = Reason("HostPortInUse", "node(s) didn't have free ports for the requested pod ports")
_EVERY_ADDRESS = "0.0.0.0"


class PortsInUse(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._tallies: dict[tuple[str, int, str | None], Tally] = {}
        """By protocol, port and address. Under None is the sum over all addresses."""

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        for each in hold.pod.shape.ports:
            for address in (each.address, None):
                key = each.protocol, each.port, address
                tally = self._tallies.setdefault(key, Tally(self.snapshot.nodes.size))
                tally.add(row, sign)
                if not tally.total:
                    del self._tallies[key]

    def clashes(self, wanted: HostPort) -> list[Tally]:
        addresses = (None,) if wanted.address == _EVERY_ADDRESS else (wanted.address, _EVERY_ADDRESS)
        keys = ((wanted.protocol, wanted.port, address) for address in addresses)
        return [self._tallies[key] for key in keys if key in self._tallies]


class HostPorts(Rule):
    plugin = "NodePorts"
    cures = frozenset({NODES.name, RELEASED})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        clashes = [tally for port in pod.shape.ports for tally in snapshot.view(PortsInUse).clashes(port)]
        if clashes:
            taken = clashes[0].counts() > 0
            for tally in paced(clashes[1:]):
                taken |= tally.counts() > 0
            yield Rejection(_TAKEN, taken, unresolvable=False)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.ports)

    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        return not {each.port for each in other.ports}.isdisjoint(each.port for each in pod.shape.ports)
