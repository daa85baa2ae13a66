"""The real scripts and grant path, under any order of calls, lost and late writes, and late events."""

import copy
import sys
import time
from contextlib import suppress

import orjson
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from berth.kube.api import Reply
from berth.model.agent import AgentCall
from berth.model.kinds import NODES, PODS, VMS
from berth.model.vm import VirtualMachine
from berth_cli.sandbox.objects import node, runner_pod
from state import queue
from state.connection import connect
from state.fence import Fence, admit
from state.queue import PERMIT_QUEUE
from state.status import read_status
from tasks.runtime import Runtime
from tasks.vms.agents import Refused, permit_for
from tasks.vms.growth import grant_growth
from tests.neon.objects import scaling
from tests.neon.test_grants import UNIT, size
from tests.support.desk import Desk, stored

NAMES, NODE_CPUS = "xy", 5


class SlowApi:
    """Keeps VMs as the API server would. `fate` is what becomes of the next write."""

    def __init__(self):
        self.vms = {name: stored(scaling(name, approved=1), f"uid-{name}") for name in NAMES}
        self.events, self.in_flight, self.fate = [], [], "lands"

    def get(self, path):
        return self.vms[path.rpartition("/")[2]]

    def send(self, call):
        fate, self.fate = self.fate, "lands"
        if fate == "refused":
            return Reply(403)
        if fate == "delayed":
            self.in_flight.append(call)
            return Reply(0)
        reply = self.land(call)
        return Reply(0) if fate == "reply lost" else reply

    def take_counts(self):
        return {}

    def land(self, call):
        vm, patch = copy.deepcopy(self.get(call.path)), call.body["metadata"]
        if patch["resourceVersion"] != vm["metadata"]["resourceVersion"]:
            return Reply(409)
        vm["metadata"]["annotations"] |= patch["annotations"]
        return Reply(200, orjson.dumps(self.put(vm)))

    def put(self, vm):
        vm = self.vms[vm["metadata"]["name"]] = stored(vm, vm["metadata"]["uid"])
        self.events.append(vm)
        return vm


def running(redis, api):
    desk = Desk(redis).open_gate()
    admit(desk.store, time.time() + 600)
    desk.see(NODES, node("a", NODE_CPUS))
    desk.see(VMS, *api.vms.values())
    desk.see(PODS, *(runner_pod(vm, node="a") for vm in api.vms.values()))
    return desk, Runtime(desk.settings, desk.store, api, Fence(desk.store, 1))


names, fates = st.sampled_from(NAMES), st.sampled_from(["lands", "refused", "delayed", "reply lost"])
STEPS = st.one_of(
    st.tuples(st.just("ask"), names, st.integers(1, 4), fates),
    st.tuples(st.just("ask"), names, st.integers(1, 4), st.just("lands")),
    st.tuples(st.just("tend"), fates),
    st.tuples(st.just("touch"), names),
    st.tuples(st.sampled_from(["deliver an event", "land a write"])),
)


def test_a_hold_covers_every_permit_and_no_room_is_given_twice(redis_url):
    redis = connect(redis_url, "berth")

    @settings(max_examples=40, phases=[Phase.generate])  # shrinking on a real Redis takes minutes
    @given(st.lists(STEPS, min_size=10, max_size=30))
    def check(steps):
        redis.flushall()
        api, held = SlowApi(), dict.fromkeys(NAMES, size(1))
        desk, runtime = running(redis, api)

        for step in steps:
            match step:
                case ("ask", name, cpus, fate):
                    api.fate = fate
                    call = AgentCall("default", f"{name}-runner", UNIT, size(cpus), held[name])
                    with suppress(Refused):
                        held[name] = permit_for(runtime, call, time.monotonic() + 60)
                        assert held[name]["cpu"] <= VirtualMachine.cut(api.vms[name]).permit["cpu"]
                case ("tend", fate):
                    api.fate = fate
                    grant_growth(runtime)
                case ("touch", name):
                    api.put(api.vms[name])
                case ("deliver an event",) if api.events:
                    desk.see(VMS, api.events.pop(0))
                case ("land a write",) if api.in_flight:
                    api.land(api.in_flight.pop())
            holds = desk.snapshot().holds
            for name in NAMES:
                recorded = VirtualMachine.cut(api.vms[name]).permit["cpu"]
                assert held[name]["cpu"] <= holds[f"{name}-runner"].amounts["cpu"]
                assert recorded <= holds[f"{name}-runner"].amounts["cpu"]
            assert desk.used("a")["cpu"] <= NODE_CPUS * 1000

    with redis:
        check()


@pytest.fixture
def unmet(redis_url):
    """The VM x has 4 of the 5 CPUs that it asked for, and waits for y's."""
    with connect(redis_url, "berth") as redis:
        api = SlowApi()
        desk, runtime = running(redis, api)
        call = AgentCall("default", "x-runner", UNIT, size(5), size(1))
        assert permit_for(runtime, call, time.monotonic() + 60) == size(4)
        grant_growth(runtime)
        assert read_status(desk.store).queues["permits"].parked == 1
        yield desk, runtime, api


def test_growth_whose_write_is_refused_backs_off(unmet):
    desk, runtime, api = unmet
    sent = []
    api.send = lambda call: sent.append(call) or Reply(403)
    desk.lose(PODS, "y-runner")
    for _ in range(3):
        grant_growth(runtime)
    assert (len(sent), read_status(desk.store).queues["permits"].backing_off) == (1, 1)


def test_growth_that_is_no_longer_wanted_leaves_the_queue(unmet):
    desk, runtime, api = unmet
    fixed = copy.deepcopy(api.vms["x"])
    fixed["metadata"]["labels"] = {}
    desk.see(VMS, api.put(fixed))
    grant_growth(runtime)
    assert not any(read_status(desk.store).queues["permits"].model_dump().values())


def test_a_write_that_was_abandoned_while_the_vm_had_no_runner_is_finished_for_the_next(
    redis_url, monkeypatch
):
    monkeypatch.setattr("state.permits.RECOVERY_SECONDS", 0)
    with connect(redis_url, "berth") as redis:
        api = SlowApi()
        desk, runtime = running(redis, api)
        call = AgentCall("default", "x-runner", UNIT, size(3), size(1))
        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(api, "send", sys.exit)
            permit_for(runtime, call, time.monotonic() + 60)
        desk.lose(PODS, "x-runner")
        queue.offer(desk.store, PERMIT_QUEUE, woken=["default/x"])
        grant_growth(runtime)

        desk.see(PODS, runner_pod(api.vms["x"], node="a"))
        grant_growth(runtime)
        charged = desk.snapshot().holds["x-runner"].amounts["cpu"]
        assert charged == VirtualMachine.cut(api.vms["x"]).permit["cpu"] == 3000
