"""Rules that are not sums hold while several workers decide at once."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from berth_cli.sandbox.objects import HOST, node, pod
from state import ledger
from tasks.runtime import Runtimes
from tests.support.constraints import avoiding, listening, near, skew, spread, term
from tests.support.waiting import eventually

NODES = 60
ZONE_OF = {f"n{index}": "east" if index < 40 else "west" if index < 55 else "north" for index in range(NODES)}
RIVAL_PODS_A_SECOND = 100
WEB = {"labels": {"app": "web"}}
ON_A = {"nodeSelector": {HOST: "a"}}
CLASHES = {
    "a port": (listening(80), listening(80)),
    "anti-affinity, decided first": (avoiding(term("web")), WEB),
    "anti-affinity, decided second": (WEB, avoiding(term("web"))),
    "spread": (WEB | spread(skew("web", nodeAffinityPolicy="Ignore")), WEB),
    "the first of a group": (WEB | near(term("web")), WEB | {"nodeSelector": {HOST: "b"}}),
}


def start(cluster, replicas):
    cluster.create_all(node(name, 64, pods=1000, zone=zone) for name, zone in ZONE_OF.items())
    for replica in [replicas.start(workers=2, batch_size=16, sweep_interval=0) for _ in range(2)]:
        replica.wait_ready()


def member(app, index, **options):
    # A label of its own, as in a StatefulSet, so that no two pods are decided as one group.
    return pod(f"{app}-{index}", labels={"app": app, "index": str(index)}, **options)


def decided(cluster, app):
    """The nodes of the bound pods, and how many are refused."""
    pods = cluster.list("Pod", labelSelector=f"app={app}")
    bound = [each["spec"]["nodeName"] for each in pods if "nodeName" in each["spec"]]
    return bound, sum(bool(each["status"].get("conditions")) for each in pods) - len(bound)


def settled(cluster, app, *, bound, refused=0):
    def counts():
        nodes, waiting = decided(cluster, app)
        assert len(nodes) >= bound
        assert len(nodes) + waiting == bound + refused
        return nodes

    return eventually(counts)


@pytest.mark.parametrize(("slow", "quick"), CLASHES.values(), ids=CLASHES)
def test_a_choice_is_made_again_if_another_worker_commits_first(cluster, berth, monkeypatch, slow, quick):
    cluster.create_all([node("a", zone="east"), node("b", zone="west")])
    berth.start(workers=1, batch_size=1)
    commit = ledger.commit

    def overtaken(*arguments):
        monkeypatch.undo()
        cluster.create(pod("quick", **ON_A | quick))
        with closing(Runtimes(berth.settings, lambda bell: None)) as rival:
            eventually(lambda: berth.answer("pods", rival) and cluster.node_of("quick"))
        return commit(*arguments)

    with berth.holding("pods"):
        cluster.create(pod("slow", **ON_A | slow))
        eventually(lambda: berth.status().queues["pods"].active)
        monkeypatch.setattr(ledger, "commit", overtaken)
        berth.answer("pods")

    assert eventually(lambda: cluster.condition("Pod", "slow", "PodScheduled"))["status"] == "False"
    assert list(cluster.placements()) == ["quick"]


def test_no_rule_is_broken_in_a_race(cluster, replicas):
    rules = {"loner": avoiding(term("loner")), "listener": listening(80), "even": spread(skew("even"))}
    pods = [member(app, index, **rule) for index in range(90) for app, rule in rules.items()]
    for index in range(30):  # the pod that is avoided has no rule of its own
        pods.insert(index * 9, member("wary", index, **avoiding(term("plain"))))
        pods.insert(index * 9, member("plain", index))
    cluster.create_all(pods)

    start(cluster, replicas)  # with a backlog, all four workers begin at once

    for app in ("loner", "listener"):
        assert sorted(settled(cluster, app, bound=NODES, refused=30)) == sorted(ZONE_OF)
    zones = Counter(map(ZONE_OF.get, settled(cluster, "even", bound=90)))
    assert zones == {"east": 30, "west": 30, "north": 30}
    assert not set(settled(cluster, "wary", bound=30)) & set(settled(cluster, "plain", bound=30))


def test_spread_pods_are_placed_while_another_scheduler_binds_a_hundred_pods_a_second(cluster, replicas):
    start(cluster, replicas)
    stopping = threading.Event()

    def rival(lane, lanes=4):
        began, made = time.monotonic(), 0
        while not stopping.wait(began + made * lanes / RIVAL_PODS_A_SECOND - time.monotonic()):
            on = f"n{(made * lanes + lane) % NODES}"
            cluster.create(member("rival", f"{lane}-{made}", cpu=None, node=on, scheduler="another"))
            made += 1

    with ThreadPoolExecutor(4) as threads:
        rivals = [threads.submit(rival, lane) for lane in range(4)]
        try:
            eventually(lambda: len(decided(cluster, "rival")[0]) >= RIVAL_PODS_A_SECOND)
            cluster.create_all(member("even", index, **spread(skew("even"))) for index in range(150))
            nodes = settled(cluster, "even", bound=150)
        finally:
            stopping.set()
    for each in rivals:
        each.result()

    assert Counter(map(ZONE_OF.get, nodes)) == {"east": 50, "west": 50, "north": 50}
