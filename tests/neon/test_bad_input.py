"""Bad calls and broken VMs: each gets a clear answer, changes nothing, and spoils nothing else."""

import http.client
import socket

import orjson
import pytest

from berth_cli.sandbox.agent import CallFailed, Size, post
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from tests.neon.objects import APPROVED, REQUESTED, scaling, text
from tests.support.waiting import eventually


def resources(cpu, memory="1Gi"):
    return {"resources": {"vCPUs": cpu, "mem": memory}}


def named(name):
    return {"pod": {"namespace": "default", "name": name}}


BAD_CALLS = [
    (b"", 400, "the body is not JSON"),
    (b'{"protoVersion":7,"pod"', 400, "the body is not JSON"),
    (b"\xff\xfe", 400, "the body is not JSON"),
    (b"[7]", 400, "must be a JSON object"),
    ({"padding": "x" * 1024}, 400, "longer than 1024 bytes"),
    ({"protoVersion": 6}, 400, "protoVersion must be 7, not 6"),
    ({"protoVersion": "7"}, 400, 'protoVersion must be 7, not "7"'),
    (resources(-1), 400, "resources: vCPUs must be above zero, not -1"),
    (resources(1, 0), 400, "resources: mem must be above zero"),
    (resources("1e30"), 400, "resources: vCPUs is above the limit of 10000"),
    (resources(1, "8Ei"), 400, "resources: mem is above the limit of 256Ti"),
    (resources(True), 400, "resources: vCPUs must be a quantity"),
    (resources("a\nlot"), 400, "is not a quantity"),
    ({"resources": None}, 400, "resources: must be an object with vCPUs and mem"),
    ({"computeUnit": {"vCPUs": 0, "mem": "1Gi"}}, 400, "computeUnit: vCPUs must be above zero"),
    ({"lastPermit": {"vCPUs": 1}}, 400, "lastPermit: mem must be a quantity"),
    (named("../nodes"), 400, "pod.name must be a Kubernetes name"),
    (named("plain"), 400, "pod default/plain is not the runner of a VirtualMachine"),
    (named("nobody"), 404, "pod default/nobody not found"),
    (named("big-runner"), 404, "pod default/big-runner is not bound yet"),
    (named("orphan-runner"), 404, 'VirtualMachine "default/orphan" not found'),
]


def exchange(address, request, *, hang_up=False):
    with socket.create_connection(address) as link:
        link.sendall(request)
        if hang_up:
            return None
        response = http.client.HTTPResponse(link)
        response.begin()
        return response.status, response.read().decode()


def test_bad_calls_get_a_reason_and_change_nothing(neon, cluster, berth, monkeypatch, caplog):
    monkeypatch.setattr("workers.agents.BODY_SECONDS", 1)
    cluster.create_all([node("a"), pod("plain", node="a"), runner_pod(vm("orphan"), node="a")])
    runner = neon.run(scaling("db", approved=1), node="a")
    neon.run(vm("big", cpu=64))
    agent = neon.start().agent(runner)
    before = neon.annotations("db"), neon.cpus()

    for call, status, reason in BAD_CALLS:
        body = call if isinstance(call, bytes) else orjson.dumps(agent.message(Size(2)) | call)
        answer = post(neon.url, body)
        assert answer[0] == status, call
        assert reason in answer[1].decode()
        assert answer[1].count(b"\n") == 1

    whole = orjson.dumps(agent.message(Size(2)))
    short = b"POST / HTTP/1.1\r\nHost: berth\r\nContent-Length: %d\r\n\r\n%s" % (len(whole) + 1, whole)
    exchange(neon.address, short, hang_up=True)
    assert exchange(neon.address, short) == (408, "the body did not arrive within 1 s\n")
    assert exchange(neon.address, b"GET / HTTP/1.1\r\nHost: berth\r\n\r\n")[0] == 400

    assert (neon.annotations("db"), neon.cpus()) == before
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    assert agent.send(agent.message(Size(2)) | resources(1.5, 2**30) | {"more": 1}) == Size(1.5)


def test_a_broken_vm_keeps_its_charge_gets_an_event_and_spoils_no_other(neon, cluster):
    def note(name):
        return eventually(lambda: cluster.events(name))[0]["message"]

    cluster.create(node("a", cpu=16))
    runners = [neon.run(scaling(name, approved=2, overcommit={"cpu": "2"}), node="a") for name in "xyz"]
    neon.run(scaling("born-broken", max_cpu=4, annotations={APPROVED: "3 CPUs"}), node="a")
    neon.start()
    zero, garbled, sound = [neon.agent(runner, permit=Size(2)) for runner in runners]
    assert neon.cpus() == 7

    cluster.patch("VirtualMachine", "x", {"spec": {"overcommit": {"cpu": "0"}}})
    cluster.patch("VirtualMachine", "y", {"metadata": {"annotations": {APPROVED: text(-1), REQUESTED: "[]"}}})
    assert note("x") == "spec.overcommit: cpu must be above zero, not 0"
    assert f"annotation {APPROVED}: vCPUs must be above zero" in note("y")
    assert note("born-broken").startswith(f"annotation {APPROVED}: ")
    assert neon.cpus() == 7

    with pytest.raises(CallFailed, match=r"400: .* spec.overcommit: cpu must be above zero"):
        zero.ask(Size(3))
    assert sound.ask(Size(4)) == Size(4)
    assert garbled.ask(Size(2)) == neon.approved("y") == Size(2)
    assert neon.cpus() == 8

    neon.run(vm("pending", overcommit={"memory": "0"}))
    assert "spec.overcommit: memory must be above zero" in eventually(lambda: neon.refusal("pending-runner"))
    cluster.patch("VirtualMachine", "pending", {"spec": {"overcommit": None}})
    eventually(lambda: cluster.node_of("pending-runner"))
