import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from berth.kube.api import FENCED, Api, ApiError, Call
from berth.model.resource import Resource
from tests.support.stub_api import answer, drop, silence, stream
from tests.support.waiting import TIMEOUT, eventually

VMS = Resource("vm.neon.tech/v1", "VirtualMachine", "virtualmachines", namespaced=True)
WRITE = Call("POST", "/write", {"a": 1})


@pytest.mark.parametrize(
    ("resource", "parts", "path"),
    [
        (Resource("v1", "Node", "nodes", False), ("ignored", "n"), "/api/v1/nodes/n"),
        (VMS, (), "/apis/vm.neon.tech/v1/virtualmachines"),
        (VMS, ("a", "b/?c", "status"), "/apis/vm.neon.tech/v1/namespaces/a/virtualmachines/b%2F%3Fc/status"),
    ],
)
def test_a_path_reaches_the_server_with_its_parts_quoted(stub, stub_client, resource, parts, path):
    stub_client.get(resource.path(*parts))
    assert stub.seen[0].path == path


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
@pytest.mark.parametrize("fault", [drop, answer(500), answer(504, Retry_After=0)], ids=["drop", "500", "504"])
def test_a_write_with_an_unknown_outcome_is_not_sent_again(stub, stub_client, method, fault):
    stub.script += [answer(), fault]
    stub_client.get("/opens-a-connection")
    reply = stub_client.send(Call(method, "/write", {}))
    assert (reply.ok, reply.unknown, len(stub.seen)) == (False, True, 2)


def test_writes_share_a_connection_and_read_answers_of_any_framing(stub, stub_client):
    stub.script += [answer(201, {"a": 1}), stream([b'{"b"', b": 2}"]), answer(204, b""), answer()]
    replies = [stub_client.send(WRITE) for _ in range(4)]
    assert [each.body for each in replies] == [b'{"a": 1}', b'{"b": 2}', b"", b"{}"]
    assert len({(each.client_port, each.body, each.headers["Authorization"]) for each in stub.seen}) == 1


def test_an_answer_that_is_not_http_is_an_unknown_outcome(stub, stub_client):
    stub.script.append(lambda handler: handler.wfile.write(b"SSH-2.0\r\n\r\n"))
    assert stub_client.send(WRITE).unknown
    assert stub_client.send(WRITE).ok


def test_a_line_break_in_a_path_is_never_sent(stub, stub_client):
    with pytest.raises(ValueError, match="control character"):
        stub_client.send(Call("POST", "/write\r\nHost: other"))
    assert not stub.seen


def test_a_read_survives_a_connection_that_was_just_closed(stub, stub_client):
    stub.script += [drop, answer(body={"a": 1})]
    assert stub_client.get("/read") == {"a": 1}


def test_a_silent_server_is_an_unknown_outcome(stub, stub_kubeconfig):
    stub.script.append(silence)
    with Api(stub_kubeconfig, write_timeout=0.01) as api:
        reply = api.send(WRITE)
    assert (reply.status, reply.unknown, reply.message) == (0, True, "no answer in time")


@pytest.mark.parametrize(
    ("throttled", "status", "sent"),
    [
        pytest.param(answer(429, Retry_After=0), 200, 2, id="a short wait is waited out"),
        pytest.param(answer(429, Retry_After=600), 429, 1, id="a long wait is left to the caller"),
        pytest.param(answer(429), 429, 1, id="no wait named is a refusal"),
    ],
)
def test_throttling(stub, stub_client, throttled, status, sent):
    stub.script.append(throttled)
    reply = stub_client.send(WRITE)
    assert (reply.status, reply.unknown, len(stub.seen)) == (status, False, sent)


def test_only_writes_carry_the_server_side_timeout(stub, stub_client):
    stub_client.send(WRITE._replace(params={"force": "true"}))
    stub_client.get("/read")
    assert [seen.query for seen in stub.seen] == [{"force": "true", "timeout": "5s"}, {}]


def test_a_fence_that_closes_stops_the_rest_of_a_batch_but_no_read(stub, stub_kubeconfig):
    with Api(stub_kubeconfig, concurrency=1, fence=lambda: len(stub.seen) < 2) as api:
        replies = api.send_all([WRITE, WRITE, WRITE, Call("GET", "/read")])
    assert [reply.status for reply in replies] == [200, 200, FENCED, 200]
    assert (replies[2].ok, replies[2].unknown, len(stub.seen)) == (False, False, 3)


def test_the_fence_is_asked_again_after_a_429(stub, stub_kubeconfig):
    stub.script.append(answer(429, Retry_After=0))
    with Api(stub_kubeconfig, fence=lambda: not stub.seen) as api:
        assert api.send(WRITE).status == FENCED
    assert len(stub.seen) == 1


def test_batches_from_several_threads_run_concurrently_and_keep_their_order(stub, stub_kubeconfig):
    together = threading.Barrier(8, timeout=TIMEOUT)

    def echo(handler):
        together.wait()
        answer(body={"path": handler.path})(handler)

    stub.otherwise = echo
    batches = [[f"/{batch}/{i}" for i in range(12)] for batch in "ab"]
    with Api(stub_kubeconfig, concurrency=4) as api, ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda paths: api.send_all([Call("GET", p) for p in paths]), batches))
    assert [[reply.json()["path"] for reply in batch] for batch in replies] == batches
    assert len({seen.client_port for seen in stub.seen}) == 8


def test_an_error_carries_the_status_message_or_what_a_proxy_said(stub, stub_client):
    stub.script += [answer(404), answer(403, {"message": "no"}), answer(502, b"<b>\nBad</b>", Retry_After=3)]
    assert stub_client.get("/a") is None
    with pytest.raises(ApiError, match=r"^no \(HTTP 403\)"):
        stub_client.get("/a")
    with pytest.raises(ApiError, match="<b> Bad</b>") as caught:
        stub_client.get("/a")
    assert (caught.value.status, caught.value.retry_after) == (502, 3)


def test_discovery_says_yes_or_no_only_when_it_knows(stub, stub_client):
    listed = [answer(body={"resources": [{"name": name}]}) for name in ("virtualmachines", "others")]
    stub.script += [*listed, answer(404), answer(403), answer(503)]
    assert [stub_client.serves(VMS) for _ in range(3)] == [True, False, False]
    for status in (403, 503):
        with pytest.raises(ApiError, match=str(status)):
            stub_client.serves(VMS)


def test_closing_cancels_calls_under_way_and_later_ones_and_leaves_no_thread(stub, stub_kubeconfig):
    stub.script.append(silence)
    before = set(threading.enumerate())
    with ThreadPoolExecutor() as threads, Api(stub_kubeconfig, write_timeout=60) as api:
        (its_thread,) = set(threading.enumerate()) - before
        under_way = threads.submit(api.send, WRITE)
        eventually(lambda: stub.seen)
    api.close()
    assert not its_thread.is_alive()
    for call in (under_way.result, lambda: api.send(WRITE)):
        with pytest.raises(CancelledError):
            call()
