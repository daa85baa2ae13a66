from berth.model.hold import nomination_for
from berth.model.pod import Pod
from berth_cli.sandbox.objects import node, pod
from state.nominations import nominate
from state.queue import POD_QUEUE
from tests.support.waiting import eventually


def kept(holder, cpu):
    raw = pod(holder, cpu)
    raw["metadata"]["uid"] = holder
    return nomination_for(holder, Pod.cut(raw), "a")


def test_kept_room_is_given_to_others_once_it_is_dropped_or_expires(cluster, berth):
    cluster.create(node("a", cpu=2))
    store = berth.start().host.store()
    assert nominate(store, [kept("x", 1), kept("y", 1)], 600)
    assert not nominate(store, dropped=["x"], owner="nobody", item=(POD_QUEUE, "x"))
    cluster.create_all([pod("p", 1), pod("q", 1)])
    eventually(lambda: berth.status().queues["pods"].parked == 2)
    assert berth.used("a") == 0

    nominate(store, dropped=["x"])
    eventually(lambda: cluster.node_of("p") or cluster.node_of("q"))
    assert berth.used("a") == 1000
    nominate(store, [kept("y", 1)], 0.05)
    eventually(lambda: cluster.node_of("p") and cluster.node_of("q"))
