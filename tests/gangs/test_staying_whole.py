"""A running gang keeps the room of a member that it loses, and a partly bound one outlives the ledger."""

import orjson
import pytest

from berth.kube.messages import Reply
from berth.model.kinds import JOBS, NODES, POD_GROUPS, PODS
from berth_cli.sandbox.objects import job, node, pod
from state import queue
from state.feeds import Change
from state.queue import GANG_QUEUE
from tasks.gangs.cycle import start_gangs
from tasks.schedule import schedule
from tests.devices import objects as devices
from tests.gangs.objects import (
    COSCHEDULING,
    GPU,
    PREFERRED,
    REQUIRED,
    gang,
    gpu_node,
    gpu_pod,
    grouped,
    member,
    owned,
    pod_group,
)
from tests.gangs.test_placement import aged, rack_nodes, racks


@pytest.fixture
def running(office):
    """A gang of three fills both nodes, and an older pod waits."""

    def start(pods=None, *others, **settings):
        started = office(gpu_node("a", 2), gpu_node("b", 1), *others, **settings).run(*pods or gang("g", 3))
        assert len(started.run(*aged(60, gpu_pod("waiter"))).bound()) == 3
        return started

    return start


def leftovers(office):
    redis, key = office.desk.store.redis, office.desk.store.key
    return [
        each
        for pattern in ("*gang:*", "queue:gangs:items", "bookings", "revisions", "unrecorded")
        for each in redis.keys(key(pattern))
    ]


def test_a_replacement_gets_the_room_of_the_member_that_it_replaces(running):
    office = running()
    before = office.bound()
    office.delete("g-0", "g-2")
    assert (office.bound().keys(), office.gpus()) == ({"g-1"}, 3)
    assert office.run(member("first", "g", 3)).bound().keys() == {"g-1", "first"}
    after = office.run(member("second", "g", 3)).bound()
    assert (sorted(after.values()), "waiter" in after, office.gpus()) == (sorted(before.values()), False, 3)
    assert leftovers(office) == []


def test_a_replacement_that_comes_while_the_old_member_terminates_waits_for_its_room(running):
    office = running()
    old = office.api.objects[PODS.name, "g-0"]
    office.run(
        old | {"metadata": old["metadata"] | {"deletionTimestamp": "2026-01-01T00:00:00Z"}},
        member("new", "g", 3),
    )
    assert office.told("new") == 'gang "g": 2 of 3 fit; 1 needs nvidia.com/gpu'
    assert office.delete("g-0").bound().keys() == {"g-1", "g-2", "new"}
    assert office.gpus() == 3


