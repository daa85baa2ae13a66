"""Each decision is recorded once, however it came to be written."""

import pytest

from berth.model.history import Ref
from berth.model.kinds import REQUESTS
from berth_cli.sandbox.objects import job, node, pod
from state.history import read_history
from tasks.preemption import preempt
from tests.gangs.objects import gang, gpu_node, member
from tests.preemption.objects import ranked


def told(office, **query):
    return [(each.reason, each.object.name) for each in reversed(read_history(office.desk.store, **query))]


@pytest.mark.parametrize("fault", [None, "lost", "unanswered", "late"])
def test_a_booking_is_recorded_once_and_outlives_its_request(office, fault):
    site = office(node("a", 4))
    site.ask("train", 2, 2)
    site.ask("waiting", 1, 9)
    site.api.faults = [fault]
    site.run().api.land_late()
    site.run(pod("p", 2, consumes="train")).run(pod("q", 2, consumes="train"))
    site.api.delete(REQUESTS, "train")
    assert told(site.run()) == [("Booked", "train"), ("Consumed", "train")]


def test_a_booking_is_found_by_its_nodes_and_its_job(office):
    site = office(node("a", 2), node("b", 1))
    site.ask("train", 1, 2)
    consumer = pod("p", 2, consumes="train")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "nightly", "uid": "u", "controller": True}
    consumer["metadata"]["ownerReferences"] = [owner]
    site.run(job("nightly", pod("model"))).run(consumer)
    assert told(site, about=Ref(kind="node", name="a")) == [("Booked", "train"), ("Consumed", "train")]
    assert told(site, about=Ref(kind="node", name="b")) == []
    assert told(site, about=Ref(kind="job", name="nightly")) == [("Consumed", "train")]


def test_a_gang_is_recorded_when_it_starts_and_when_it_is_repaired(office):
    site = office(gpu_node("a", 2), gpu_node("b", 1)).run(*gang("train", 3), *gang("waiting", 4))
    site.delete("train-0").run(member("train-3", "train", 3))
    assert told(site) == [("Started", "train"), ("Repaired", "train")]
    (started,) = read_history(site.desk.store, about=Ref(kind="pod", name="train-0"))
    assert started.message == "Placed 3 pods together on 2 nodes (a, b)"


@pytest.mark.parametrize(
    ("fault", "reason"), [(None, "Evicted"), ("lost", "Evicted"), ("unanswered", "Evicting")]
)
def test_a_victim_is_recorded_once_with_its_preemptor_and_job(office, fault, reason):
    victim = ranked("victim", 4, "low", "a", labels={"batch.kubernetes.io/job-name": "nightly"})
    site = office(node("a", 4), victim).run(ranked("urgent", 4, "high"))
    site.api.faults = [None, None, fault]  # the nomination, the mark, the deletion
    for _ in range(3):
        preempt(site.runtime)
        site.run()
    assert site.bound() == {"urgent": "a"}
    assert told(site, about=Ref(kind="job", name="nightly")) == told(site) == [(reason, "urgent")]
    assert (
        "pod default/victim from a: priority 1 gives way to 100" in read_history(site.desk.store)[0].message
    )
