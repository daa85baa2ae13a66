"""Counts DRA devices as a resource for each DeviceClass. A share counts as its part of a device."""

from collections.abc import Iterator

from berth.model.claims import DeviceId, Grant, device_takes
from berth.model.devices import full_name
from berth.model.hold import Hold
from berth.model.kinds import CLAIMS, DEVICE_CLASSES
from berth.model.quantity import nanos
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.table import DeviceTable, DeviceTables
from berth.placement.snapshot import Snapshot
from berth.placement.stranding.report import scarce_resources
from berth.placement.stranding.scarcity import vendors_class


def device_tables(snapshot: Snapshot) -> dict[str, DeviceTable]:
    """By the name that the reports of stranding use for the class, or else its extended resource."""
    scarce = {
        name: each for each in scarce_resources(snapshot.settings) for name in (vendors_class(each), each)
    }
    return {
        scarce.get(name) or each.extended_resource or name: table
        for name, each in snapshot.objects(DEVICE_CLASSES).items()
        if (table := snapshot.view(DeviceTables).of(name))
    }


class NodeDevices:
    """One node's own devices."""

    def __init__(self, snapshot: Snapshot, tables: dict[str, DeviceTable], row: int) -> None:
        self._snapshot = snapshot
        self._ids = {name: set(ids) for name, table in tables.items() if (ids := table.ids(row))}
        self._counted = set[tuple[DeviceId, str]]()
        self.total = {name: len(ids) for name, ids in self._ids.items()}
        self.free = {name: float(tables[name].left[row].sum()) for name in self._ids}

    def taken_by(self, hold: Hold) -> dict[str, float]:
        """A claim that several pods share counts for the first that is asked about."""
        taken: dict[str, float] = {}
        for grant in self._grants(hold):
            if grant.admin or (grant.id, grant.share) in self._counted:
                continue
            self._counted.add((grant.id, grant.share))
            for name, ids in self._ids.items():
                if grant.id in ids:
                    taken[name] = taken.get(name, 0) + self._part(grant)
        return taken

    def _grants(self, hold: Hold) -> Iterator[Grant]:
        """A hold that was rebuilt, or is another scheduler's, has its devices only in its claims."""
        pod, claims = hold.pod, self._snapshot.objects(CLAIMS)
        for take in device_takes(hold.takes):
            yield from take.grants
        extended = self._snapshot.view(Inventory).extended_claims.get(pod.uid, ())
        for key in (*(ref.key(pod.namespace) for ref in pod.shape.claims), *extended):
            if claim := claims.get(key):
                yield from claim.grants

    def _part(self, grant: Grant) -> float:
        if not grant.share or not (device := self._snapshot.view(Inventory).find(grant.id)):
            return 1
        limits = (
            (amount, device.limits.get(full_name(grant.driver, name))) for name, amount in grant.consumed
        )
        return max((nanos(amount) / limit for amount, limit in limits if limit), default=0)
