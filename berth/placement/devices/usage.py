"""What is in use of each device and of each shared counter.

One allocation may be listed by its claim, by holds, by a note that it is in flight, and by the slot that it
came from. It counts once. Shares of different claims always add up, even if they have the same id.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from berth.model.capacity import Quantities
from berth.model.claims import DeviceId, Grant
from berth.model.devices import full_name
from berth.model.quantity import Amounts, larger, nanos, total
from berth.placement.devices.pools import Pool, PoolId

Listings = Counter[tuple[str, Quantities]]
"""How often a share is listed with each claim's UID and each size. A slot has no UID."""


class Use:
    """Of one device."""

    __slots__ = ("consumed", "owners", "shares")

    def __init__(self) -> None:
        self.owners = Counter[str]()
        """The UIDs of the claims that have all of it."""
        self.shares: dict[str, Listings] = {}
        self.consumed: Amounts = {}
        """By the shares, in billionths."""

    def add(self, uid: str, grant: Grant, sign: int) -> None:
        if not grant.share:
            self.owners[uid] += sign
            if not self.owners[uid]:
                del self.owners[uid]
            return
        listings, key = self.shares.setdefault(grant.share, Counter()), (uid, grant.consumed)
        if key in listings and listings[key] + sign:
            listings[key] += sign
            return
        self._charge(grant.driver, listings, -1)
        if sign > 0:
            listings[key] = 1
        else:
            del listings[key]
        self._charge(grant.driver, listings, +1)
        if not listings:
            del self.shares[grant.share]

    def _charge(self, driver: str, listings: Listings, sign: int) -> None:
        if not listings:
            return
        by_uid: dict[str, Amounts] = {}
        for uid, consumed in listings:
            amounts = {full_name(driver, name): nanos(amount) for name, amount in consumed}
            by_uid[uid] = larger(by_uid.get(uid, {}), amounts)
        booked = by_uid.pop("", {})
        for name, amount in larger(booked, total(by_uid.values())).items():
            self.consumed[name] = self.consumed.get(name, 0) + sign * amount


class Usage:
    def __init__(self) -> None:
        self.uses: dict[DeviceId, Use] = {}
        """Only of the devices that are in use."""
        self._counters: dict[PoolId, list[int]] = {}

    def add(self, uid: str, grants: Iterable[Grant], sign: int) -> None:
        for grant in grants:
            if grant.admin:
                continue
            device = grant.id
            if (use := self.uses.get(device)) is None:
                use = self.uses[device] = Use()
                self.forget(device[:2])
            use.add(uid, grant, sign)
            if not use.owners and not use.shares:
                del self.uses[device]
                self.forget(device[:2])

    @contextmanager
    def including(self, uid: str, grants: tuple[Grant, ...]) -> Iterator[None]:
        self.add(uid, grants, +1)
        try:
            yield
        finally:
            self.add(uid, grants, -1)

    def has_share(self, grant: Grant) -> bool:
        return grant.id in self.uses and grant.share in self.uses[grant.id].shares

    def is_contested(self, device: DeviceId) -> bool:
        """Whether one claim has all of it while another has any."""
        use = self.uses.get(device)
        return use is not None and len(use.owners) + bool(use.shares) > 1

    def counters_left(self, pool: Pool) -> list[int]:
        if pool.id not in self._counters:
            left = list(pool.counters)
            for device in pool.devices.values():
                for number, amount in device.draws.items() if device.id in self.uses else ():
                    left[number] -= amount
            self._counters[pool.id] = left
        return self._counters[pool.id]

    def forget(self, pool: PoolId) -> None:
        """Drops the pool's cached counters, so that the next reading adds them up again."""
        self._counters.pop(pool, None)
