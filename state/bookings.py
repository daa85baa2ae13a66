"""Bookings in the ledger.

A booking is committed before it is announced, and gives room up in the opposite order: the ledger marks the
slot as spent, the status records that, and only then is the room free. So whatever a status promises is held,
whichever write is lost, late or repeated, and a rebuild never revives room that was handed on.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from berth.model.quantity import Amounts, total
from berth.model.requests.booking import Booking, PodSet, Slot, slot_hold, stand_in
from berth.model.requests.order import ORDER, order_in, with_order
from berth.model.requests.record import read_record, set_as_json, set_from_json
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.bookings.seating import bare
from berth.policy.requests.terms import serves
from berth.settings import Settings
from state.holds import in_text, record_of
from state.orders import explain_order
from state.store import Store, present

_UNMEASURED = 2**31
"""The priority of a request until its templates give it one, so that no backlog delays its first answer."""
_NAME = "<name>"


class Change(NamedTuple):
    request: Request
    revision: int
    """That of the booking that it was planned on."""
    sets: tuple[PodSet, ...]
    added: Sequence[Slot]
    vacated: Sequence[Slot] = ()
    coupled: bool = False


class Recorded(NamedTuple):
    """What a request's status is known to say."""

    uid: str
    revision: int
    ended: bool = False
    closed: bool = False


def book(store: Store, owner: str, position: int, changes: Sequence[Change]) -> set[str]:
    """The UIDs of the requests whose change was made. Ends the turn."""
    listed = [
        {
            "uid": each.request.uid,
            "revision": each.revision,
            "booking": _booking(each.request, each.sets),
            "vacated": [slot.name for slot in each.vacated],
            "slots": _slots(each.added),
            "needs": _needs(each),
        }
        for each in changes
    ]
    coupled = any(each.coupled for each in changes)
    return set(store.run("book", owner=owner, position=position, coupled=coupled, changes=listed)["done"])


def read_bookings(store: Store, requests: Sequence[Request]) -> dict[str, Booking]:
    if not requests:
        return {}
    # Kueue's pod groups are older than their request, but none of them runs before it is provisioned.
    asked = [
        {"uid": each.uid, "tickets": each.tickets, "since": 0 if each.since(PROVISIONED) else each.created}
        for each in requests
    ]
    return {uid: _parse(view) for uid, view in store.run("read_bookings", requests=asked)["bookings"].items()}


def release_recorded(store: Store, records: Sequence[Recorded]) -> None:
    if records:
        store.run("recorded", records=[each._asdict() for each in records])


def explain_request(settings: Settings, request: Request, tokens: Mapping[str, int]) -> dict[str, object]:
    """What `kinds/requests.lua` needs to know of a request."""
    if request.terminating or not serves(settings, request):
        return {}
    # Berth's own refusals leave the digest alone, so that writing one does not cut its backoff short.
    digest = (
        f"{bool(request.since(PROVISIONED)):d}{bool(request.ended_at):d}{sorted(request.parameters.items())}"
    )
    digest += request.details.get(ORDER, "")
    stored = None if request.ended_at else read_record(request.details)
    return present(
        brief=request.model_copy(
            update={"details": with_order({}, order_in(request)), "version": ""}
        ).encode(),
        **explain_order(settings, request),
        offer={"digest": digest, "priority": _UNMEASURED, "age": request.created, "tokens": tokens},
        stored=stored
        and present(
            revision=stored.revision,
            booking=_booking(request, stored.sets) if stored.sets else None,
            slots=_slots(stored.slots),
            arrived=sorted(stored.arrived),
        ),
    )


def _booking(request: Request, sets: tuple[PodSet, ...]) -> dict[str, object]:
    return {
        "tickets": request.tickets,
        "created": request.created,
        "sets": [_mould(request, each) for each in sets],
        "described": orjson.dumps([set_as_json(each) for each in sets]).decode(),
    }


def _mould(request: Request, pod_set: PodSet) -> dict[str, object]:
    """A set's hold, with its pod's text cut where a script puts the slot's name."""
    hold = slot_hold(request, pod_set.shape, Slot(_NAME, 0))
    before, _, after = hold.pod.encode().partition(_NAME)
    remainder = stand_in(request, bare(pod_set.shape), _NAME)
    return {
        "hold": record_of(hold),
        "before": before,
        "after": after,
        "bare_digest": remainder.shape.key,
        "bare_after": remainder.encode().partition(_NAME)[2],
    }


def _slots(slots: Sequence[Slot]) -> list[dict[str, object]]:
    return [
        present(**slot._asdict() | {"takes": orjson.dumps(dict(slot.takes)).decode() if slot.takes else None})
        for slot in slots
    ]


def _needs(change: Change) -> dict[str, dict[str, str]]:
    by_node: dict[str, list[Amounts]] = {}
    for slot in change.added:
        by_node.setdefault(slot.node, []).append(change.sets[slot.set].shape.requests)
    return {node: in_text(total(parts)) for node, parts in by_node.items() if node}


def _parse(view: dict[str, Any]) -> Booking:
    flat = list(view.get("slots", ()))
    slots = [
        Slot(name, slot["set"], slot["node"], orjson.loads(slot.get("takes", "{}")))
        for name, slot in sorted(zip(flat[::2], map(orjson.loads, flat[1::2]), strict=True))
        if "spent" not in slot
    ]
    sets = tuple(map(set_from_json, orjson.loads(view.get("described", "[]"))))
    arrived = frozenset(view.get("arrived", ()))
    return Booking(view["revision"], sets, tuple(slots), arrived, view["has_pods"], view["is_over"])
