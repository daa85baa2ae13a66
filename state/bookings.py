"""Bookings in the ledger.

A booking is committed before it is announced, and gives room up in the opposite order: the ledger marks the
slot as spent, the status records that, and only then is the room free. So whatever a status promises is held,
whichever write is lost, late or repeated, and a rebuild never revives room that was handed on.

No script handles more than about a thousand slots. What is left over is a transition, which the ticker
advances. Meanwhile the booking is unsettled: nobody can read, change or consume it.
"""

import secrets
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import orjson

from berth.model.requests.booking import Booking, Kept, PodSet, Run, Seat, Slot, slot_hold, stand_in
from berth.model.requests.record import set_as_json, set_from_json
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.bookings.consumers import bare
from state import booking_steps as steps
from state.booking_steps import SLOTS_A_SCRIPT, STEPS_A_SCRIPT, Fields, chunks
from state.changes import pages
from state.holds import record_of
from state.ledger import end_turn, take_turn
from state.store import Store

_SCRIPTS_A_TURN = 6
"""Enough to reserve room on 5,000 nodes before anyone else places a pod."""
_PAUSE_SECONDS = 0.1
"""Between the further scripts, so that others get the turn and their snapshots keep up."""
_SCRIPTS_A_TICK, _SCRIPTS_A_TICK_AT_A_REBUILD = 4, 12
_STEPS_AN_UPLOAD = 20 * STEPS_A_SCRIPT
_TAG_LENGTH = 10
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
    lapsed: bool = False


class _Cut(NamedTuple):
    """A change, with its new slots in runs."""

    change: Change
    runs: list[Run]
    weight: int

    @classmethod
    def of(cls, change: Change) -> "_Cut":
        runs = steps.runs_of(change.added)
        return cls(change, runs, steps.weight_of(change.sets, runs))

    @property
    def cost(self) -> int:
        return (len(self.change.added) + len(self.change.vacated)) * self.weight

    @property
    def vacated(self) -> list[str]:
        return [slot.name for slot in self.change.vacated]

    def whole(self) -> Fields:
        return self.heading() | {"step": {"added": steps.adding(self.runs), "vacated": self.vacated}}

    def heading(self) -> Fields:
        request, revision, sets = self.change[:3]
        return {"uid": request.uid, "revision": revision, "booking": describe(request, sets, self.weight)}


def in_one_step(change: Change) -> Fields:
    """The change, for a script that makes all of it."""
    return _Cut.of(change).whole()


def book(store: Store, owner: str, position: int, changes: Sequence[Change]) -> set[str]:
    """The UIDs of the requests whose change was made. Ends the turn.

    To keep the turn short, it gives up the changes that follow a large one, or several scripts of small ones.
    """
    plan = {"owner": owner, "position": position, "coupled": any(each.coupled for each in changes)}
    groups, done, since = _grouped(changes), set[str](), position
    for number, group in enumerate(groups):
        if group[0].cost > SLOTS_A_SCRIPT:
            is_made = _book_in_parts(store, owner, plan | {"since": since}, group[0])
            return done | {group[0].change.request.uid} if is_made else done
        keeps_turn = number + 1 < len(groups)
        if keeps_turn:
            take_turn(store, owner)
        listed = [each.whole() | {"needs": steps.needs(each.change.sets, each.runs)} for each in group]
        result = store.run("book", **plan, since=since, keeps_turn=keeps_turn, changes=listed)
        done.update(result["done"])
        if "since" not in result:
            break
        since = result["since"]
    if not groups:
        end_turn(store, owner)
    return done


def _grouped(changes: Sequence[Change]) -> list[list[_Cut]]:
    """The changes of each script of one turn. A large change needs most of a turn, and is the last."""
    groups: list[list[_Cut]] = []
    room = 0
    for cut in map(_Cut.of, changes):
        if cut.cost > SLOTS_A_SCRIPT:
            return [*groups, [cut]] if len(groups) <= 1 else groups
        if not groups or cut.cost > room:
            if len(groups) == _SCRIPTS_A_TURN:
                break
            groups.append([])
            room = SLOTS_A_SCRIPT
        groups[-1].append(cut)
        room -= cut.cost
    return groups


