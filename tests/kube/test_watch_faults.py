import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth.kube.api import ApiError
from berth.kube.watch import Expired, NotServed, Watch, list_pages
from berth.model.resource import Resource
from tests.support.stub_api import answer, drop, end, silence, stream
from tests.support.waiting import TIMEOUT, eventually

NODES = Resource("v1", "Node", "nodes", namespaced=False)
TOO_LARGE = "Timeout: Too large resource version: 9, current: 1"


def change(version, type="ADDED", **rest):
    return {"type": type, "object": {"metadata": {"resourceVersion": str(version)}, **rest}}


def error(code, message="failed"):
    return {"type": "ERROR", "object": {"kind": "Status", "code": code, "message": message}}


def read_into(versions, watch, count):
    deadline = time.monotonic() + TIMEOUT
    while len(versions) < count and time.monotonic() < deadline:
        versions += [int(event.object["metadata"]["resourceVersion"]) for event in watch.read(0.05)]
    return versions


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param([stream([change(2)])], id="clean end"),
        pytest.param([stream([change(2, "BOOKMARK")])], id="bookmark"),
        pytest.param([stream([change(2), b'{"type": "ADD'], then=end)], id="line cut at the end"),
        pytest.param([stream([change(2)]), stream([b'{"type": "ADD'], then=drop)], id="line cut by a drop"),
        pytest.param([stream([change(2)]), answer(429, Retry_After=1)], id="429"),
    ],
)
def test_a_watch_resumes_from_its_last_version(stub, stub_client, fault):
    stub.script += [*fault, stream([change(3)], then=silence)]
    with Watch(stub_client, NODES, "1", grace=600) as watch:
        assert read_into([], watch, 2) == [2, 3]
    assert [seen.query["resourceVersion"] for seen in stub.seen] == ["1"] + ["2"] * len(fault)


@pytest.mark.parametrize("fault", [stream([], then=silence), silence], ids=["no events", "no headers"])
def test_a_watch_gives_up_a_silent_connection(stub, stub_client, fault):
    spares = [stream([change(2)], then=silence)] * 5  # a stall makes any connection look silent
    stub.script += [fault, *spares]
    with Watch(stub_client, NODES, "1", timeout_seconds=0, grace=1) as watch:
        assert read_into([], watch, 1) == [2]
    assert [seen.query["resourceVersion"] for seen in stub.seen[:2]] == ["1", "1"]


@pytest.mark.parametrize(
    ("script", "raised"),
    [
        pytest.param([stream([change(2), error(410), change(3)])], Expired, id="410 as an event"),
        pytest.param([stream([change(2)]), answer(410)], Expired, id="410 as a status"),
        pytest.param([stream([change(2), error(504, TOO_LARGE)])], Expired, id="too large as an event"),
        pytest.param([stream([change(2)]), answer(504, {"message": TOO_LARGE})], Expired, id="too large"),
        pytest.param([stream([change(2), b"garbage\n", change(3)])], Expired, id="unreadable line"),
        pytest.param([stream([change(2)]), answer(404)], NotServed, id="kind removed"),
        pytest.param([stream([change(2)]), answer(403)], ApiError, id="forbidden"),
        pytest.param([stream([change(2), error(500)])], ApiError, id="500 as an event"),
        pytest.param([stream([change(2)]), *[drop] * 3], ApiError, id="server stays away"),
        pytest.param([stream([change(2)]), *[answer(429)] * 3], ApiError, id="throttled again and again"),
    ],
)
def test_an_error_comes_after_the_events_before_it(stub, stub_client, script, raised):
    stub.script += script
    versions = []
    with Watch(stub_client, NODES, "1") as watch, pytest.raises(ApiError) as caught:
        read_into(versions, watch, 2)
    assert (versions, type(caught.value)) == ([2], raised)


def test_an_event_larger_than_any_buffer_arrives_whole_from_its_pieces(stub, stub_client):
    line = json.dumps(change(2, data="é" * 2_000_000), ensure_ascii=False).encode() + b"\n"
    stub.script.append(stream([line[i : i + 65_537] for i in range(0, len(line), 65_537)], then=silence))
    with Watch(stub_client, NODES, "1") as watch:
        (event,) = watch.read(TIMEOUT)
    assert event.object["data"] == "é" * 2_000_000


def test_a_slow_reader_holds_the_server_back_and_loses_nothing(stub, stub_client):
    total, sent = 4000, itertools.count()
    stub.script.append(stream((change(next(sent), data="x" * 50_000) for _ in range(total)), then=silence))
    with Watch(stub_client, NODES, "0") as watch:
        read_into([], watch, 1)
        for _ in range(200):  # the loop has every chance to read ahead
            stub_client.get("/elsewhere")
        assert 0 < len(watch.read(0)) < 100
        first_unread = int(watch.version) + 1
        versions = read_into([], watch, total - first_unread)
    assert versions == list(range(first_unread, total))


def test_a_list_follows_its_tokens_past_an_empty_page(stub, stub_client):
    def page(items, token):
        return answer(body={"items": items, "metadata": {"resourceVersion": "7", "continue": token}})

    stub.script += [page([{"n": 1}], "a"), page(None, "b"), page([{"n": 2}], "")]
    pages = [(list(each.items), each.version) for each in list_pages(stub_client, NODES, "a!=b", "c in (d)")]
    assert pages == [([{"n": 1}], "7"), ([], "7"), ([{"n": 2}], "7")]
    asked = {"limit": "2000", "fieldSelector": "a!=b", "labelSelector": "c in (d)"}
    assert [seen.query for seen in stub.seen] == [asked, asked | {"continue": "a"}, asked | {"continue": "b"}]


@pytest.mark.parametrize(("status", "raised"), [(410, Expired), (404, NotServed), (403, ApiError)])
def test_a_failed_list_is_never_an_empty_one(stub, stub_client, status, raised):
    stub.script.append(answer(status, {"kind": "Status"}))
    with pytest.raises(ApiError) as caught:
        list(list_pages(stub_client, NODES))
    assert (type(caught.value), caught.value.status) == (raised, status)


def test_an_interrupted_watch_stops_waiting(stub, stub_client):
    stub.otherwise = stream([], then=silence)
    with Watch(stub_client, NODES, "1") as watch, ThreadPoolExecutor(1) as thread:
        reading = thread.submit(watch.read, 3600)
        eventually(lambda: stub.seen)
        watch.interrupt()
        assert reading.result() == watch.read(3600) == []
