"""A booking as the request's status stores it: enough to restore its slots with no other object at hand.

The format is public and versioned. docs/booking-internals.md describes it.
"""

import binascii
import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Mapping
from itertools import count, groupby, islice, takewhile

import orjson

from berth.model.base import Raw
from berth.model.pod import UNREADABLE
from berth.model.requests.booking import Booking, Kept, PodSet, Run, Seat, Slot, slot_name
from berth.model.requests.request import RECORD
from berth.model.shape import shape_of

MOST_PODS = 100_000
LONGEST_RECORD = 1_000_000
"""In characters. It leaves the object within the CRD's 64 details and etcd's 1.5 MiB."""

_VERSION = "v1:"
_LONGEST_DETAIL = 32768
_LARGEST_JSON = 64 << 20


def write_record(booking: Booking) -> dict[str, str]:
    """The details that hold the booking. The same booking always gives the same text."""
    runs = [Counter[tuple[str, bytes]]() for _ in booking.sets]
    for slot in booking.unused:
        runs[slot.set][slot.node, orjson.dumps(dict(slot.takes), option=orjson.OPT_SORT_KEYS)] += 1
    running = sorted(booking.running)
    record = {
        "revision": booking.revision,
        "sets": [
            set_as_json(pod_set) | {"slots": [_run(*key, length) for key, length in sorted(own.items())]}
            for pod_set, own in zip(booking.sets, runs, strict=True)
        ],
        "arrived": [
            *(seat.tag for seat in running),
            *sorted(booking.arrived - {seat.tag for seat in running}),
        ],
    }
    if running:
        record["running"] = [
            [*_place(*place), len([*own])] for place, own in groupby(running, lambda seat: seat[:4])
        ]
    if booking.vacant:
        record["kept"] = [
            [*_place(*seat[:4]), kept.since, kept.fate] for seat, kept in sorted(booking.vacant)
        ]
    text = _VERSION + b64encode(zlib.compress(orjson.dumps(record))).decode()
    starts = range(0, len(text), _LONGEST_DETAIL)
    return {_key(index): text[start : start + _LONGEST_DETAIL] for index, start in enumerate(starts)}


def read_record(details: Mapping[str, str]) -> Booking | None:
    """None if there is no record, or none that this release can read."""
    if not (found := read_runs(details)):
        return None
    booking, runs = found
    slots: list[Slot] = []
    for run in runs:
        takes = orjson.loads(run.takes or "{}")
        slots += [Slot(slot_name(booking.revision, int(at)), run.set, run.node, takes) for at in run.names]
    return booking._replace(slots=tuple(slots))


def read_runs(details: Mapping[str, str]) -> tuple[Booking, list[Run]] | None:
    """The record with its slots apart, in runs, which cost far less to make."""
    text = "".join(details[key] for key in takewhile(details.__contains__, map(_key, count())))
    if not text.startswith(_VERSION):
        return None
    try:
        packed = b64decode(text.removeprefix(_VERSION), validate=True)
        return _booking(orjson.loads(zlib.decompressobj().decompress(packed, _LARGEST_JSON)))
    except (*UNREADABLE, binascii.Error, zlib.error):
        return None


def set_as_json(pod_set: PodSet) -> Raw:
    fields = {"shape": orjson.loads(pod_set.shape.text), "count": pod_set.size}
    fields |= {name: value for name in ("group", "preferred") if (value := getattr(pod_set, name))}
    return fields | {"topology": pod_set.topology, "domain": pod_set.domain} if pod_set.topology else fields


def set_from_json(raw: Raw) -> PodSet:
    topology, group, preferred = (str(raw.get(name, "")) for name in ("topology", "group", "preferred"))
    return PodSet(shape_of(raw["shape"]), int(raw["count"]), topology, raw.get("domain"), group, preferred)


def _key(index: int) -> str:
    return f"{RECORD}.{index}" if index else RECORD


def _run(node: str, takes: bytes, length: int) -> list[object]:
    return [node, length] if takes == b"{}" else [node, length, orjson.loads(takes)]


def _place(index: int, node: str, job: str, amounts: tuple[tuple[str, str], ...]) -> list[object]:
    return [index, node, job, {resource: int(amount) for resource, amount in amounts}]


def _seat(sets: int, index: int, node: str, job: str, amounts: Raw, tag: str = "") -> Seat:
    if not 0 <= index < sets or any(not 0 < amount < 2**62 for amount in amounts.values()):
        raise ValueError("no such seat")
    own = tuple(sorted((resource, str(int(amount))) for resource, amount in amounts.items()))
    return Seat(int(index), str(node), str(job), own, tag)


def _booking(record: Raw) -> tuple[Booking, list[Run]]:
    revision, size, runs = int(record["revision"]), 0, []
    for index, pod_set in enumerate(record["sets"]):
        for node, length, *rest in pod_set["slots"]:
            if size + length > MOST_PODS:
                raise ValueError("too many slots")
            names = range(size, size + length)
            takes = orjson.dumps(dict(rest[0])).decode() if rest and rest[0] else ""
            runs.append(Run(index, str(node), takes, names))
            size += len(names)
    sets = tuple(map(set_from_json, record["sets"]))
    arrived = list(map(str, record["arrived"]))
    tags = iter(arrived)
    running = tuple(
        _seat(len(sets), index, node, job, amounts, tag)
        for index, node, job, amounts, length in record.get("running", ())
        for tag in islice(tags, length)
    )
    vacant = tuple(
        (_seat(len(sets), index, node, job, amounts), Kept(int(since), str(job), str(fate)))
        for index, node, job, amounts, since, fate in record.get("kept", ())
    )
    return Booking(revision, sets, arrived=frozenset(arrived), running=running, vacant=vacant), runs
