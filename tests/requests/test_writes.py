"""What is written to a request when its cached copy is stale, or its worker dies."""

import pytest

from berth.model.kinds import POD_TEMPLATES, REQUESTS
from berth.model.requests.request import ACCEPTED
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, node, request
from state import queue as queues
from state.queue import REQUEST_QUEUE
from tasks.requests import provision
from tasks.runtime import Host
from tests.preemption.steps import run, take
from tests.requests.helpers import KIND, answer, ask, conditions, recorded, settled, slots
from tests.support.waiting import eventually

THEIRS = {"type": "Audited", "status": "True", "reason": "Yes", "message": "by us", "observedGeneration": 1}


def writes(cluster):
    return [
        cluster.requests(verb, "provisioningrequests", subresource="status") for verb in ("PATCH", "APPLY")
    ]


def taken(cluster, berth, count=1, **options):
    """Creates a request and plays the worker that takes it. Use it while the bell is held."""
    ask(cluster, "train", count, **options)
    eventually(lambda: "default/train-pods" in berth.snapshot().objects(POD_TEMPLATES))
    return take(berth, REQUEST_QUEUE)


def die_at(berth, batch, step, monkeypatch):
    """Plays a worker that dies on reaching a step."""

    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(step, die)
        with pytest.raises(SystemExit):
            run(berth, provision.attempt, REQUEST_QUEUE, batch)


@pytest.mark.parametrize(
    ("contended", "applies"), [(False, 0), (True, 1)], ids=["uncontended", "conflicting"]
)
def test_accepted_costs_one_update_and_on_a_conflict_one_apply(
    cluster, berth, monkeypatch, contended, applies
):
    berth.start()
    with berth.holding("requests"):
        batch = taken(cluster, berth)
        if contended:
            theirs = THEIRS | {"lastTransitionTime": "2020-01-01T00:00:00Z"}
            cluster.patch_status(KIND, "train", {"conditions": [theirs]})
        before = writes(cluster)
        die_at(berth, batch, "tasks.requests.provision.read_bookings", monkeypatch)
        eventually(lambda: writes(cluster) == [before[0] + 1, before[1] + applies])
        assert conditions(cluster, "train") == {"Accepted": "True"} | (
            {"Audited": "True"} if contended else {}
        )

        run(berth, provision.attempt, REQUEST_QUEUE, batch)
        assert conditions(cluster, "train")["Provisioned"] == "False"
        assert cluster.condition(KIND, "train", "Audited") == (theirs if contended else {})


def test_a_successor_of_the_same_name_is_never_touched(cluster, berth):
    cluster.create(node("a"))
    berth.start()
    with berth.holding("requests", "ingest:provisioningrequests"):
        ask(cluster, "train", 1)
        eventually(lambda: berth.answer("ingest:provisioningrequests").startswith("1"))
        batch = take(berth, REQUEST_QUEUE)
        cluster.delete(KIND, "train")
        successor = cluster.create(request("train", {"train-pods": 1}, request_class="example.com"))
        run(berth, provision.attempt, REQUEST_QUEUE, batch)
        assert cluster.get(KIND, "train") == successor
        assert not slots(berth)


def test_a_late_refusal_never_overwrites_provisioned(cluster, berth, monkeypatch):
    berth.start()
    conclude, late = provision.conclude, []

    def stall(runtime, owner, cases, *rest):
        """The refusal is decided. Before it is sent, the lease runs out and another worker finds room."""
        monkeypatch.undo()
        assert cases[0].obstacle
        cluster.create(node("a"))
        eventually(lambda: berth.snapshot().nodes.present.any())
        eventually(lambda: berth.snapshot().objects(REQUESTS)[cases[0].request.uid].since(ACCEPTED))
        queues.settle(runtime.store, REQUEST_QUEUE, owner, [queues.Outcome(cases[0].request.uid, again=True)])
        other = Host(berth.settings, lambda bell: None)
        berth.answer("requests", other)
        other.close()
        late.append(cluster.get(KIND, "train"))
        return conclude(runtime, owner, cases, *rest)

    with berth.holding("requests"):
        batch = taken(cluster, berth)
        monkeypatch.setattr(provision, "conclude", stall)
        conflicts = cluster.requests("PATCH", "provisioningrequests", code="409")
        run(berth, provision.attempt, REQUEST_QUEUE, batch)
        eventually(lambda: cluster.requests("PATCH", "provisioningrequests", code="409") == conflicts + 1)
    assert [cluster.get(KIND, "train")] == late
    assert (conditions(cluster, "train")["Provisioned"], slots(berth)) == ("True", {"a": 1})


def test_a_booking_whose_worker_died_before_announcing_it_is_announced_not_repeated(
    cluster, berth, monkeypatch
):
    cluster.create(node("a", 8))
    berth.start()
    with berth.holding("requests"):
        batch = taken(cluster, berth, 2)
        die_at(berth, batch, "tasks.requests.provision.conclude", monkeypatch)
        assert (slots(berth), conditions(cluster, "train")) == ({"a": 2}, {"Accepted": "True"})
        store = berth.host.store()
        store.redis.zadd(store.key("queue:requests:taken"), {batch.items[0].id: 0})  # its lease runs out
    answer(cluster, "train")
    assert slots(berth) == recorded(cluster, "train") == {"a": 2}
    assert berth.status().counts["bookings_made"] == 1


def test_with_the_watch_delayed_both_conditions_are_stored_and_the_old_events_change_nothing(cluster, berth):
    """kubernetes/autoscaler#9842."""
    cluster.create(node("a", 8))
    berth.start()
    with berth.holding("requests"):
        batch = taken(cluster, berth, 2, request_class=ATOMIC_SCALE_UP)
        with berth.holding("ingest:provisioningrequests"):
            run(berth, provision.attempt, REQUEST_QUEUE, batch)
            assert conditions(cluster, "train") == {"Accepted": "True", "Provisioned": "True"}
            booked = berth.status().counts["bookings_made"], set(berth.snapshot().holds)
    settled(berth)
    assert (berth.status().counts["bookings_made"], set(berth.snapshot().holds)) == booked
    assert slots(berth) == {"a": 2}
