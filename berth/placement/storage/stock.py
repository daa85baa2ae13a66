"""The volumes that can still be had, and the room for new ones.

A volume that a hold has chosen is off the shelf until the API server shows whose it is, so no other claim is
offered it, and every pod that shares the claim is led to the same one.
"""

from collections import defaultdict

from berth.model.base import Slim
from berth.model.hold import Hold, HoldState
from berth.model.kinds import STORAGE_CAPACITIES, VOLUME_CLAIMS, VOLUMES, Kind
from berth.model.selectors import NodeSelector, NodeTerm
from berth.model.storage.claim import Claim
from berth.model.storage.csi import StorageCapacity
from berth.model.storage.volume import Volume
from berth.placement.snapshot import Snapshot, View
from berth.placement.storage.choice import TAKES, Choice, choices_in
from berth.placement.storage.index import Index
from berth.placement.storage.shelf import Shelf


class Stock(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.volumes = defaultdict[str, Shelf[Volume]](Shelf)
        """By storage class, as is `capacities`."""
        self.capacities = defaultdict[str, Shelf[StorageCapacity]](Shelf)
        self._named_by = Index[str, str, Volume]()
        self._for_claim = Index[str, str, tuple[Hold, Choice]]()
        self._of_volume = Index[str, str, Choice]()
        for kind in (VOLUMES, STORAGE_CAPACITIES):
            for key, each in snapshot.objects(kind).items():
                self.object_changed(kind, key, None, each)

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
        # A pod is bound only after its claims, so by then the objects themselves say who has what.
        if TAKES not in hold.takes or hold.state is HoldState.BOUND:
            return
        for choice in choices_in(hold):
            if choice.claim_uid:
                self._for_claim.set(choice.claim_uid, hold.id, (hold, choice) if sign > 0 else None)
            if choice.volume:
                self._of_volume.set(choice.volume, hold.id, choice if sign > 0 else None)
                self._review(choice.volume)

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
                self.capacities[new.storage_class].put(key, new, new.largest, reach)
        if old and not new:
            for shelves in (self.volumes, self.capacities):
                for name in [name for name, shelf in shelves.items() if shelf.is_empty]:
                    del shelves[name]
        for claim in (old, new):
            if isinstance(claim, Claim):
                for _, choice in self._for_claim.values(claim.uid):
                    self._review(choice.volume)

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
