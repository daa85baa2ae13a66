"""A booking promises room, not nodes: slots make way for pinned consumers, and for each other."""

import json
import random
from collections import Counter

import pytest

from berth.model.kinds import NODES, PODS
from berth.model.vm import ANNOTATIONS
from berth_cli.sandbox.objects import HOST, node, pod, pod_template, runner_pod, vm
from tasks.requests.cycle import answer_requests
from tests.requests.helpers import answer, ask
from tests.requests.test_replacements import end, member, train
from tests.support.constraints import listening
from tests.support.waiting import eventually

WHOLE = ["CapacityIsFound"]


def pinned(name, request, host, cpu=1, **options):
    return pod(name, cpu, consumes=request, nodeSelector={HOST: host}, **options)


def among(*hosts):
    term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": list(hosts)}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


def one_on_each(office, templates, **settings):
    """A full cluster: the request `rN` has one slot, on the node `nN`."""
    made = office(**settings)
    for number, template in enumerate(templates):
        made.ask(f"r{number}", 1, template=template)
        made.run(node(f"n{number}", cpu=1))
    assert layout(made, len(templates)) == list(range(len(templates)))
    return made


def ring(office, size):
    """Each slot can only be on its own node or the next."""
    return one_on_each(office, [among(f"n{at}", f"n{(at + 1) % size}") for at in range(size)])


def layout(made, size):
    return [int(host[1:]) for at in range(size) for host in made.recorded(f"r{at}").elements()]


def test_two_consumers_that_are_pinned_to_each_others_nodes_both_run(office):
    made = one_on_each(office, [{}, {}]).run(pinned("p0", "r0", "n1"), pinned("p1", "r1", "n0"))
    assert (made.node_of("p0"), made.node_of("p1")) == ("n1", "n0")
    assert (made.cpu("n0"), made.cpu("n1")) == (1, 1)


@pytest.mark.parametrize("size", [2, 3, 6])
def test_a_cycle_of_bookings_turns_in_one_commit_and_no_stranger_gets_in(office, size):
    made = ring(office, size).run(pod("stranger", 1))
    made.api.put(pinned("p", "r0", "n1"))
    made.deliver()
    made.schedule()
    assert made.desk.store.redis.hget(made.desk.store.key("counts"), "slots_moved") == str(size)
    assert (made.run().node_of("p"), made.node_of("stranger")) == ("n1", None)
    assert layout(made, size) == [*range(2, size), 0]


def test_a_chain_ends_in_free_room(office):
    made = one_on_each(office, [{}, among("n1", "n2"), among("n2", "n3")]).run(node("n3", cpu=1))
    assert made.run(pinned("p", "r0", "n1")).node_of("p") == "n1"
    assert (layout(made, 3), made.cpu("n0")) == ([2, 3], 0)


def test_a_slot_that_has_nowhere_else_stays_until_room_comes_anywhere(office):
    made = one_on_each(office, [{}, among("n1", "n2")]).run(node("n2", cpu=1), pod("busy", 1, node="n2"))
    assert (made.run(pinned("p", "r0", "n1")).node_of("p"), layout(made, 2)) == (None, [0, 1])
    made.api.delete(PODS, "busy")
    assert (made.run().node_of("p"), layout(made, 2)) == ("n1", [2])


def test_of_two_consumers_that_want_one_node_the_first_gets_it_and_the_second_keeps_its_slot(office):
    made = one_on_each(office, [{}, {}, {}]).run(pinned("p0", "r0", "n2"), pinned("p1", "r1", "n2"))
    assert (made.node_of("p0"), made.node_of("p1")) == ("n2", None)
    assert sorted(layout(made, 3)) == [0, 1]


def test_a_slot_follows_its_pod_into_room_that_is_kept_for_a_starving_request(office):
    made = one_on_each(office, [{}])
    made.ask("starving", 2, age=301)
    assert made.run(node("n1", cpu=1)).desk.snapshot().nominations
    assert made.run(pinned("p", "r0", "n1")).node_of("p") == "n1"


def growing_vm(made, on, size, **options):
    cpus = {"unit": size, "permit": size, "requested": 4}
    wish = {ANNOTATIONS[each]: json.dumps({"vCPUs": cpus[each], "mem": "1Gi"}) for each in cpus}
    machine = made.api.put(vm("db", size, max_cpu=4, autoscaling=True, annotations=wish))
    runner = runner_pod(machine, node=on)
    runner["spec"] |= options
    return runner


@pytest.mark.parametrize("grows_on", ["n0", "n1"])
def test_slots_change_places_beside_a_vm_that_waits_to_grow(office, grows_on):
    made = one_on_each(office, [{}, {}])
    made.api.put(node(grows_on, cpu=2))
    assert made.run(growing_vm(made, grows_on, 1)).desk.snapshot().nominations
    assert (made.run(pinned("p", "r0", "n1")).node_of("p"), layout(made, 2)) == ("n1", [0])


@pytest.mark.parametrize(("busy", "goes_to"), [(7, 3), (8, 2)], ids=["other room", "no other room"])
def test_a_slot_enters_room_that_a_vm_has_gathered_only_if_it_must(office, busy, goes_to):
    made = one_on_each(office, [{}, among("n1", "n2", "n3")])
    made.api.put(node("n2", cpu=3))
    made.run(growing_vm(made, "n2", 2, priority=1000))
    made.run(node("n3", cpu=8), pod("busy", busy, node="n3"))
    assert (made.run(pinned("p", "r0", "n1")).node_of("p"), layout(made, 2)) == ("n1", [goes_to])