def test_no_room_is_kept_for_a_member_whose_replacement_found_other_room(office):
    office = office(gpu_node("a")).run(*gang("g", 2))
    old = office.api.objects[PODS.name, "g-0"]
    office.run(old | {"metadata": old["metadata"] | {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
    assert office.run(member("new", "g", 2)).delete("g-0").gpus() == 2


@pytest.mark.parametrize(("kind", "kept"), [("Job", 2), ("RayCluster", 1)])
def test_above_the_minimum_room_is_kept_only_if_the_controller_is_known_to_want_it(running, kind, kept):
    pods = [owned(each, "train", kind=kind) for each in gang("g", 2, pods=range(3))]
    office = running(pods, job("train", pod(""), 3)).delete("g-0", "g-1")
    assert office.gpus() - len(office.bound()) == kept


def test_a_larger_replacement_adds_free_room_to_what_was_kept(office):
    office = office(gpu_node("a", 3)).run(*gang("g", 2)).delete("g-0")
    assert (office.run(member("new", "g", 2, 2)).bound().keys(), office.gpus()) == ({"g-1", "new"}, 3)


def test_a_replacement_that_cannot_use_the_kept_room_goes_elsewhere_and_frees_it(running):
    office = running().delete("g-0")
    office.run(
        gpu_node("c", 1, "r"), member("new", "g", 3, priority=1, nodeSelector={"example.com/rack": "r"})
    )
    assert (office.bound()["new"], "waiter" in office.bound()) == ("c", True)


def test_the_devices_of_a_lost_member_are_kept(office):
    own = {"annotations": {"berth/gang": "g", "berth/gang-size": "2"}}
    claims = [devices.claim(name, devices.wanting(1)) for name in ("p", "q", "waiter")]
    office = office(
        node("a"),
        devices.device_class(),
        devices.resource_slice("a", 2),
        *claims,
        *(devices.user(name, **own) for name in "pq"),
    )
    start_gangs(office.runtime)
    office.api.delete(PODS, "p")
    office.api.put(devices.user("waiter"))
    office.deliver()
    start_gangs(office.runtime)
    assert schedule(office.runtime) == "1 refused"


@pytest.mark.parametrize("topology", [REQUIRED, PREFERRED])
def test_room_on_a_failed_node_is_replaced_in_the_same_domain_before_the_member_comes(office, topology):
    office = office(*rack_nodes(a=4, b=1)).run(*gang("g", 2, 2, annotations=topology))
    office.api.delete(NODES, office.bound()["g-0"])
    office.delete("g-0").run(*aged(60, *(gpu_pod(f"waiter-{number}", 2) for number in range(5))))
    assert racks(office, "waiter") == {"a": 1, "b": 1}
    assert racks(office.run(member("g-new", "g", 2, 2, topology)), "g") == {"a": 2}


def test_with_no_other_room_in_its_domain_a_replacement_gets_the_first_that_is_freed(office):
    office = office(*rack_nodes(a=2)).run(*gang("g", 2, 2, annotations=REQUIRED))
    office.run(
        gpu_node("a9", 2, "a"),
        gpu_pod("filler", 2, node="a9"),
        *aged(60, gpu_pod("waiter", 2, nodeSelector={"example.com/rack": "a"})),
    )
    office.api.delete(NODES, office.bound()["g-0"])
    office.delete("g-0").run(*rack_nodes(b=1), member("g-new", "g", 2, 2, REQUIRED))
    assert "g-new" not in office.bound()
    assert office.delete("filler").bound()["g-new"] == "a9"


def test_a_replacement_does_not_take_room_on_a_node_that_is_not_ready(office):
    office = office(gpu_node("a", 1), gpu_node("b", 1)).run(*gang("g", 2))
    failed = gpu_node(office.bound()["g-0"], 1)
    failed["status"]["conditions"][0]["status"] = "Unknown"
    assert office.run(failed).delete("g-0").run(member("new", "g", 2)).bound().keys() == {"g-1"}
    assert (office.run(gpu_node("c", 1)).bound()["new"], office.gpus()) == ("c", 2)


def test_a_gang_with_no_member_left_frees_its_room_at_once(running):
    office = running().delete("g-0").delete("g-1", "g-2")
    assert (office.bound().keys(), office.gpus(), leftovers(office)) == ({"waiter"}, 1, [])


@pytest.mark.parametrize("end", ["deleted", "suspended"])
def test_a_gang_whose_controller_has_stopped_frees_its_room_at_once(running, end):
    train = job("train", pod(""), 3)
    office = running([owned(each, "train") for each in gang("g", 3)], train).delete("g-0")
    assert "waiter" not in office.bound()
    if end == "deleted":
        office.api.delete(JOBS, "train")
    else:
        office.api.put(train | {"spec": train["spec"] | {"suspend": True}})
    assert "waiter" in office.run().bound()


def test_a_gang_whose_pod_group_is_gone_frees_its_room_at_once(running):
    office = running(
        [grouped(COSCHEDULING, name, "g") for name in "pqr"], pod_group(COSCHEDULING, "g", 3)
    ).delete("p")
    assert "waiter" not in office.bound()
    office.api.delete(POD_GROUPS, "g")
    assert "waiter" in office.run().bound()


def test_kept_room_is_freed_when_its_time_is_over(running):
    office = running().delete("g-0")
    (due,) = office.desk.store.redis.zrange(
        office.desk.store.key("queue:gangs:timers"), 0, -1, withscores=True
    )
    assert due[1] / 1000 == pytest.approx(office.desk.store.now() + office.settings.replacement_wait, abs=30)
    office.runtime.snapshot.settings = office.settings.model_copy(update={"replacement_wait": 0})
    assert "waiter" in office.wake_gangs().bound()


def test_a_preemptions_victim_keeps_no_room_and_kept_room_yields_to_a_higher_priority(running):
    office = running().delete("g-0")
    assert office.run(gpu_pod("urgent", priority=5)).bound().keys() == {"g-1", "g-2", "urgent"}
    assert "waiter" in preempt_away(office, "g-1").bound()


def test_a_gang_that_consumes_a_request_has_its_room_kept_once(office):
    office = office(gpu_node("a", 4), job("train", pod(""), 3))
    office.ask("r", 3, "100m", template={"resources": {GPU: 1}})
    first, second, third, fourth = (
        owned(each, "train") for each in gang("g", 3, pods=range(4), consumes="r")
    )
    assert office.run().run(first, second, third).delete("g-0", "g-1").gpus() == 3
    assert (office.run(fourth).bound().keys(), office.gpus()) == ({"g-2", "g-3"}, 3)
    office.rebuild()
    assert office.run().gpus() == 3


def booked_gang(name, numbers, controller=None):
    return [owned(each, controller or name) for each in gang(name, 2, pods=numbers, consumes=name)]


@pytest.fixture
def booked(office):
    """Each of the gangs, of two members, has a request and runs."""

    def start(names, *nodes):
        started = office(*nodes, *(job(name, pod(""), 2) for name in names))
        for name in names:
            started.ask(name, 2, "100m", template={"resources": {GPU: 1}})
            started.run().run(*booked_gang(name, [0, 1]))
        assert len(started.bound()) == 2 * len(names)
        return started

    return start


def preempt_away(office, name):
    victim = office.api.objects.pop((PODS.name, name))
    office.desk.feeds[PODS].append([Change(victim["metadata"]["uid"], fate="preempted")])
    office.desk.ingest(PODS)
    return office.run()


@pytest.mark.parametrize(("is_rebuilt", "controller"), [(False, None), (True, None), (False, "renamed")])
def test_two_booked_gangs_with_no_member_left_do_not_each_keep_half_of_the_room(
    booked, is_rebuilt, controller
):
    office = booked("gh", gpu_node("a", 4)).delete("g-0", "h-0")
    preempt_away(office, "g-1")
    preempt_away(office, "h-1").run(gpu_pod("other", 2))
    assert (office.bound().keys(), office.gpus()) == ({"other"}, 4)
    for each in (*booked_gang("g", [2, 3], controller), *booked_gang("h", [2, 3], controller)):
        office.api.put(each)
    if is_rebuilt:
        office.rebuild()
    assert office.run().bound().keys() in ({"other", "g-2", "g-3"}, {"other", "h-2", "h-3"})


def test_a_booked_gang_frees_the_rest_of_its_room_once_its_preempted_member_has_stopped(booked):
    office = booked("g", gpu_node("a", 2)).delete("g-0")
    old = office.api.objects[PODS.name, "g-1"]
    office.run(
        old | {"metadata": old["metadata"] | {"deletionTimestamp": "2026-01-01T00:00:00Z"}},
        *aged(60, gpu_pod("first"), gpu_pod("second")),
        *booked_gang("g", [2, 3]),
    )
    assert (office.bound().keys(), office.gpus()) == ({"g-1"}, 2)
    assert preempt_away(office, "g-1").bound().keys() == {"first", "second"}


def test_a_booked_gang_that_restarts_keeps_its_room_while_a_failed_nodes_share_is_placed_again(booked):
    office = booked("g", gpu_node("a", 1), gpu_node("b", 1)).delete("g-0", "g-1")
    office.api.delete(NODES, "a")
    office.run().run(*aged(60, gpu_pod("waiter")), *booked_gang("g", [2, 3]))
    assert office.bound() == {}
    assert office.run(gpu_node("c", 1)).bound().keys() == {"g-2", "g-3"}


def test_members_that_have_succeeded_count_and_keep_no_room(running):
    office = running().succeed("g-0")
    assert "waiter" in office.bound()
    office.succeed("g-1", "g-2").rebuild()
    assert office.run(*gang("g", 3, pods=[3])).bound().keys() == {"waiter", "g-3"}


@pytest.mark.parametrize(("uid", "starts"), [("uid-of-train", True), ("an-earlier-job", False)])
def test_a_last_wave_runs_though_the_succeeded_pods_are_gone(office, uid, starts):
    train = job("train", pod(""), 3, completions=4)
    train["metadata"]["uid"] = "uid-of-train"
    office = office(gpu_node("a"), train).run(owned(member("last", "g", 3), "train"))
    assert office.bound() == {}
    train["metadata"]["uid"] = uid
    assert bool(office.run(train | {"status": {"succeeded": 3}}).bound()) == starts


def test_the_size_outlives_the_only_member_that_stated_it(running):
    workers = [gpu_pod(name, annotations={"berth/gang": "g"}) for name in "pqr"]
    office = running([member("head", "g", 3), *workers[:2]]).delete("head")
    assert "waiter" not in office.bound()
    office.run(member("new", "g", 3)).succeed("new").delete("p")
    assert office.run(workers[2]).bound().keys() == {"waiter", "q", "r"}


def test_the_finished_pods_of_an_earlier_run_of_the_name_do_not_count(office):
    office = (
        office(gpu_node("a"))
        .run(*aged(60, *(owned(each, "first") for each in gang("g", 2))))
        .succeed("g-0", "g-1")
    )
    assert office.run(owned(member("new", "g", 2), "second")).told("new") == 'gang "g": 1 of 2 pods exist'


def partly_bound(office, **options):
    """Two of a gang's four Bindings have landed. Rivals that are ahead of it in line want the other room."""
    pods = gang("g", 2 * 2, **options)
    for each in pods[:2]:
        each["spec"]["nodeName"] = "a"
    rivals = aged(60, gpu_pod("urgent", priority=5, preemptionPolicy="Never"), *gang("older", 2))
    office = office(gpu_node("a", 2), gpu_node("b", 2), *rivals, *pods)
    office.ask("request", 1, template={"resources": {GPU: 1}}, age=60)
    office.deliver()
    return office


@pytest.mark.parametrize("annotations", [{}, {"kueue.x-k8s.io/workload": "w"}])
@pytest.mark.parametrize("quick_pods", [2000, 1])
def test_after_a_loss_of_redis_a_partly_bound_gang_is_bound_before_anyone_else(
    office, monkeypatch, quick_pods, annotations
):
    monkeypatch.setattr("tasks.gangs.cycle.MOST_QUICK_PODS", quick_pods)
    office = partly_bound(office, annotations=annotations)
    assert (schedule(office.runtime), office.provision()) == ("nothing to do", "nothing to do")
    assert office.run().bound().keys() == {"g-0", "g-1", "g-2", "g-3"}


def test_the_gate_stays_shut_while_the_worker_that_has_such_a_gang_is_dead(office):
    office = partly_bound(office)
    assert queue.take(office.desk.store, GANG_QUEUE, 10, lease=600).items
    assert office.run().bound().keys() == {"g-0", "g-1"}
    taken = office.desk.store.key("queue:gangs:taken")
    office.desk.store.redis.zadd(taken, dict.fromkeys(office.desk.store.redis.zrange(taken, 0, -1), 0))
    assert office.run().bound().keys() == {"g-0", "g-1", "g-2", "g-3"}


def test_a_partly_bound_gang_that_no_longer_fits_does_not_keep_the_gate_shut(office):
    office = partly_bound(office, gpus=2)
    assert "urgent" in office.run().bound()


def test_room_for_a_replacement_outlives_the_ledger(running):
    office = running().delete("g-0")
    office.rebuild()
    assert "waiter" not in office.run().bound()
    assert office.run(member("new", "g", 3)).bound().keys() == {"g-1", "g-2", "new"}


def test_a_member_that_cannot_be_bound_is_reported_and_keeps_its_room(office, monkeypatch):
    office = office(
        gpu_node("a", 2), pod_group(COSCHEDULING, "g", 2), *aged(0, gpu_pod("waiter", 2, priority=-1))
    )
    send, refusals = office.api.send, [Reply(403, orjson.dumps({"message": "denied by a webhook"}))] * 3

    def refusing(call):
        if call.path.endswith("/q/binding") and refusals:
            assert office.gpus() == 2
            return refusals.pop()
        return send(call)

    monkeypatch.setattr(office.api, "send", refusing)
    for name in "pq":
        office.api.put(grouped(COSCHEDULING, name, "g"))
    assert office.run().run().bound().keys() == {"p", "q"}
    uid = office.api.objects[POD_GROUPS.name, "g"]["metadata"]["uid"]
    event = office.desk.store.redis.hget(
        office.desk.store.key("queue:events:bodies"), f"{uid}/GangMemberNotBound"
    )
    assert "could not be bound" in event
    assert "denied by a webhook" in event
    assert not refusals
