from types import SimpleNamespace

import orjson
from prometheus_client import CollectorRegistry

from berth.kube.messages import Reply
from tests.deploy.test_monitoring import samples
from tests.gangs.objects import gang, gpu_node, member
from tests.gangs.test_placement import aged
from workers.ledger_metrics import LedgerMetrics


def metrics(office):
    registry = CollectorRegistry()
    registry.register(
        LedgerMetrics(SimpleNamespace(store=lambda: office.desk.store, settings=office.settings))
    )
    return samples(registry)


def waiting(office):
    return {
        key[1]: count for key, count in metrics(office).items() if key[0] == "berth_gangs_waiting" and count
    }


def test_waiting_gangs_are_counted_by_cause_until_they_start_or_go(office):
    pods = [
        *gang("few", 3, pods=[0]),
        *aged(60, *gang("large", 3)),
        *gang("huge", 9),
        member("bad", "bad", "x"),
    ]
    office = office(gpu_node("a", 2)).run(*pods)
    assert waiting(office) == {"incomplete": 1, "no_room": 2, "invalid": 1}
    assert 60 <= metrics(office)["berth_gang_oldest_seconds", "no_room"] < 600
    assert metrics(office)["berth_gang_oldest_seconds", "partial"] == 0

    office.run(gpu_node("b", 1)).delete("bad", "few-0")
    assert waiting(office) == {"no_room": 1}
    found = metrics(office)
    assert found["berth_gangs_started_total",] == found["berth_gang_placement_seconds_count",] == 1


def test_a_gang_that_runs_in_part_is_counted_until_its_member_is_replaced(office):
    office = office(gpu_node("a", 2)).run(*gang("g", 2)).delete("g-0").run(member("larger", "g", 2, 2))
    assert waiting(office) == {"partial": 1}
    found = metrics(office.run(gpu_node("b", 2)))
    assert waiting(office) == {}
    assert (found["berth_gangs_started_total",], found["berth_gang_members_replaced_total",]) == (1, 1)


def test_each_failure_to_bind_a_member_is_counted(office, monkeypatch):
    office = office(gpu_node("a", 2))
    send, refusals = office.api.send, [Reply(403, orjson.dumps({"message": "denied"}))] * 2
    monkeypatch.setattr(
        office.api,
        "send",
        lambda call: refusals.pop() if "g-1/binding" in call.path and refusals else send(call),
    )
    assert len(office.run(*gang("g", 2)).run().bound()) == 2
    assert metrics(office)["berth_gang_binding_failures_total",] == 2
