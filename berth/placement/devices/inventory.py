"""The devices that each node can reach, and what is taken of them.

A device, or a share of it, is taken while a claim's allocation, a hold or an allocation in flight lists it
without admin access. Each change stamps the rows that it bears on, so that what was worked out for the others
stands.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from berth.model.base import Slim
from berth.model.claims import AllocationInFlight, DeviceId, Grant, ResourceClaim, device_takes
from berth.model.devices import ResourceSlice, TaintRule
from berth.model.hold import Hold, HoldState
from berth.model.kinds import ALLOCATIONS_IN_FLIGHT, CLAIMS, DEVICE_CLASSES, NODES, SLICES, TAINT_RULES, Kind
from berth.model.node import Taint
from berth.model.selectors import NodeSelector
from berth.placement.arrays import Counts
from berth.placement.devices.pools import Place, Pool, PoolId, Published, Reach
from berth.placement.devices.usage import Usage
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import uncharged


class Choice(NamedTuple):
    grants: tuple[Grant, ...]
    node: str


Choices = dict[str, dict[str, Choice]]
"""Devices chosen for claims: by the claim's UID, then by what chose them."""


class Inventory(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.local: dict[str, Reach] = {}
        self.taken = Usage()
        self.allocated = Usage()
        """The part of `taken` that claims show."""
        self.holders: Choices = {}
        self.in_flight: Choices = {}
        self.extended_claims: dict[str, set[str]] = {}
        """The keys of the claims that were made for a pod's extended resources, by its UID."""
        self.stamps: Counts = np.ones(snapshot.nodes.size, dtype=np.int64)
        self.shared_stamp = 1
        self._shared: dict[NodeSelector | None, Reach] = {}
        self._pools: dict[PoolId, Pool] = {}
        self._slices: defaultdict[PoolId, dict[str, ResourceSlice]] = defaultdict(dict)
        self._rules = self._rules_by_pool()
        for key, each in snapshot.objects(SLICES).items():
            self._slices[each.driver, each.pool][key] = each
        for pool in self._slices:
            self._publish(pool)
        for kind in (CLAIMS, ALLOCATIONS_IN_FLIGHT):
            for key, new in snapshot.objects(kind).items():
                self.object_changed(kind, key, None, new)

    def find(self, device: DeviceId) -> Published | None:
        pool = self._pools.get(device[:2])
        return pool.devices.get(device[2]) if pool else None

    def shared_in_order(self) -> list[Reach]:
        """The devices that belong to no one node, in an order that does not depend on when they came."""
        return sorted(self._shared.values(), key=lambda reach: reach.devices[0].id if reach.devices else ())

    def may_return(self, device: DeviceId) -> bool:
        """Whether its driver is updating the pool slice by slice, and has yet to reach the device's."""
        slices = self._slices.get(device[:2], {}).values()
        generation = max((each.generation for each in slices), default=0)
        live = [each for each in slices if each.generation == generation]
        return any(each.slice_count > len(live) for each in live) and any(
            listed.name == device[2]
            for each in slices
            if each.generation < generation
            for listed in each.devices
        )

    def is_overdrawn(self, usage: Usage, device_id: DeviceId) -> bool:
        """Whether more is in use of one of its capacities or counters than there is."""
        device, use = self.find(device_id), usage.uses.get(device_id)
        if device is None or use is None:
            return False
        if use.shares and not device.device.shareable:
            return True
        return any(use.consumed.get(name, 0) > limit for name, limit in device.limits.items()) or any(
            usage.counters_left(device.pool)[number] < 0 for number in device.draws
        )

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        for take in device_takes(hold.takes) if hold.takes else ():
            # A slot that is kept for a replacement still names the claim of the pod that left.
            self._take("" if hold.state is HoldState.SLOT else take.uid, take.grants, sign)
            _note(self.holders, take.uid, hold.id, Choice(take.grants, hold.node), sign)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is NODES:
            self._stamp(key)
        elif kind is CLAIMS or kind is ALLOCATIONS_IN_FLIGHT:
            for each, sign in ((old, -1), (new, +1)):
                if isinstance(each, ResourceClaim):
                    self._count_claim(key, each, sign)
                elif isinstance(each, AllocationInFlight):
                    self._take(each.uid, each.grants, sign)
                    _note(self.in_flight, each.uid, key, Choice(each.grants, each.node), sign)
        elif kind is SLICES:
            self._change_slice(key, old, new)
        elif kind is DEVICE_CLASSES:
            rules = (rule for rules in self._rules.values() for rule in rules)
            self._taint_again([rule for rule in rules if rule.device_class == key])
        elif kind is TAINT_RULES:
            self._rules = self._rules_by_pool()
            self._taint_again([each for each in (old, new) if isinstance(each, TaintRule) and each.taint])

    def _count_claim(self, key: str, claim: ResourceClaim, sign: int) -> None:
        self.allocated.add(claim.uid, claim.grants, sign)
        self._take(claim.uid, claim.grants, sign)
        if claim.is_extended and sign > 0:
            self.extended_claims.setdefault(claim.owner, set()).add(key)
        elif claim.is_extended:
            self.extended_claims[claim.owner].remove(key)
            if not self.extended_claims[claim.owner]:
                del self.extended_claims[claim.owner]

    def _take(self, uid: str, grants: tuple[Grant, ...], sign: int) -> None:
        self.taken.add(uid, grants, sign)
        for grant in grants:
            if device := self.find(grant.id):
                for place in device.pool.places if device.draws else (device.place,):
                    self._stamp(place)

    def _change_slice(self, key: str, old: Slim | None, new: Slim | None) -> None:
        pools = set()
        if isinstance(old, ResourceSlice):
            pools.add(pool := (old.driver, old.pool))
            del self._slices[pool][key]
        if isinstance(new, ResourceSlice):
            pools.add(pool := (new.driver, new.pool))
            self._slices[pool][key] = new
        for pool in pools:
            self._publish(pool)

    def _publish(self, pool_id: PoolId) -> None:
        old, new = self._pools.pop(pool_id, None), None
        if self._slices[pool_id]:
            new = self._pools[pool_id] = Pool(pool_id, self._slices[pool_id], self._taints_of)
        else:
            del self._slices[pool_id]
        self.taken.forget(pool_id)
        self.allocated.forget(pool_id)
        for place in {place for each in (old, new) if each for place in each.places}:
            before = self.local.pop(place, None) if isinstance(place, str) else self._shared.pop(place, None)
            pools = {key: each for key, each in before.pools.items() if key != pool_id} if before else {}
            if new and place in new.places:
                pools[pool_id] = new
            if pools and isinstance(place, str):
                self.local[place] = Reach(place, pools)
            elif pools and not isinstance(place, str):
                self._shared[place] = Reach(place, pools)
            self._stamp(place)

    def _stamp(self, place: Place) -> None:
        if not isinstance(place, str):
            self.shared_stamp += 1
            if reach := self._shared.get(place):
                reach.stamp += 1
        elif (row := self.snapshot.nodes.row_of.get(place)) is not None:
            self.stamps[row] += 1

    def _rules_by_pool(self) -> dict[str, list[TaintRule]]:
        """Those that name no pool are under the empty name."""
        rules: dict[str, list[TaintRule]] = {}
        for rule in self.snapshot.objects(TAINT_RULES).values():
            rules.setdefault(rule.pool, []).append(rule)
        return rules

    def _taint_again(self, rules: Iterable[TaintRule]) -> None:
        named = {(rule.driver, rule.pool) for rule in rules}
        for driver, name in list(self._pools) if named else ():
            if not named.isdisjoint({(driver, name), (driver, ""), ("", name), ("", "")}):
                self._publish((driver, name))

    def _taints_of(self, device: Published) -> Iterator[Taint]:
        driver, pool, name = device.id
        for rule in (*self._rules.get(pool, ()), *self._rules.get("", ())):
            is_named = rule.driver in ("", driver) and rule.device in ("", name)
            if rule.taint and is_named and self._is_selected(rule, device):
                yield rule.taint

    def _is_selected(self, rule: TaintRule, device: Published) -> bool:
        device_class = self.snapshot.objects(DEVICE_CLASSES).get(rule.device_class)
        if rule.device_class and device_class is None:
            return False
        with uncharged():  # a change is applied whole, whatever time a decision has left
            return device.is_selected(rule.selectors + (device_class.selectors if device_class else ()))


def _note(choices: Choices, uid: str, chooser: str, choice: Choice, sign: int) -> None:
    if uid and sign > 0:
        choices.setdefault(uid, {})[chooser] = choice
    elif uid:
        del choices[uid][chooser]
        if not choices[uid]:
            del choices[uid]
