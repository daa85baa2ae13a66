"""A consumer's room is kept for its replacement while its job goes on, and is freed at once otherwise."""

import pytest

from berth.model.base import timestamp
from berth.model.kinds import (
    JOBS,
    KUEUE_WORKLOADS,
    NODES,
    POD_TEMPLATES,
    PODS,
    REPLICA_SETS,
    REQUESTS,
    UNSERVED,
    Reading,
)
from berth.model.requests.record import read_record
from berth.policy.survey import survey
from berth.policy.why.subjects import why_pods
from berth_cli.sandbox.objects import job, node, pod, pod_template, request
from state.queue import REQUEST_QUEUE, offer
from tests.preemption.objects import priority_classes
from tests.requests.helpers import answer, ask
from tests.requests.workloads import GROUP, condition, preempted_by, workload
from tests.support.waiting import eventually

CONSUMED = ["CapacityIsFound", "CapacityBookingConsumed"]
ONE_RACK = {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}
PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
_VERSIONS = {"Job": "batch/v1", "ReplicaSet": "apps/v1", "PyTorchJob": "kubeflow.org/v1"}


def member(name, cpu=2, kind="Job", of="train", **options):
    made = pod(name, cpu, consumes=of, **options)
    if kind:
        owner = {"apiVersion": _VERSIONS[kind], "kind": kind, "name": of, "uid": "u", "controller": True}
        made["metadata"]["ownerReferences"] = [owner]
    return made


def train(count=2, status=None, **spec):
    return job("train", pod("model"), count, **spec) | {"status": status or {}}


def replica_set(replicas):
    metadata = {"name": "train", "namespace": "default"}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": metadata,
        "spec": {"replicas": replicas},
    }


def end(made, name, phase="Failed", *conditions, **metadata):
    raw = made.api.objects[PODS.name, name]
    raw["status"] = {"phase": phase, "conditions": list(conditions)}
    raw["metadata"] |= metadata
    made.api.delete(PODS, name)
    return made


def later(made, **settings):
    """Has the request looked at as if the time of these settings had passed."""
    made.runtime.settings = made.settings = made.settings.model_copy(update=settings)
    offer(made.desk.store, REQUEST_QUEUE, woken=[made.request("train").uid])
    return made.run()


@pytest.fixture
def running(office):
    """A job's two pods fill node a, and a stranger waits."""

    def start(*owners, kind="Job", size=2, cpu=2, **settings):
        made = office(node("a", cpu=size * cpu), *owners, **settings)
        made.ask("train", size, cpu=2)
        if any(each["kind"] == "Workload" for each in owners):
            owner = {"apiVersion": f"{GROUP}/v1beta2", "kind": "Workload", "name": "train"}
            made.api.objects[REQUESTS.name, "train"]["metadata"]["ownerReferences"] = [owner]
        made.run().run(member("p", cpu, kind), member("q", cpu, kind))
        return made.run(pod("stranger", cpu))

    return start


def test_a_failed_pods_room_goes_to_its_replacement_and_not_to_a_waiter(running):
    made = running(train())
    made.ask("waiter", 1, cpu=2)
    for lost, new in ("pr", "rs"):
        end(made, lost).run()
        assert (made.slots(), made.node_of("stranger"), made.state("waiter")) == ({"a": 1}, None, [])
        assert made.run(member(new)).node_of(new) == "a"
    assert (made.state("train"), made.slots(), made.cpu("a")) == (CONSUMED, {}, 4)


def test_a_replacement_that_comes_before_its_predecessor_has_gone_gets_that_room(running):
    made = running(train()).run(member("r"))
    made.api.delete(PODS, "p")
    assert (made.run().node_of("r"), made.node_of("stranger")) == ("a", None)


def test_nothing_is_kept_for_a_replacement_that_has_found_other_room(running):
    made = running(train()).run(node("b", cpu=2, labels={"new": "yes"}), member("r", node="b"))
    assert end(made, "p").run().node_of("stranger") == "a"