def _book_in_parts(store: Store, owner: str, plan: Mapping[str, object], cut: _Cut) -> bool:
    """Reserves the room under the turn, then queues the steps. The ledger undoes an unfinished draft."""
    sets = cut.change.sets
    fields = {**plan, **cut.heading(), "id": secrets.token_hex(8)}
    fields["repels"] = any(each.shape.repels for each in sets)
    reserving = list(chunks(steps.reservations(sets, cut.runs), max(SLOTS_A_SCRIPT // cut.weight, 1))) or [[]]

    def parts() -> Iterator[Fields]:
        for number, reserved in enumerate(reserving, 1):
            if number > _SCRIPTS_A_TURN:
                time.sleep(_PAUSE_SECONDS)
            take_turn(store, owner)
            yield {"reserved": reserved, "keeps_turn": number < min(len(reserving), _SCRIPTS_A_TURN)}
        for names in chunks(cut.vacated, 4 * SLOTS_A_SCRIPT):
            yield {"vacated": names}
        queued = chain(steps.vacating(cut.vacated, cut.weight), steps.writing(sets, cut.runs, cut.weight))
        for texts in chunks(steps.encoded(queued), _STEPS_AN_UPLOAD):
            yield {"steps": texts}
        yield {"is_last": True}

    empty: Fields = {"reserved": [], "vacated": [], "steps": []}
    return all(
        store.run("reserve", **fields, **empty | part, number=number)["stands"]
        for number, part in enumerate(parts())
    )


def advance_bookings(store: Store) -> None:
    """One tick's work on the transitions: no more than every worker's snapshot can follow with ease."""
    for number in range(1, _SCRIPTS_A_TICK_AT_A_REBUILD + 1):
        result = store.run("advance")
        if not result["more"] or (number >= _SCRIPTS_A_TICK and not result["restoring"]):
            return


def read_bookings(store: Store, requests: Sequence[Request]) -> dict[str, Booking]:
    """Each booking as of one moment. An unsettled one is left out; its request is woken when it settles."""
    found, unread = {}, deque(requests)
    while unread:
        result = store.run("read_bookings", requests=[_question(each) for each in unread])
        for view in result["views"]:
            request = unread.popleft()
            if "unsettled" in view:
                continue
            if "described" not in view or "slots" in view:
                slots, seats = _pairs(view.get("slots", ())), _pairs(view.get("seats", ()))
                found[request.uid] = _parse(view, slots, seats, view.get("bound", ()))
            elif booking := _read_in_pages(store, request, view, result["position"]):
                found[request.uid] = booking
            else:
                unread.append(request)
    return found


def _question(request: Request) -> Fields:
    # Kueue's pod groups are older than their request, but none of them runs before it is provisioned.
    since = 0 if request.since(PROVISIONED) else request.created
    return {"uid": request.uid, "tickets": request.tickets, "since": since}


def _read_in_pages(store: Store, request: Request, view: dict[str, Any], position: int) -> Booking | None:
    """Consumers may come and go meanwhile, and are left out. After any other change it gives None."""
    bound = [
        id
        for ticket in request.tickets
        for id, bound_at in store.redis.zscan_iter(store.key(f"bound:{ticket}"), count=2 * SLOTS_A_SCRIPT)
        if bound_at <= position
    ]
    stored = {name: text for page in pages(store, f"slots:{request.uid}") for name, text in page.items()}
    tags = {id[-_TAG_LENGTH:] for id in bound}  # the slot of a later pod still counts as open
    seats = {
        tag: text
        for page in pages(store, f"seats:{request.uid}")
        for tag, text in page.items()
        if tag in tags
    }
    booking = _parse(view, stored.items(), seats.items(), bound)
    (after,) = store.run("read_bookings", requests=[_question(request)])["views"]
    is_whole = after.get("changed_at") == view["changed_at"] and len(booking.slots) == view["unspent"]
    # With no seat it would look as if its job had ended.
    return booking if is_whole and (seats or not view["seated"]) else None


def give_up(store: Store, uid: str, names: Sequence[str]) -> None:
    """Frees these kept slots, except those that a pod has taken meanwhile."""
    for part in chunks(names, SLOTS_A_SCRIPT // STEPS_A_SCRIPT):
        store.run("give_up", uid=uid, names=part)


def release_recorded(store: Store, records: Sequence[Recorded]) -> None:
    if records:
        store.run("recorded", records=[each._asdict() for each in records])


def describe(request: Request, sets: tuple[PodSet, ...], weight: int) -> Fields:
    """The booking as `slots.booking` in `lib/slots.lua` gives it."""
    return {
        "tickets": request.tickets,
        "created": request.created,
        "has_job": bool(request.workload),
        "sets": [_hold_template(request, each) for each in sets],
        "described": orjson.dumps([set_as_json(each) for each in sets]).decode(),
        "weight": weight,
    }


def _hold_template(request: Request, pod_set: PodSet) -> dict[str, object]:
    """A set's hold, with its pod's text cut where a script puts the slot's name."""
    hold = slot_hold(request, pod_set.shape, Slot(_NAME, 0))
    before, _, after = hold.pod.encode_own().partition(_NAME)
    remainder = stand_in(request, bare(pod_set.shape), _NAME)
    return {
        "hold": record_of(hold),
        "shape": pod_set.shape.common_text,
        "before": before,
        "after": after,
        "bare_digest": remainder.shape.key,
        "bare_shape": remainder.shape.common_text,
        "bare_after": remainder.encode_own().partition(_NAME)[2],
    }


def _parse(
    view: dict[str, Any],
    stored: Iterable[tuple[str, str]],
    seats: Iterable[tuple[str, str]],
    bound: Iterable[str],
) -> Booking:
    revision = view["revision"]

    @cache
    def unspent(text: str) -> tuple[int, str, dict[str, Any], Kept | None] | None:
        slot = orjson.loads(text)
        if slot.get("spent", revision + 1) <= revision or slot.get("opened", 0) > revision:
            return None
        kept = Kept(**slot["kept"]) if "kept" in slot else None
        return slot["set"], slot["node"], orjson.loads(slot.get("takes", "{}")), kept

    texts = dict(sorted(stored))
    slots = tuple(Slot(name, *fields) for name, text in texts.items() if (fields := unspent(text)))
    return Booking(
        revision,
        tuple(map(set_from_json, orjson.loads(view.get("described", "[]")))),
        slots,
        frozenset(id[-_TAG_LENGTH:] for id in bound),
        view["has_pods"],
        view["is_over"],
        running=tuple(sorted(_seat(text, tag) for tag, text in seats)),
        vacant=tuple((_seat(texts[slot.name]), slot.kept) for slot in slots if slot.kept),
        unrecorded_since=view.get("unrecorded", 0) / 1000,
        owes=view.get("owes", False),
        jobs=frozenset(view.get("jobs", ())),
    )


def _seat(text: str, tag: str = "") -> Seat:
    """Decodes a seat, or a kept slot as the seat that it came from."""
    seat = orjson.loads(text)
    amounts = tuple(sorted(dict(seat.get("amounts", ())).items()))
    return Seat(seat["set"], seat["node"], seat.get("kept", seat)["job"], amounts, tag)


def _pairs(flat: Iterable[str]) -> Iterator[tuple[str, str]]:
    each = iter(flat)
    return zip(each, each, strict=True)
