"""Finds volumes for unbound claims: existing ones, or the capacity to provision new ones."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from berth.model.base import Slim
from berth.model.hold import Hold, HoldState
from berth.model.kinds import CSI_DRIVERS, STORAGE_CAPACITIES, VOLUME_CLAIMS, VOLUMES, Kind
from berth.model.selectors import NodeSelector, NodeTerm
from berth.model.storage.claim import Claim
from berth.model.storage.csi import StorageCapacity
from berth.model.storage.volume import Volume
from berth.placement.arrays import Counts, Mask, Totals
from berth.placement.indexes import Index
from berth.placement.matching import matching_selector
from berth.placement.nodes import NodeTable
from berth.placement.snapshot import Snapshot, View
from berth.placement.storage.claims import TAKES, Choice, choices_in, claims_of, class_of
from berth.placement.storage.reach_index import NOTHING, ReachIndex
from berth.placement.time_limit import paced


class FreeStorage(View):
    """The volumes that can still be had, and the capacity for new ones.

    A volume that a hold has chosen is hidden until the API server shows whose it is, so no other claim is
    offered it, and every pod that shares the claim is led to the same one. A volume that a hold is to have
    provisioned counts against the capacity until its claim is bound.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.volumes = defaultdict[str, ReachIndex[Volume]](ReachIndex)
        """By storage class, as is `capacities`."""
        self.capacities = defaultdict[str, ReachIndex[StorageCapacity]](ReachIndex)
        self._named_by = Index[str, str, Volume]()
        self._for_claim = Index[str, str, tuple[Hold, Choice]]()
        self._of_volume = Index[str, str, Choice]()
        self._provisioning: dict[str, tuple[str, int, int]] = {}
        """For each volume that is to be provisioned: its class, row and size."""
        self._promised = Totals(snapshot.nodes.size)
        """Their sizes, by class."""
        for kind in (VOLUMES, STORAGE_CAPACITIES):
            for key, each in snapshot.objects(kind).items():
                self.object_changed(kind, key, None, each)

    def has_volume_for(self, claim: Claim) -> bool:
        """False only if no existing volume could serve it on any node."""
        return not self.volumes[claim.storage_class or ""].is_empty or bool(self.set_aside_for(claim))

    def is_promised(self, claim: Claim) -> bool:
        return claim.uid in self._provisioning

    def space_for(self, claim: Claim) -> Counts:
        """For each node, what is left of the largest capacity that could make the claim's volume, or -1."""
        nodes, name = self.snapshot.nodes, claim.storage_class or ""
        capacities = self.capacities[name]
        large_enough = capacities.passing(claim.size, lambda each: each.largest >= claim.size)
        picks = capacities.smallest(nodes, -NOTHING, large_enough)
        reaching, space = picks != NOTHING, np.full(nodes.size, -1)
        free = -capacities.sizes()
        np.subtract.at(free, picks[reaching], self._promised[name][reaching])
        space[reaching] = free[picks[reaching]]
        return space

    def held_for(self, claim: Claim) -> Volume | None:
        """The volume that a hold has chosen for the claim."""
        for _, choice in self._for_claim.values(claim.uid):
            volume = self.snapshot.objects(VOLUMES).get(choice.volume)
            if volume and (volume.names(claim) or volume.available) and volume.can_hold(claim):
                return volume
        return None

    def set_aside_for(self, claim: Claim) -> Volume | None:
        """The volume whose `claimRef` names the claim."""
        named = self._named_by.values(claim.key)
        return next((volume for volume in named if volume.names(claim) and volume.can_hold(claim)), None)

    def node_for(self, claim: Claim) -> str:
        """The node that the claim's volume is being made for, or is about to be."""
        if claim.selected_node:
            return claim.selected_node
        for hold, choice in self._for_claim.values(claim.uid):
            # Once the claim has changed, a pod's choice can no longer be written: the pod will start over.
            if not choice.volume and (choice.version == claim.version or hold.state is HoldState.SLOT):
                return hold.node
        return ""

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        # A pod is bound only after its claims, so by then each claim names its volume.
        if TAKES not in hold.takes or hold.state is HoldState.BOUND:
            return
        for choice in choices_in(hold):
            if choice.claim_uid:
                self._for_claim.set(choice.claim_uid, hold.id, (hold, choice) if sign > 0 else None)
            if choice.volume:
                self._of_volume.set(choice.volume, hold.id, choice if sign > 0 else None)
                self._review(choice.volume)
            elif choice.claim_uid:
                self._promise_again(choice.claim, choice.claim_uid)
            else:
                claims = claims_of(self.snapshot, hold.pod.shape) if sign > 0 else ()
                claim = next((each for each in claims if each.key == choice.claim), None)
                self._promise(f"{choice.claim} of {hold.id}", claim, row)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        match old:
            case Volume():
                self.volumes[old.storage_class].remove(key)
                self._named_by.set(old.claim, key, None)
            case StorageCapacity():
                self.capacities[old.storage_class].remove(key)
        match new:
            case Volume() if new.claim:
                self._named_by.set(new.claim, key, new)
            case Volume() if new.available and not new.terminating:
                self.volumes[new.storage_class].put(key, new, new.size, new.reach)
                self._review(key)
            case StorageCapacity() if new.topology is not None:
                term = NodeTerm(match_expressions=new.topology.match_expressions)
                reach = NodeSelector(node_selector_terms=(term,)) if term.match_expressions else None
                self.capacities[new.storage_class].put(key, new, -new.free, reach)  # the largest first
        if old and not new:
            for by_class in (self.volumes, self.capacities):
                for name in [name for name, index in by_class.items() if index.is_empty]:
                    del by_class[name]
        for claim in (old, new):
            if isinstance(claim, Claim):
                self._promise_again(key, claim.uid)
                for _, choice in self._for_claim.values(claim.uid):
                    self._review(choice.volume)

    def _promise_again(self, key: str, uid: str) -> None:
        """A claim counts once however many holds share it, and only until it has its volume."""
        claim = self.snapshot.objects(VOLUME_CLAIMS).get(key)
        node = next((hold.node for hold, choice in self._for_claim.values(uid) if not choice.volume), "")
        is_due = bool(node and claim and claim.uid == uid and not claim.volume)
        self._promise(uid, claim if is_due else None, self.snapshot.nodes.row_of.get(node, -1))

    def _promise(self, name: str, claim: Claim | None, row: int) -> None:
        """Counts the claim's volume against the capacity at the row, or with None no longer."""
        if old := self._provisioning.pop(name, None):
            storage_class, old_row, size = old
            self._promised.add(old_row, {storage_class: size}, -1)
        if claim and claim.storage_class:
            self._provisioning[name] = claim.storage_class, row, claim.size
            self._promised.add(row, {claim.storage_class: claim.size})

    def _review(self, name: str) -> None:
        if volume := self.snapshot.objects(VOLUMES).get(name):
            held = any(map(self._stands, self._of_volume.values(name)))
            self.volumes[volume.storage_class].offer(name, not held)

    def _stands(self, choice: Choice) -> bool:
        """A choice lapses if its claim goes, or gets another volume."""
        claim = self.snapshot.objects(VOLUME_CLAIMS).get(choice.claim)
        return not choice.claim_uid or bool(
            claim and claim.uid == choice.claim_uid and claim.volume in ("", choice.volume)
        )