def test_a_kept_slot_that_is_larger_than_its_set_makes_way_with_all_its_room(office):
    made = office(node("a", cpu=2), train(1))
    made.ask("train", 1)
    made.run().run(member("p", 2)).ask("other", 1, cpu=2)
    end(made.run(node("b", cpu=2)), "p").run()
    assert made.run(pinned("q", "other", "a", cpu=2)).node_of("q") == "a"
    assert made.slots() == {"b": 1}


def test_a_slot_makes_way_for_a_host_port(office):
    made = office(node("a"), node("b"))
    for name in ("mine", "theirs"):
        made.ask(name, 1, template=listening(80))
    (mine,), (theirs,) = made.run().recorded("mine"), made.recorded("theirs")
    assert made.run(pinned("p", "mine", theirs, **listening(80))).node_of("p") == theirs
    assert made.recorded("theirs") == {mine: 1}


def test_a_consumer_moves_slots_and_preempts_no_pod(office):
    made = office(node("a", cpu=1))
    made.ask("mine", 1)
    made.run().ask("theirs", 1)
    made.run(node("b", cpu=2), pod("low", 1, node="b", priority=-1))
    assert (made.run(pinned("p", "mine", "b")).node_of("p"), made.node_of("low")) == ("b", "b")
    assert made.recorded("theirs") == {"a": 1}


def test_the_consumer_is_bound_only_once_the_other_status_has_given_the_node_up(office):
    made = one_on_each(office, [{}, {}])
    made.api.put(pinned("p", "r0", "n1"))
    made.deliver()
    made.api.faults = ["lost"] * 1000
    for _ in range(3):
        made.schedule()
        made.provision()
    assert made.desk.snapshot().holds.get(made.api.objects[PODS.name, "p"]["metadata"]["uid"]) is None
    made.api.faults.clear()
    assert made.run().node_of("p") == "n1"


@pytest.mark.parametrize("written", range(5))
def test_a_rebuild_with_only_some_of_a_move_recorded_loses_no_booking(office, written):
    made = ring(office, 4).run(pod("stranger", 1, priority=1000, preemptionPolicy="Never"))
    made.ask("older", 1, age=60)
    made.run().api.put(pinned("p", "r0", "n1"))
    made.deliver()
    made.schedule()
    made.api.faults = [None] * written + ["lost"] * 1000
    made.provision()
    assert sum(host != at for at, host in enumerate(layout(made, 4))) == written
    made.api.faults.clear()
    made.rebuild()
    assert (made.run().node_of("p"), made.node_of("stranger"), made.state("older")) == ("n1", None, [])
    assert layout(made, 4) == [2, 3, 0]
    assert [made.state(f"r{at}") for at in (1, 2, 3)] == [WHOLE] * 3


def test_a_booking_makes_way_as_soon_as_it_is_announced(office):
    made = one_on_each(office, [{}]).run(node("n1", cpu=1))
    made.ask("r1", 1)
    made.deliver()
    answer_requests(made.runtime)
    made.api.put(pinned("p", "r0", "n1"))
    made.deliver()
    assert "refused" in made.schedule()
    assert made.run().node_of("p") == "n1"


def test_jobs_that_are_pinned_onto_each_other_all_run_on_a_real_api_server(cluster, berth):
    berth.start()
    for at in range(4):
        cluster.create(node(f"n{at}", cpu=2))
        ask(cluster, f"r{at}", 2)
        answer(cluster, f"r{at}")
    hosts = {f"p{at}-{step}": f"n{(at + step) % 4}" for at in range(4) for step in (1, 2)}
    cluster.create_all(pinned(name, f"r{name[1]}", host) for name, host in hosts.items())
    eventually(lambda: cluster.placements() == hosts)


def test_a_lost_slot_has_another_booking_make_way(office):
    made = one_on_each(office, [among("n0", "n1"), {}]).run(node("n2", cpu=1))
    made.api.delete(NODES, "n0")
    assert (layout(made.run(), 2), made.state("r0")) == ([1, 2], WHOLE)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("level", "size"), [(None, 2), (HOST, 2), ("rack", 2), ("rack", 4)])
def test_jobs_that_fill_a_cluster_all_run_wherever_kueues_topology_pins_them(office, level, size, seed):
    chance, hosts = random.Random(seed), ["a0", "a1", "b0", "b1"]
    made = office(*(node(each, cpu=4, labels={"rack": each[0]}) for each in hosts))
    jobs = [f"job{number}" for number in range(8 // size)]
    for job in jobs:
        made.ask(job, size, cpu=2)
        template = pod_template(f"{job}-pods", 2)
        required = {"kueue.x-k8s.io/podset-required-topology": level} if level else {}
        template["template"].setdefault("metadata", {})["annotations"] = required
        made.api.put(template)
    assert made.run().slots() == dict.fromkeys(hosts, 2)

    places = hosts * 2
    chance.shuffle(places)
    domain = {None: lambda host: "", HOST: str, "rack": lambda host: host[0]}[level]
    places.sort(key=domain, reverse=bool(seed % 2))
    pods = [pinned(f"p{at}", jobs[at // size], host, cpu=2) for at, host in enumerate(places)]
    chance.shuffle(pods)
    for arriving in [[each] for each in pods] if seed else [pods]:
        made.run(*arriving)
        assert all(made.node_of(each["metadata"]["name"]) for each in arriving)
    assert Counter(made.node_of(f"p{at}") for at in range(8)) == dict.fromkeys(hosts, 2)
    assert not any(made.request(job).condition("BookingDegraded") for job in jobs)
