"""What is written to a request when its cached copy is stale, or its worker dies."""

import sys

import pytest

from berth.model.kinds import POD_TEMPLATES
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, node, request
from state import queue as queues
from state.queue import REQUEST_QUEUE, REQUEST_WRITE_QUEUE
from tasks.requests import cycle, writing
from tests.preemption.steps import run, take
from tests.requests.helpers import KIND, answer, ask, conditions, recorded, settled, slots
from tests.support.waiting import eventually

THEIRS = {"type": "Audited", "status": "True", "reason": "Yes", "message": "by us", "observedGeneration": 1}


def writes(cluster):
    return [
        cluster.requests(verb, "provisioningrequests", subresource="status") for verb in ("PATCH", "APPLY")
    ]


def queued(cluster, berth, count=1, **options):
    """Creates a request, and waits until it can be decided. Use it while the bell is held."""
    ask(cluster, "train", count, **options)
    eventually(lambda: "default/train-pods" in berth.snapshot().objects(POD_TEMPLATES))
    eventually(lambda: berth.status().queues["requests"].active)


def decide(berth):
    with berth.host.runtime() as runtime:
        cycle.answer_requests(runtime)
        cycle.answer_costly_requests(runtime)


def write(berth):
    with berth.host.runtime() as runtime:
        cycle.write_requests(runtime)


def finish(berth):
    while berth.answer("requests") != "nothing to do":
        pass


@pytest.mark.parametrize("contended", [False, True], ids=["uncontended", "conflicting"])
def test_the_first_answer_costs_one_update_and_accepted_survives_conflicts(
    cluster, berth, monkeypatch, contended
):
    def accept_after_another_change(*arguments, accept=writing.accept):
        cluster.patch(KIND, "train", {"metadata": {"labels": {"changed": "again"}}})
        return accept(*arguments)

    berth.start()
    with berth.holding("requests"):
        queued(cluster, berth)
        decide(berth)
        if contended:
            theirs = THEIRS | {"lastTransitionTime": "2020-01-01T00:00:00Z"}
            cluster.patch_status(KIND, "train", {"conditions": [theirs]})
            monkeypatch.setattr(writing, "accept", accept_after_another_change)
        before = writes(cluster)
        write(berth)
        write(berth)
        eventually(lambda: writes(cluster) == [before[0] + 1 + contended, before[1] + contended])
        assert conditions(cluster, "train") == {"Accepted": "True"} | (
            {"Audited": "True"} if contended else {"Provisioned": "False"}
        )

        finish(berth)
        assert conditions(cluster, "train")["Provisioned"] == "False"
        assert cluster.condition(KIND, "train", "Audited") == (theirs if contended else {})


def test_a_successor_of_the_same_name_is_never_touched(cluster, berth):
    cluster.create(node("a"))
    berth.start()
    with berth.holding("requests", "ingest:provisioningrequests"):
        ask(cluster, "train", 1)
        eventually(lambda: berth.answer("ingest:provisioningrequests").startswith("1"))
        decide(berth)
        cluster.delete(KIND, "train")
        successor = cluster.create(request("train", {"train-pods": 1}, request_class="example.com"))
        finish(berth)
        assert cluster.get(KIND, "train") == successor
    eventually(lambda: not slots(berth))
    assert cluster.get(KIND, "train") == successor


def test_a_late_refusal_never_overwrites_provisioned(cluster, berth):
    berth.start()
    with berth.holding("requests"):
        queued(cluster, berth)
        decide(berth)
        batch = take(berth, REQUEST_WRITE_QUEUE)
        # The refusal is decided. Before it is sent, the lease runs out and another worker finds room.
        (item,) = batch.items
        assert "0 of 1 pods fit" in item.note
        cluster.create(node("a"))
        eventually(lambda: berth.snapshot().nodes.present.any())
        queues.settle(berth.host.store(), REQUEST_QUEUE, batch.owner, [queues.Outcome(item.id, again=True)])
        finish(berth)
        late = [cluster.get(KIND, "train")]

        conflicts = cluster.requests("PATCH", "provisioningrequests", code="409")
        run(berth, cycle.write, REQUEST_WRITE_QUEUE, batch)
        eventually(lambda: cluster.requests("PATCH", "provisioningrequests", code="409") == conflicts + 1)
    assert [cluster.get(KIND, "train")] == late
    assert (conditions(cluster, "train")["Provisioned"], slots(berth)) == ("True", {"a": 1})


def test_a_booking_whose_worker_died_before_announcing_it_is_announced_not_repeated(
    cluster, berth, monkeypatch
):
    cluster.create(node("a", 8))
    berth.start()
    with berth.holding("requests"):
        queued(cluster, berth, 2)
        monkeypatch.setattr(cycle, "judge", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            decide(berth)
        monkeypatch.undo()
        assert (slots(berth), conditions(cluster, "train")) == ({"a": 2}, {})
        store = berth.host.store()
        uid = cluster.get(KIND, "train")["metadata"]["uid"]
        store.redis.zadd(store.key("queue:requests:taken"), {uid: 0})  # its lease runs out
    answer(cluster, "train")
    assert slots(berth) == recorded(cluster, "train") == {"a": 2}
    assert berth.status().counts["bookings_made"] == 1


def test_with_the_watch_delayed_both_conditions_are_stored_and_the_old_events_change_nothing(cluster, berth):
    """kubernetes/autoscaler#9842."""
    cluster.create(node("a", 8))
    berth.start()
    with berth.holding("requests"):
        queued(cluster, berth, 2, request_class=ATOMIC_SCALE_UP)
        with berth.holding("ingest:provisioningrequests"):
            finish(berth)
            assert conditions(cluster, "train") == {"Accepted": "True", "Provisioned": "True"}
            booked = berth.status().counts["bookings_made"], set(berth.snapshot().holds)
    settled(berth)
    assert (berth.status().counts["bookings_made"], set(berth.snapshot().holds)) == booked
    assert slots(berth) == {"a": 2}
