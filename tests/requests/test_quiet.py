"""A request's status is written when its reason changes, and never says what is no longer so."""

import time

import pytest

from berth.model.kinds import REQUESTS
from berth_cli.sandbox.objects import job, node, pod
from state.queue import REQUEST_QUEUE, offer
from tasks.requests import reserving
from tests.requests.test_replacements import end, member, train
from tests.requests.workloads import GROUP, workload
from tests.support.waiting import eventually

FENCE = {"key": "berth/managed", "effect": "NoSchedule"}


def wake(made, name):
    offer(made.desk.store, REQUEST_QUEUE, woken=[made.request(name).uid])


def message(made, name):
    return made.request(name).condition("Provisioned").message


@pytest.mark.parametrize("end", ["its pods come", "it is deleted"])
def test_a_holder_is_named_until_its_booking_is_over(office, end):
    made = office(node("a", cpu=2), pod("busy", 1, node="a"))
    made.ask("first", 1)
    made.run().ask("second", 1, cpu=2)
    assert "held by default/first" in message(made.run(), "second")
    if end == "its pods come":
        made.api.put(pod("p", 1, consumes="first"))
    else:
        made.api.delete(REQUESTS, "first")
    assert message(made.run(), "second") == "0 of 1 pods fit; 1 needs cpu"


def test_a_new_holder_is_not_written_and_a_new_reason_is(office):
    made = office(node("a", cpu=2), pod("busy", 1, node="a"))
    made.ask("large", 1, cpu=2)
    version = made.run().request("large").version
    made.ask("small", 1)
    wake(made.run(), "large")
    assert made.run().request("large").version == version
    wake(made.run(node("a", cpu=2, unschedulable=True)), "large")
    assert "were unschedulable" in message(made.run(), "large")


@pytest.mark.parametrize("taints", [[], [FENCE]], ids=["open", "fenced"])
def test_a_booking_with_no_slots_left_is_not_called_enforced(office, taints):
    made, tolerant = office(node("a", taints=taints)), {"tolerations": [{"operator": "Exists"}]}
    made.ask("train", 1, template=tolerant)
    assert ("enforced" in message(made.run(), "train")) == bool(taints)
    assert "enforced" not in made.run(pod("p", 1, consumes="train", **tolerant)).request("train").encode()


def test_the_write_after_a_kueue_jobs_last_pod_waits_for_kueue_to_delete_the_request(office):
    made = office(node("a"), workload("train"), train(1), booking_record_delay=0.05)
    made.ask("train", 1, cpu=2)
    owner = {"apiVersion": f"{GROUP}/v1beta2", "kind": "Workload", "name": "train", "uid": "w"}
    made.api.objects[REQUESTS.name, "train"]["metadata"]["ownerReferences"] = [owner]
    made.run().run(member("p"))
    ended = time.time()
    assert end(made, "p", "Succeeded").run().cpu("a") == 0
    eventually(lambda: not made.run().request("train").details)
    assert time.time() - ended > 1


def test_a_hundred_small_jobs_cost_under_400_status_writes(office):
    """Without Kueue. A request that is not deleted soon after its Job ends costs one more, for its record."""
    made, waiting, writes = office(node("a", cpu=16), booking_record_delay=600), [], []
    send = made.api.send
    made.api.send = lambda call: (
        REQUESTS.name in call.path and call.body and writes.append(call),
        send(call),
    )[1]
    for number in range(100):
        made.api.put(job(name := f"job{number}", pod(""), 2))
        made.ask(name, 2)
        waiting.append(name)
        if number % 4 == 3:
            made.run()
    while waiting:
        started = [name for name in waiting if made.state(name)]
        assert started
        made.run(*(member(f"{name}-{at}", 1, of=name) for name in started for at in range(2)))
        for name in started:
            waiting.remove(name)
            end(end(made, f"{name}-0", "Succeeded"), f"{name}-1", "Succeeded").run()
    assert 200 <= len(writes) < 330


def test_a_request_whose_every_commit_is_refused_says_so_and_is_retried(office, monkeypatch, caplog):
    made = office(node("a"))
    made.runtime.settings = made.settings.model_copy(update={"pod_max_backoff": 600})
    monkeypatch.setattr(reserving, "book", lambda *_: set())
    made.ask("train", 1)
    assert "the ledger refused" in message(made.run(), "train")
    assert "request default/train" in caplog.text
    monkeypatch.undo()
    wake(made, "train")
    assert made.run().state("train") == ["CapacityIsFound"]
