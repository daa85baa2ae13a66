"""Works out, for all nodes at once, where each of a pod's unbound claims would get its volume."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from berth.model.kinds import CSI_DRIVERS
from berth.model.selectors import NodeSelector
from berth.model.storage.claim import Claim
from berth.model.storage.volume import Volume
from berth.placement.arrays import Counts, Mask
from berth.placement.matching import matching_selector
from berth.placement.nodes import NodeTable
from berth.placement.snapshot import Snapshot
from berth.placement.storage.choice import Choice
from berth.placement.storage.claims import class_of
from berth.placement.storage.shelf import NOTHING
from berth.placement.storage.stock import Stock
from berth.placement.time_limit import paced


def reached(nodes: NodeTable, reach: NodeSelector | None) -> Mask:
    return nodes.present if reach is None else matching_selector(nodes, reach)


class Supply:
    """Claims take existing volumes, smallest claim first, and the rest are provisioned.

    As upstream, a node reports only the first claim that fails on it.
    """

    def __init__(self, snapshot: Snapshot, claims: Sequence[Claim]) -> None:
        self._snapshot = snapshot
        self._stock = snapshot.view(Stock)
        self._claims = claims
        self._reserved: dict[str, tuple[Volume, Mask]] = {}
        self._picks: dict[str, Counts] = {}
        self._picks_in_class = defaultdict[str, list[Counts]](list)
        nodes = snapshot.nodes
        self.no_volume: Mask = np.zeros(nodes.size, dtype=bool)
        self.no_space: Mask = np.zeros(nodes.size, dtype=bool)

        unmatched: list[tuple[Claim, Mask]] = []
        open_claims = []
        for claim in claims:
            if node := self._stock.node_for(claim):
                self.no_volume |= np.arange(nodes.size) != nodes.row_of.get(node, -1)
                unmatched.append((claim, nodes.present))
            else:
                open_claims.append(claim)
        for claim in paced(sorted(open_claims, key=lambda claim: claim.size)):
            unmatched.append((claim, ~self._match(claim)))
        for claim, rows in paced(unmatched):
            self._provision(claim, rows & ~self.no_volume & ~self.no_space)

    def choices(self, row: int) -> list[Choice]:
        return [
            Choice(claim.key, claim.uid, volume.name, volume.version)
            if (volume := self._volume_at(claim, row))
            else Choice(claim.key, claim.uid, "", claim.version)
            for claim in self._claims
        ]

    def _match(self, claim: Claim) -> Mask:
        """The rows where an existing volume serves the claim."""
        nodes, held = self._snapshot.nodes, self._stock.held_for(claim)
        if volume := held or self._stock.set_aside_for(claim):
            rows = reached(nodes, volume.reach)
            self._reserved[claim.key] = volume, rows
            if held:  # provisioning elsewhere would pull the claim two ways
                self.no_volume |= ~rows
            return rows
        shelf, earlier = (
            self._stock.volumes[claim.storage_class or ""],
            self._picks_in_class[claim.storage_class or ""],
        )
        suitable = shelf.passing(claim.needs, lambda volume: volume.meets(claim.needs))
        picks = self._picks[claim.key] = shelf.smallest(nodes, claim.size, suitable, earlier)
        earlier.append(picks)
        return np.not_equal(picks, NOTHING)

    def _provision(self, claim: Claim, rows: Mask) -> None:
        nodes, storage_class = self._snapshot.nodes, class_of(self._snapshot, claim)
        if not storage_class or not storage_class.provisions:
            self.no_volume |= rows
            return
        allowed = reached(nodes, storage_class.reach)
        self.no_volume |= rows & ~allowed
        driver = self._snapshot.objects(CSI_DRIVERS).get(storage_class.provisioner)
        if driver and driver.tracks_capacity:
            space = self._stock.capacities[storage_class.name].smallest(nodes, claim.size)
            self.no_space |= rows & allowed & (space == NOTHING)

    def _volume_at(self, claim: Claim, row: int) -> Volume | None:
        if claim.key in self._reserved:
            volume, rows = self._reserved[claim.key]
            return volume if rows[row] else None
        if claim.key in self._picks and (pick := int(self._picks[claim.key][row])) != NOTHING:
            return self._stock.volumes[claim.storage_class or ""].item(pick)
        return None
