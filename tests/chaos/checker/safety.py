"""Nothing is given twice: what must hold after every single write."""

import threading
from collections import Counter

from tests.chaos.checker import picture as read
from tests.chaos.checker.devices import conflicts, judge_devices
from tests.chaos.checker.jobs import Jobs
from tests.chaos.checker.order import Order
from tests.chaos.checker.orders import Orders, left_behind
from tests.chaos.checker.picture import MIGRATION, PERMIT, Picture, name_of, node_of
from tests.chaos.checker.room import Room


class Checker:
    """Give `see` to a `History`."""

    def __init__(self):
        self.violations = []
        self.out_of_order = []
        self.seen = Counter()
        """How many promises of each sort it has judged."""
        self._picture = Picture()
        self._order = Order()
        self._stored = {}
        self._room, self._jobs, self._orders = Room(), Jobs(), Orders()
        self._lock = threading.Lock()

    def picture(self):
        with self._lock:
            return self._picture.copy()

    def unfinished(self):
        """The moves, gangs, replacements and orders that are under way, as none may be at rest."""
        with self._lock:
            picture = self._picture
            return [*self._room.unfinished(picture), *self._jobs.unfinished(picture), *left_behind(picture)]

    def excused_jobs(self):
        with self._lock:
            return self._jobs.excused()

    def see(self, revision, key, new):
        picture, old = self._picture, self._stored.pop(key, None)
        with self._lock:
            if new:
                self._stored[key] = new
                picture.put(new)
            elif old:
                picture.remove(old)
            else:
                return
            judge = new and _JUDGES.get(new["kind"])
            found = [
                *self._room.judge(picture, revision, old, new, self.seen),
                *self._jobs.judge(picture, old, new, self.seen),
                *self._orders.judge(old, new, self.seen),
                *judge_devices(picture, old, new, self.seen),
                *(judge(picture, old, new, self.seen) if judge else ()),
            ]
        self.violations += [f"revision {revision}, {key}: {each}" for each in found]
        if new and new["kind"] == "Pod":
            self.out_of_order += [f"{name_of(new)} {each}" for each in self._order.judge(picture, old, new)]


def clashes(picture, pod, node, others):
    """What the pod would share, on that node, with those bound pods that it must not share it with."""
    for other in others:
        if node_of(other) == node and read.ports_of(pod) & read.ports_of(other):
            yield f"shares a port with {name_of(other)}"
        for one, another in ((pod, other), (other, pod)):
            for app, key in read.terms_of(one, "podAntiAffinity"):
                if read.app_of(another) == app and picture.domain(node, key) == picture.domain(
                    node_of(other), key
                ):
                    yield f"shares an anti-affinity domain with {name_of(other)}"


def _judge_pod(picture, old, pod, seen):
    if old and read.is_preempted(pod) and not read.is_preempted(old):
        seen["victims"] += 1
        seen["victims in gangs"] += bool(read.gang_size_of(pod))
    if not (old and node_of(pod)) or node_of(old):
        return
    seen["Bindings"] += 1
    seen["PodGroup members"] += bool(picture.find("PodGroup", read.job_of(pod)))
    seen["slow or costly pods"] += read.namespace_of(pod) != "default"
    node = node_of(pod)
    if not picture.admits(pod["spec"], node):
        yield f"is bound to {node}, against its selector or a taint"
    others = [
        other
        for other in picture.bound()
        if other is not pod
        and (
            node_of(other) == node
            or not (picture.is_uprooted(pod, node) or picture.is_uprooted(other, node_of(other)))
        )
    ]
    yield from dict.fromkeys(clashes(picture, pod, node, others))
    for claim in read.volume_claims_of(pod):
        volumes = [each for each in picture.all("PersistentVolume") if read.claimant_of(each) == claim]
        if node not in map(read.home_of, volumes):
            yield f"is bound to {node}, where claim {claim} has no volume"
    for name in read.device_claims_of(pod):
        claim = picture.find("ResourceClaim", name)
        if {pool for pool, _ in read.devices_of(claim or {})} != {node}:
            yield f"is bound to {node}, where claim {name} has no device"


def _judge_volume(picture, old, volume, seen):
    was, now = old and read.claimant_of(old), read.claimant_of(volume)
    seen["volumes"] += bool(now and not was)
    if was and now != was and picture.find("PersistentVolumeClaim", was):
        yield f"was taken from claim {was}"


def _judge_claim(picture, old, claim, seen):
    had, has = set(read.devices_of(old or {})), set(read.devices_of(claim))
    seen["devices"] += len(has - had)
    for pool, device in has - had:
        yield from conflicts(picture, claim, pool, device)
    for pod in picture.bound() if had - has else ():
        if name_of(claim) in read.device_claims_of(pod):
            yield f"lost its device while {name_of(pod)} runs"


def _judge_vm(picture, old, vm, seen):
    permit = read.annotated(vm, PERMIT)
    seen["grants"] += bool(old and permit - read.annotated(old, PERMIT))
    if permit and read.use_of(vm) - permit:
        yield "uses a permit that is not recorded, or was taken back"


def _judge_migration(picture, old, migration, seen):
    seen["migrations"] += not old
    for other in () if old else picture.all(MIGRATION):
        if other is not migration and other["spec"] == migration["spec"] and not read.has_ended(other):
            yield f"moves a VM that {name_of(other)} is moving"


def _judge_request(picture, old, request, seen):
    was, now = (read.holds_true(each, "Provisioned") for each in (old or {}, request))
    if was and not now:
        yield "is no longer provisioned"
    (slots, arrived), wanted = read.record_of(request), request["spec"]["podSets"][0]["count"]
    if now and not was:
        seen["bookings"] += 1
        if slots.total() + len(arrived) != wanted:
            yield f"is provisioned with room for {slots.total()} pods"
    due = wanted - len(picture.came.get(name_of(request), ()))
    # No fault keeps a node away for as long as the grace, after which slots are given up.
    if was and now and not read.is_over(request) and not due <= slots.total() <= wanted:
        yield f"now has room for {slots.total()} pods"


_JUDGES = {
    "Pod": _judge_pod,
    "PersistentVolume": _judge_volume,
    "ResourceClaim": _judge_claim,
    "VirtualMachine": _judge_vm,
    MIGRATION: _judge_migration,
    "ProvisioningRequest": _judge_request,
}