@pytest.mark.parametrize(("ready", "kept"), [(1, {}), (0, {"a": 1})])
def test_a_job_that_is_partly_done_keeps_nothing_once_it_has_all_that_it_wants(running, ready, kept):
    made = end(running(train()), "q", "Succeeded").run(node("b", cpu=2), member("r", node="b"))
    assert end(made.run(train(status={"succeeded": 1, "ready": ready})), "p").run().slots() == kept


def test_a_success_that_the_job_reports_before_the_pod_does_costs_no_failed_pod_its_room(running):
    made = end(running(train()), "p").run(train(status={"succeeded": 1}))
    assert end(made, "q", "Succeeded").run().slots() == {"a": 1}


def test_an_index_that_has_failed_for_good_keeps_no_room(running):
    made = end(running(train(5, parallelism=2)), "p").run()
    assert made.slots() == {"a": 1}
    status = {"failedIndexes": "0,2-4", "ready": 1}
    assert made.run(train(5, status, parallelism=2)).node_of("stranger") == "a"


@pytest.mark.parametrize(
    ("owner", "kind", "ending", "is_kept"),
    [
        (train(), "Job", ["Running"], True),
        (train(), "Job", ["Succeeded"], False),
        (train(completions=4), "Job", ["Succeeded"], True),
        (train(completions=None), "Job", ["Succeeded"], False),
        (train(completions=3, status={"succeeded": 2}), "Job", ["Succeeded"], False),
        (train(), "Job", ["Failed", PREEMPTED], False),
        (train(), None, ["Failed"], False),
        (train(), "PyTorchJob", ["Failed"], True),
        (train(), "PyTorchJob", ["Succeeded"], False),
        (replica_set(2), "ReplicaSet", ["Running"], True),
        (replica_set(1), "ReplicaSet", ["Running"], False),
        (workload("train"), None, ["Failed"], True),
        (workload("train"), None, ["Succeeded"], False),
        (workload("train"), "Job", ["Running"], True),
    ],
    ids=[
        "deleted",
        "succeeded",
        "succeeded, with a successor due",
        "succeeded in a work queue",
        "succeeded in the last wave",
        "preempted",
        "no job",
        "failed, of an operator",
        "succeeded, of an operator",
        "deleted from a ReplicaSet",
        "scaled away",
        "failed in a pod group",
        "succeeded in a pod group",
        "deleted with a Job that its Workload outlasts",
    ],
)
def test_room_is_kept_only_if_a_replacement_is_due(running, owner, kind, ending, is_kept):
    made = end(running(owner, kind=kind), "p", *ending).run()
    assert (made.slots(), made.node_of("stranger")) == (({"a": 1}, None) if is_kept else ({}, "a"))


def test_a_deleted_pod_that_exits_cleanly_has_not_succeeded(running):
    made = end(running(train()), "p", "Succeeded", deletionTimestamp=timestamp(0))
    assert made.run().slots() == {"a": 1}


@pytest.mark.parametrize(
    ("owner", "kind", "stopped"),
    [
        (train(), "Job", train(suspend=True)),
        (train(), "Job", train(status={"conditions": [condition("FailureTarget")]})),
        (train(), "Job", train(parallelism=1)),
        (train(), "Job", JOBS),
        (replica_set(2), "ReplicaSet", REPLICA_SETS),
        (
            workload("train"),
            None,
            workload("train", conditions=[condition("QuotaReserved"), preempted_by("x")]),
        ),
        (workload("train"), None, KUEUE_WORKLOADS),
    ],
    ids=["suspended", "failed", "shrunk", "deleted", "ReplicaSet deleted", "evicted", "Workload deleted"],
)
def test_kept_room_is_freed_when_the_job_stops_though_no_write_lands(running, owner, kind, stopped):
    made = end(running(owner, kind=kind), "p").run()
    assert made.slots() == {"a": 1}
    made.api.put(stopped) if isinstance(stopped, dict) else made.api.delete(stopped, "train")
    made.deliver()
    made.api.faults = ["lost"] * 9
    made.provision()
    made.api.faults = []
    assert (made.slots(), made.run().node_of("stranger")) == ({}, "a")