def reached(nodes: NodeTable, reach: NodeSelector | None) -> Mask:
    return nodes.present if reach is None else matching_selector(nodes, reach)


class VolumeMatch:
    """Where each of a pod's unbound claims would get its volume, worked out for all nodes at once.

    Claims take existing volumes, smallest claim first, and the rest are provisioned. As upstream, a node
    reports only the first claim that fails on it.
    """

    def __init__(self, snapshot: Snapshot, claims: Sequence[Claim]) -> None:
        self._snapshot = snapshot
        self._free = snapshot.view(FreeStorage)
        self._claims = claims
        self._reserved: dict[str, tuple[Volume, Mask]] = {}
        self._picks: dict[str, Counts] = {}
        self._picks_in_class = defaultdict[str, list[Counts]](list)
        self._asked = Totals(snapshot.nodes.size)
        """By class, what the claims so far would have provisioned for each node."""
        self._space: dict[str, Counts] = {}
        """By class, the capacity that they would take it from."""
        nodes = snapshot.nodes
        self.no_volume: Mask = np.zeros(nodes.size, dtype=bool)
        self.no_space: Mask = np.zeros(nodes.size, dtype=bool)

        unmatched: list[tuple[Claim, Mask]] = []
        open_claims = []
        for claim in claims:
            if node := self._free.node_for(claim):
                self.no_volume |= ~nodes.named([node])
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

    def use_by_class(self) -> list[tuple[Counts, Counts]]:
        """What the claims ask on each node, and of how much. New volumes count only where none exists."""
        size = self._snapshot.nodes.size
        asked, offered, has_existing = Totals(size), Totals(size), np.zeros(size, dtype=bool)
        for claim in paced(self._claims):
            name, sizes = claim.storage_class or "", self._volume_sizes(claim)
            asked[name] = asked[name] + (sizes > 0) * claim.size
            offered[name] = offered[name] + sizes
            has_existing |= sizes > 0
        return [
            (
                np.where(has_existing, asked[name], self._asked[name]),
                np.where(has_existing, offered[name], self._space.get(name, 0)),
            )
            for name in {claim.storage_class or "" for claim in self._claims}
        ]

    def _volume_sizes(self, claim: Claim) -> Counts:
        """Of the existing volume that the claim would get on each node, or 0."""
        sizes = np.zeros(self._snapshot.nodes.size, dtype=np.int64)
        if claim.key in self._reserved:
            volume, rows = self._reserved[claim.key]
            sizes[rows] = volume.size
        elif (picks := self._picks.get(claim.key)) is not None:
            rows = picks != NOTHING
            sizes[rows] = self._free.volumes[claim.storage_class or ""].sizes()[picks[rows]]
        return sizes

    def _match(self, claim: Claim) -> Mask:
        """The rows where an existing volume serves the claim."""
        nodes, held = self._snapshot.nodes, self._free.held_for(claim)
        if volume := held or self._free.set_aside_for(claim):
            rows = reached(nodes, volume.reach)
            self._reserved[claim.key] = volume, rows
            if held:  # another pod has chosen it, so the claim cannot be provisioned elsewhere
                self.no_volume |= ~rows
            return rows
        volumes, earlier = (
            self._free.volumes[claim.storage_class or ""],
            self._picks_in_class[claim.storage_class or ""],
        )
        suitable = volumes.passing(claim.needs, lambda volume: volume.meets(claim.needs))
        picks = self._picks[claim.key] = volumes.smallest(nodes, claim.size, suitable, earlier)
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
        if driver and driver.tracks_capacity and not self._free.is_promised(claim):
            asked = self._asked[storage_class.name] = self._asked[storage_class.name] + rows * claim.size
            space = self._space[storage_class.name] = self._free.space_for(claim)
            self.no_space |= rows & allowed & (space < asked)

    def _volume_at(self, claim: Claim, row: int) -> Volume | None:
        if claim.key in self._reserved:
            volume, rows = self._reserved[claim.key]
            return volume if rows[row] else None
        if claim.key in self._picks and (pick := int(self._picks[claim.key][row])) != NOTHING:
            return self._free.volumes[claim.storage_class or ""].item(pick)
        return None
