import hashlib
import zlib
from base64 import b64encode

import pytest

from berth.model.requests.booking import Booking, PodSet, Slot
from berth.model.requests.record import LONGEST_RECORD, read_record, write_record
from berth.model.shape import cut_shape
from berth_cli.sandbox.objects import pod

SHAPE = cut_shape(pod("p", 2, "1Gi"))


def packed(text):
    return {"berth/booking": "v1:" + b64encode(zlib.compress(text.encode())).decode()}


def noise(number, length):
    return hashlib.sha256(str(number).encode()).hexdigest()[:length]


def test_the_first_version_stays_readable():
    booking = read_record(
        packed(
            """{"revision": 7, "arrived": ["9f3c2e1d0a"], "later": true, "sets": [
              {"count": 4, "topology": "rack", "domain": "r1",
               "shape": {"namespace": "team", "requests": {"cpu": 2000, "pods": 1}, "later": 1},
               "slots": [["", 1], ["a", 1], ["b", 1, {"volumes": [["team/x", "", "pv-1", "5"]]}]]}]}"""
        )
    )
    (pod_set,) = booking.sets
    assert (booking.revision, booking.arrived) == (7, {"9f3c2e1d0a"})
    assert (pod_set.shape.requests, *pod_set[1:4]) == ({"cpu": 2000, "pods": 1}, 4, "rack", "r1")
    assert [(slot.node, list(slot.takes)) for slot in booking.slots] == [
        ("", []),
        ("a", []),
        ("b", ["volumes"]),
    ]
    assert read_record(write_record(booking)) == booking


@pytest.mark.parametrize(
    ("pods", "nodes", "arrived"), [(16_384, 16_384, 0), (16_384, 8_192, 8_192), (100_000, 5_000, 99_999)]
)
def test_a_large_booking_fits_the_limits_of_the_crd(pods, nodes, arrived):
    names = [f"gke-training-cluster-{noise(number, 32)}" for number in range(nodes)]
    slots = tuple(Slot(str(number), 0, names[number % nodes]) for number in range(pods - arrived))
    tags = frozenset(noise(number, 10) for number in range(arrived))
    details = write_record(Booking(1, (PodSet(SHAPE, pods),), slots, tags))

    assert max(map(len, details.values())) <= 32768
    assert sum(map(len, details.values())) <= LONGEST_RECORD
    assert len(details) + 33 <= 64  # beside the guarantee and a domain for each of 32 sets
    assert sorted(slot.node for slot in read_record(details).slots) == sorted(slot.node for slot in slots)


@pytest.mark.parametrize(
    "details",
    [
        {},
        {"berth/booking": "v2:AAAA"},
        {"berth/booking": "v1:not base64"},
        {"berth/booking": "v1:AAAA"},
        packed("[]"),
        packed('{"revision": 1, "arrived": [], "sets": [{"shape": {}, "count": 1, "slots": []}]}'),
        packed('{"revision": 1, "arrived": [], "sets": [{"slots": [["a", 999999999999]]}]}'),
    ],
)
def test_anything_else_is_no_record(details):
    assert read_record(details) is None