@pytest.mark.parametrize("is_rebuilt", [False, True])
@pytest.mark.parametrize(
    "stopped",
    [train(1, suspend=True), train(1, status={"conditions": [condition("Complete")]}), None],
    ids=["suspended", "complete", "deleted"],
)
def test_slots_that_were_never_used_are_freed_when_the_job_stops(office, stopped, is_rebuilt):
    made = office(node("a", cpu=6), train(1))
    made.ask("train", 3, cpu=2)
    made.run().run(member("p")).run(pod("stranger", 6))
    if is_rebuilt:
        made.rebuild(order=[JOBS])
    assert end(made.run(), "p", "Succeeded").run().slots() == {"a": 2}
    made.api.put(stopped) if stopped else made.api.delete(JOBS, "train")
    assert (made.run().state("train")[-1], made.node_of("stranger")) == ("JobStopped", "a")
    assert made.desk.store.redis.keys("*:consumed:*") == []


def test_a_job_that_berth_has_yet_to_see_has_not_stopped(office):
    made = office(node("a", cpu=6))
    made.ask("train", 3, cpu=2)
    assert end(made.run().run(member("p")), "p").run().slots() == {"a": 2}


def test_a_pod_set_that_no_pod_has_used_waits_for_a_later_job(office):
    made = office(node("a", cpu=6), train(1), pod_template("first", 2), pod_template("second", 3))
    made.run(request("train", {"first": 1, "second": 1})).run(member("p"))
    end(made, "p", "Succeeded").api.delete(JOBS, "train")
    assert (made.run().state("train"), made.cpu("a")) == (["CapacityIsFound"], 3)


@pytest.mark.parametrize("waited_before", [False, True])
def test_a_waiting_request_is_told_of_room_kept_for_a_replacement_while_it_is(running, waited_before):
    def told():
        offer(made.run().desk.store, REQUEST_QUEUE, woken=[made.request("waiter").uid])
        return made.run().request("waiter").condition("Provisioned").message

    made = running(train())
    if not waited_before:
        end(made, "p").run()
    made.ask("waiter", 1, cpu=2)
    if waited_before:
        end(made.run(), "p")
    assert told().endswith("1 is held by default/train for its job's replacement pods")
    made.run(member("r"))
    assert told() == "0 of 1 pods fit; 1 needs cpu"


def test_without_the_right_to_read_jobs_a_failed_pods_room_is_kept(running):
    made = running()
    made.desk.feeds[JOBS].begin_list()
    made.desk.feeds[JOBS].append([], "", ends_list=True)
    made.desk.ingest(JOBS)
    assert JOBS.name in made.desk.snapshot().objects(UNSERVED)
    assert end(end(made, "p"), "q", "Succeeded").run().slots() == {"a": 1}


def test_kept_room_expires(running):
    made = end(running(train(), replacement_wait=77), "p").run()
    (kept,) = read_record(made.request("train").details).vacant
    timer = made.desk.store.redis.zscore(
        made.desk.store.key("queue:requests:timers"), made.request("train").uid
    )
    assert timer == pytest.approx(kept[1].since + 77_000, abs=1)
    assert later(made, replacement_wait=0).node_of("stranger") == "a"


def test_the_record_and_the_request_go_only_after_the_job(running):
    made = later(running(train()), request_retention=0)
    assert len(read_record(made.request("train").details).running) == 2
    end(end(made, "p", "Succeeded"), "q", "Succeeded").run()
    assert (made.api.all(REQUESTS), made.desk.store.redis.exists(made.desk.store.key("bookings"))) == ([], 0)


@pytest.mark.parametrize(
    ("options", "takes_it"),
    [
        ({"priority": 1}, True),
        ({"priority": 1, "preemptionPolicy": "Never"}, False),
        ({"priority": 0}, False),
    ],
)
def test_kept_room_yields_to_a_priority_that_may_preempt_and_no_pod_is_evicted(running, options, takes_it):
    made = end(running(train()), "p").run().run(pod("urgent", 2, **options))
    assert (bool(made.node_of("urgent")), made.node_of("stranger"), made.cpu("a")) == (takes_it, None, 4)


