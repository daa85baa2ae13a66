"""Cuts a change to a booking into pieces that each keep a script short.

A change too large for one script is first reserved: one hold on each node has all the room that the change
needs there. Steps then write the slots, and take the same room out of that hold.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

import orjson

from berth.model.quantity import total
from berth.model.requests.booking import Booking, Kept, PodSet, Run, Seat, Slot
from state.holds import in_text
from state.store import present

T = TypeVar("T")
Fields = dict[str, object]

SLOTS_A_SCRIPT = 1000
"""The budget of `lib/bookings.lua`."""
STEPS_A_SCRIPT = 4
_TAGS_A_STEP = 2000
_CHARACTERS_A_SLOT = 2000
_RESOURCES_A_SLOT = 8


def weight_of(sets: Sequence[PodSet], runs: Iterable[Run]) -> int:
    """How many ordinary slots one of these costs a script, since each has its own takes and resources."""
    labels = max(len(str(each.shape.numbered)) for each in sets)
    characters = labels + max((len(run.takes) for run in runs), default=0)
    resources = max(len(each.shape.requests) for each in sets)
    return 1 + characters // _CHARACTERS_A_SLOT + resources // _RESOURCES_A_SLOT


def runs_of(slots: Iterable[Slot]) -> list[Run]:
    """By node."""
    names: defaultdict[tuple[str, int, str, Kept | None], list[str]] = defaultdict(list)
    for name, index, node, takes, kept in slots:
        names[node, index, orjson.dumps(dict(takes)).decode() if takes else "", kept].append(name)
    runs = [Run(index, node, takes, own, kept) for (node, index, takes, kept), own in names.items()]
    return sorted(runs, key=attrgetter("node", "set", "takes"))


def needs(sets: Sequence[PodSet], runs: Iterable[Run]) -> dict[str, dict[str, str]]:
    return {node: _room(sets, counts) for node, counts in _counts(runs).items()}


def reservations(sets: Sequence[PodSet], runs: Sequence[Run]) -> list[Fields]:
    """The last slot of each node, with all its room. Then that of each other run, for rules to see."""
    last, rooms = {run.node: run for run in runs}, needs(sets, runs)
    others = [_reservation(run, {}) for run in runs if run.node and run is not last[run.node]]
    return [_reservation(last[node], room) for node, room in rooms.items()] + others


def adding(runs: Iterable[Run]) -> list[Fields]:
    return [_place(run) | {"names": run.names} for run in runs]


def writing(sets: Sequence[PodSet], runs: Sequence[Run], weight: int) -> Iterator[Fields]:
    """The steps that turn the reservations into slots. None of them alters a node's totals."""
    last, left = {run.node: run for run in runs}, _counts(runs)
    for pieces in _packed(runs, weight):
        for piece in pieces:
            if piece.node:
                left[piece.node][piece.set] -= len(piece.names)
        node = pieces[-1].node  # the only one that the next step may go on with
        room = _room(sets, left[node]) if node and left[node].total() else None
        yield present(added=adding(pieces), reserved=room and _reservation(last[node], room))


def vacating(names: Sequence[str], weight: int) -> Iterator[Fields]:
    return ({"vacated": part} for part in chunks(names, _step_size(weight)))


def restoring(runs: Sequence[Run], record: Booking, weight: int) -> Iterator[Fields]:
    """For a record's runs. Every event of a request carries these steps, so they list no names."""
    for pieces in _packed(runs, weight):
        yield {"added": [_place(run) | {"first": run.names[0], "count": len(run.names)} for run in pieces]}
    for tags in chunks(list(record.arrived), _TAGS_A_STEP):
        yield {"arrived": tags}
    unseen = [(seat.tag, _unseen(seat)) for seat in record.running]
    unseen += [(f"kept.{number}", _unseen(*each)) for number, each in enumerate(record.vacant)]
    for pairs in chunks(unseen, _TAGS_A_STEP // 2):
        yield {"unseen": [text for pair in pairs for text in pair]}


def _unseen(seat: Seat, kept: Kept | None = None) -> str:
    amounts = dict(seat.amounts) or None
    fields = present(
        set=seat.set, node=seat.node, job=seat.job, amounts=amounts, kept=kept and kept._asdict()
    )
    return orjson.dumps(fields).decode()


def encoded(queued: Iterable[Fields]) -> list[str]:
    """As text, which the script that stores them need not decode."""
    return [orjson.dumps(each).decode() for each in queued]


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _step_size(weight: int) -> int:
    return max(SLOTS_A_SCRIPT // STEPS_A_SCRIPT // weight, 1)


def _packed(runs: Iterable[Run], weight: int) -> Iterator[list[Run]]:
    """The runs of each step, cut where they are longer than one."""
    size, pieces, filled = _step_size(weight), list[Run](), 0
    for run in runs:
        for names in chunks(run.names, size):
            if filled + len(names) > size:
                yield pieces
                pieces, filled = [], 0
            pieces.append(run._replace(names=names))
            filled += len(names)
    if pieces:
        yield pieces


def _counts(runs: Iterable[Run]) -> dict[str, Counter[int]]:
    """How many slots of each set each node has."""
    counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for run in runs:
        if run.node:
            counts[run.node][run.set] += len(run.names)
    return counts


def _room(sets: Sequence[PodSet], counts: Counter[int]) -> dict[str, str]:
    parts = (
        {resource: amount * count for resource, amount in sets[index].shape.requests.items()}
        for index, count in counts.items()
    )
    return in_text(total(parts))


def _reservation(run: Run, room: dict[str, str]) -> Fields:
    return _place(run) | {"name": run.names[-1], "amounts": room}


def _place(run: Run) -> Fields:
    return present(set=run.set, node=run.node, takes=run.takes or None, kept=run.kept and run.kept._asdict())
