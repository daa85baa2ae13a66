"""Nothing is given twice: what must hold after every single write."""

import threading
from collections import Counter, defaultdict

from tests.chaos.checker import picture as read
from tests.chaos.checker.order import Order
from tests.chaos.checker.picture import PERMIT, Picture, name_of, node_of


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
        self._taken = defaultdict(Counter)
        self._lock = threading.Lock()

    def picture(self):
        with self._lock:
            return self._picture.copy()

    def see(self, revision, key, new):
        old = self._stored.pop(key, None)
        with self._lock:
            if new:
                self._stored[key] = new
                self._picture.put(new)
            elif old:
                self._picture.remove(old)
        judge = new and _JUDGES.get(new["kind"])
        is_move = old and new and new["kind"] == "ProvisioningRequest" and self._picture.slots(old)
        found = [
            *self._overdrawn(new if is_move else None),
            *(judge(self._picture, old, new, self.seen) if judge else ()),
        ]
        self.violations += [f"revision {revision}, {key}: {each}" for each in found]
        if new and new["kind"] == "Pod":
            self.out_of_order += [
                f"{name_of(new)} {each}" for each in self._order.judge(self._picture, old, new)
            ]

    def _overdrawn(self, moved):
        """A slot may move to where another booking's leaves, and that status may be written second."""
        before, self._taken = self._taken, self._picture.taken()
        for node, taken in self._taken.items():
            if grown := taken - before[node]:
                allocatable = self._picture.allocatable(node)
                taken = self._picture.taken(moved)[node] if moved else taken
                for resource in grown.keys() & (taken - allocatable).keys():
                    given, there = taken[resource] / 1000, allocatable[resource] / 1000
                    yield f"{node} is over: {given:g} of {there:g} {resource}"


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
    if not (old and node_of(pod)) or node_of(old):
        return
    seen["Bindings"] += 1
    node = node_of(pod)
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
    for other in picture.all("ResourceClaim"):
        if other is not claim and (has - had) & set(read.devices_of(other)):
            yield f"shares a device with {name_of(other)}"
    for pod in picture.bound() if had - has else ():
        if name_of(claim) in read.device_claims_of(pod):
            yield f"lost its device while {name_of(pod)} runs"


def _judge_vm(picture, old, vm, seen):
    permit = read.annotated(vm, PERMIT)
    seen["grants"] += bool(old and permit - read.annotated(old, PERMIT))
    if permit and read.use_of(vm) - permit:
        yield "uses a permit that is not recorded, or was taken back"


def _judge_request(picture, old, request, seen):
    was, now = (read.holds_true(each, "Provisioned") for each in (old or {}, request))
    if was and not now:
        yield "is no longer provisioned"
    if now and not was:
        seen["bookings"] += 1
        slots, arrived = read.record_of(request)
        if slots.total() + len(arrived) != request["spec"]["podSets"][0]["count"]:
            yield f"is provisioned with room for {slots.total()} pods"


_JUDGES = {
    "Pod": _judge_pod,
    "PersistentVolume": _judge_volume,
    "ResourceClaim": _judge_claim,
    "VirtualMachine": _judge_vm,
    "ProvisioningRequest": _judge_request,
}