@pytest.mark.parametrize("may_preempt", [True, False])
def test_kept_room_yields_to_a_request_that_may_displace_and_no_more_than_it_needs(running, may_preempt):
    made = running(train(), *priority_classes(), preempt_bookings=may_preempt)
    end(end(made, "p"), "q").run().ask("urgent", 1, cpu=2, template={"priorityClassName": "high"})
    assert bool(made.run().state("urgent")) == may_preempt
    assert (made.state("train"), made.run(member("r")).node_of("r")) == (CONSUMED, "a")
    assert made.node_of("stranger") is None


@pytest.mark.parametrize("order", [(PODS, REQUESTS), (REQUESTS, PODS)], ids=["pods first", "requests first"])
@pytest.mark.parametrize("is_recorded", [True, False], ids=["recorded", "failed while Redis was away"])
def test_kept_room_survives_the_loss_of_redis(running, order, is_recorded):
    made = end(running(train()), "p")
    if is_recorded:
        made.run()
    made.rebuild(order)
    assert (made.run().slots(), made.node_of("stranger")) == ({"a": 1}, None)
    assert end(made.run(member("r")), "q").run().slots() == {"a": 1}
    assert (made.node_of("r"), made.node_of("stranger")) == ("a", None)


def test_room_of_a_pod_that_succeeded_while_redis_was_away_is_freed_once_its_job_counts_it(running):
    made = end(running(train()), "p", "Succeeded")
    made.rebuild()
    assert (made.run().slots(), made.node_of("stranger")) == ({"a": 1}, None)
    assert (made.run(train(status={"succeeded": 1})).slots(), made.node_of("stranger")) == ({}, "a")


def test_a_rebuild_does_not_revive_room_that_was_handed_on(running):
    made = running(train(), kind="PyTorchJob", booking_record_delay=600)
    assert end(made, "p", "Succeeded").run().node_of("stranger") == "a"
    assert len(read_record(made.request("train").details).running) == 2
    made.rebuild()
    assert (made.run().slots(), made.cpu("a")) == ({}, 4)


def test_only_the_room_that_a_smaller_pod_had_is_kept(office):
    made = office(node("a", cpu=2), train(1))
    made.ask("train", 1, cpu=2)
    made.run().run(member("p", 1), pod("stranger", 1))
    assert (end(made, "p").run().cpu("a"), made.slots()) == (2, {"a": 1})
    made.rebuild()
    assert made.run().run(member("r", 1)).node_of("r") == "a"


@pytest.mark.parametrize("phase", ["Failed", "Succeeded"])
def test_a_pod_that_ends_before_its_slot_is_recorded_as_used_holds_its_room_once(office, phase):
    made = office(node("a", cpu=4), train())
    made.ask("train", 2, cpu=2)
    made.run().api.put(member("p", node="a"))
    made.deliver()
    end(made, "p", phase).deliver()
    made.api.faults = ["lost"] * 9
    made.provision()
    made.api.faults = []
    assert made.cpu("a") == 4
    assert made.run().cpu("a") == (4 if phase == "Failed" else 2)


def test_a_job_outlasts_the_slots_that_it_never_used(running):
    made = running(train(), size=3)
    later(made, booking_duration=0)
    assert (made.state("train")[1:], made.node_of("stranger")) == (["CapacityReservationTimeExpired"], "a")
    assert end(made, "p").run().slots() == {"a": 1}


@pytest.fixture
def racked(office):
    """The job runs on a1 and a2. The other rack is empty."""
    made = office(*(node(name, cpu=2, labels={"rack": "a"}) for name in ("a1", "a2")), train())
    made.ask("train", 2, cpu=2, template=ONE_RACK)
    made.run().run(member("p"), member("q"), node("b1", cpu=8, labels={"rack": "b"}))
    made.api.delete(NODES, made.node_of("p"))
    return made


def test_room_on_a_failed_node_is_kept_elsewhere_in_its_domain(racked):
    assert end(racked, "p").run().state("train") == [*CONSUMED, "CapacityIsNotFound"]
    racked.run(node("a3", cpu=2, labels={"rack": "a"}), pod("stranger", 2, nodeSelector={"rack": "a"}))
    assert (racked.slots(), racked.state("train")) == ({"a3": 1}, CONSUMED)
    assert racked.run(member("r")).node_of("r") == "a3"


