"""No node is promised more than it has.

A move is the one exception: the status that gains a slot may be written before the one that gives that
room up. Such an overlap passes only if the other then does give it up, and nothing else gets it first.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.checker.picture import holds_true, name_of, node_of, uid_of

REQUEST = "ProvisioningRequest"


class _Move(NamedTuple):
    """Slots that a provisioned request has gained on a node where other requests had some."""

    request: str
    count: int
    others: frozenset
    revision: int


class Room:
    def __init__(self):
        self._born = {}
        self._slots = defaultdict(Counter)
        self._sizes = {}
        self._moves = defaultdict(list)
        self._taken = defaultdict(Counter)
        self._firm = defaultdict(Counter)
        """What is taken, less what a move may be listing twice."""
        self._owed = defaultdict(Counter)
        """By node, the room that statuses have yet to give up."""

    def judge(self, picture, revision, old, new, seen):
        thing = new or old
        born = self._born.setdefault(uid_of(thing), revision)
        if thing["kind"] == "Lease" and old and new and _epoch(old) != _epoch(new):
            self._owed.clear()  # a new ledger mends only an overlap that is still there
        if not (thing["kind"] in (REQUEST, "VirtualMachine") or (thing["kind"] == "Pod" and node_of(thing))):
            return
        before, self._slots = self._slots, defaultdict(Counter)
        for request in picture.all(REQUEST):
            if slots := picture.slots(request):
                self._slots[name_of(request)] = slots
                self._sizes[name_of(request)] = picture.slot_size(request)
        if thing["kind"] == REQUEST:
            self._note_record(name_of(thing), before, revision, old and holds_true(old, "Provisioned"), seen)

        was_taken, was_firm = self._taken, self._firm
        self._taken, self._firm = picture.taken(), defaultdict(Counter)
        for node, taken in self._taken.items():
            firm = self._firm[node] = taken - self._listed_twice(node)
            if (taken, firm) == (was_taken[node], was_firm[node]):
                continue
            # What is older than a move may have got its room before it, and be written only now.
            may_precede = any(born < move.revision for move in self._moves[node])
            allocatable = picture.allocatable(node)
            over = _newly_over(was_firm[node], firm, allocatable)
            if not may_precede:
                over |= _newly_over(was_taken[node], taken, allocatable)
            for resource in sorted(over):
                given, there = taken[resource] / 1000, allocatable[resource] / 1000
                yield f"{node} is over: {given:g} of {there:g} {resource}"
            if may_precede and not over:
                self._owed[node] += (taken - allocatable) - (was_taken[node] - allocatable)

    def unfinished(self, picture):
        for node, taken in self._taken.items():
            if lacking := self._owed[node] or (self._moves[node] and taken - picture.allocatable(node)):
                yield f"a slot has moved to {node}, and no booking has given up its {', '.join(lacking)}"

    def _note_record(self, name, before, revision, was_provisioned, seen):
        for node, count in (before[name] - self._slots[name]).items():
            self._owed[node] -= _times(count, self._sizes[name])
        for node, count in (self._slots[name] - before[name]).items() if was_provisioned else ():
            seen["moved slots"] += count
            others = frozenset(other for other, slots in before.items() if other != name and slots[node])
            self._moves[node].append(_Move(name, count, others, revision))

    def _listed_twice(self, node):
        """At most so much. It forgets the moves whose slots, or whose rivals' slots, have left the node."""
        here = Counter({name: slots[node] for name, slots in self._slots.items() if slots[node]})
        moves = self._moves[node] = [
            move._replace(count=min(move.count, here[move.request]), others=others)
            for move in self._moves[node]
            if move.request in here and (others := frozenset(here.keys() & move.others))
        ]
        others = {name for move in moves for name in move.others}
        came = sum((_times(move.count, self._sizes[move.request]) for move in moves), Counter())
        return came & sum((_times(here[name], self._sizes[name]) for name in others), Counter())


def _newly_over(before, after, allocatable):
    return (after - before).keys() & (after - allocatable).keys()


def _times(count, size):
    return Counter({resource: count * amount for resource, amount in size.items()})


def _epoch(lease):
    return lease["metadata"].get("annotations", {}).get("berth/epoch")
