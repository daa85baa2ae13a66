"""A booking and an order that the release 30e0e1f stored stay whole, and their pods come.

`first_release.jsonl` has every object of an `Office` of that release, at rest. The request `booked` has
slots with a spread, a volume and a device, and one of its pods has come. `ordered` waits for one new node.
"""

import re
import time
from pathlib import Path

import orjson
import pytest

from berth.model.base import timestamp
from berth.model.kinds import PODS
from berth.model.requests.order import order_in
from berth.model.requests.record import read_record
from berth_cli.sandbox.objects import node, pod
from tests.profiles.configs import profile, written
from tests.support.constraints import skew, spread

WEB = {"labels": {"app": "web", "tier": "1"}, **spread(skew("web"))}


@pytest.fixture(params=["no profiles", "a profile"])
def upgraded(request, office, tmp_path):
    """This release, started on those objects as if they had just been written."""
    now = int(time.time())
    text = (Path(__file__).parent / "first_release.jsonl").read_text()
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", timestamp(now), text)
    text = re.sub(r'(created\\":)\d+(,\\"deadline\\":)\d+', rf"\g<1>{now}\g<2>{now + 900}", text)
    config = {"scheduler_config": written(tmp_path, profile("berth"))} if request.param == "a profile" else {}
    started = office(*map(orjson.loads, text.splitlines()), provider="sandbox", **config)
    stored = {name: started.request(name).details for name in ("booked", "ordered")}
    started.run()
    assert {name: started.request(name).details for name in stored} == stored
    return started


def arriving(name, *sizes, **options):
    """With a UID that none of the stored objects has."""
    made = pod(name, *sizes, **options)
    made["metadata"]["uid"] = f"new-{name}"
    return made


def test_a_booking_is_restored_and_consumed(upgraded):
    assert upgraded.state("booked") == ["CapacityIsFound"]
    assert (upgraded.cpu("a"), upgraded.cpu("b")) == (4, 4)
    slots = read_record(upgraded.request("booked").details).slots
    assert sorted((slot.node, *slot.takes) for slot in slots if slot.takes) == [
        ("a", "devices"),
        ("b", "volumes"),
    ]

    upgraded.run(arriving("stranger", 1), *(arriving(name, 1, consumes="booked", **WEB) for name in "xy"))
    assert (upgraded.node_of("stranger"), {upgraded.node_of(name) for name in "xy"}) == (None, {"a", "b"})
    assert [slot.set for slot in read_record(upgraded.request("booked").details).slots] == [1, 2]


def test_an_open_order_is_delivered_and_consumed(upgraded):
    assert (upgraded.state("ordered"), upgraded.recorded("ordered")) == ([], {"": 6, "a": 2, "b": 1})
    new = node("new", 8)
    new["metadata"]["uid"] = "new-node"
    upgraded.run(new)
    assert upgraded.state("ordered") == ["CapacityIsProvisioned"]
    assert order_in(upgraded.request("ordered")).state == "delivered"

    upgraded.run(*(arriving(f"p{number}", 1, consumes="ordered") for number in range(9)))
    assert all(raw["spec"].get("nodeName") for raw in upgraded.api.all(PODS))
    assert not upgraded.recorded("ordered")