@pytest.mark.parametrize("grace", [0, 600])
def test_a_failed_nodes_room_is_gathered_again_piece_by_piece(office, grace):
    made = office(node("a", cpu=4), train(), booking_grace=grace)
    made.ask("train", 2, cpu=2)
    made.run().run(member("p"), member("q")).run(pod("stranger", 2))
    made.api.delete(NODES, "a")
    end(end(made, "p"), "q").run().run(node("b", cpu=2)).run(node("c", cpu=2))
    assert (made.slots(), made.node_of("stranger"), made.state("train")) == ({"b": 1, "c": 1}, None, CONSUMED)


def test_a_replacement_stays_in_the_domain_while_its_predecessor_lingers_on_a_failed_node(racked):
    assert racked.run(member("r")).node_of("r") is None
    assert racked.run(node("a3", cpu=2, labels={"rack": "a"})).node_of("r") == "a3"


def test_a_job_costs_two_status_writes_and_one_after_it_ends(office):
    made = office(node("a", cpu=8), train(4), booking_record_delay=600)
    made.ask("train", 4, cpu=2)
    statuses = {str(made.run().request("train").version)}
    for step in [lambda name: made.api.put(member(name)), lambda name: end(made, name, "Succeeded")]:
        for name in "pqrs":
            step(name)
            statuses.add(made.run().request("train").version)
    assert (len(statuses), made.cpu("a")) == (2, 0)
    assert later(made, booking_record_delay=0).request("train").details == {}


def test_a_real_job_gets_a_deleted_pods_room_back_and_frees_that_of_a_success(
    cluster, berth, job_controller, kubelet
):
    def bound():
        pods = cluster.list("Pod", labelSelector="job-name=train")
        return {each["metadata"]["name"] for each in pods if each["status"]["phase"] == "Running"}

    cluster.create(node("a", cpu=4))
    berth.start()
    ask(cluster, "train", 2, cpu=2)
    cluster.create(job("train", pod("model", 2, consumes="train"), 2))
    answer(cluster, "train", "BookingExpired")
    first, second = eventually(lambda: len(names := bound()) == 2 and names)
    ask(cluster, "waiter", 1, cpu=2)
    answer(cluster, "waiter", status="False")

    cluster.delete("Pod", first)
    eventually(lambda: len(names := bound()) == 2 and first not in names)
    answer(cluster, "waiter", status="False")

    kubelet.end(second)
    answer(cluster, "waiter")


def test_a_real_indexed_job_hands_its_room_on_and_frees_that_of_an_index_that_failed_for_good(
    cluster, berth, job_controller, kubelet
):
    def running(index):
        pods = cluster.list("Pod", labelSelector=f"batch.kubernetes.io/job-completion-index={index}")
        return next((each["metadata"]["name"] for each in pods if each["status"]["phase"] == "Running"), None)

    cluster.create(node("a", cpu=4))
    berth.start()
    ask(cluster, "train", 2, cpu=2)
    spec = {"parallelism": 2, "completionMode": "Indexed", "backoffLimitPerIndex": 0}
    cluster.create(job("train", pod("model", 2, consumes="train"), 3, **spec))
    answer(cluster, "train", "BookingExpired")
    ask(cluster, "waiter", 1, cpu=2)
    answer(cluster, "waiter", status="False")

    kubelet.end(eventually(lambda: running(0)))
    last = eventually(lambda: running(2))
    answer(cluster, "waiter", status="False")
    kubelet.end(last, phase="Failed")
    answer(cluster, "waiter")
    assert running(1)


def test_the_commands_see_kept_room_and_a_consumers_wait_from_the_api_alone(running):
    made = end(running(train()), "p").run()
    made.ask("next", 1, cpu=2)
    made.run(pod("early", 2, consumes="next"))
    kinds = (NODES, PODS, POD_TEMPLATES, REQUESTS)
    readings = [
        Reading(kind, kind.key(raw), kind.model.cut(raw)) for kind in kinds for raw in made.api.all(kind)
    ]
    snapshot, waiting = survey(readings, made.settings)
    said = {each.name: why_pods(snapshot, made.settings, [each]) for each in waiting}
    assert said["stranger"].blocked
    assert said["early"].state.startswith("It is waiting for request next.")
