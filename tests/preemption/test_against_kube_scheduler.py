"""On full clusters, where most pods must preempt, Berth picks the real kube-scheduler's node and victims.

No two pods start at the same time, so one choice is always best. PREEMPTION_SEEDS=0-19 runs 20 clusters.
"""

import os
from datetime import UTC, datetime
from itertools import count

import yaml

from berth_cli.sandbox.objects import node
from tests.differential.clusters import random_cluster, random_status
from tests.differential.dice import Dice
from tests.differential.pods import NODE_LABELS, random_pod
from tests.differential.test_against_kube_scheduler import address, berth_answer, build
from tests.differential.upstream import upstream

FIRST_SEED, LAST_SEED = map(int, os.environ.get("PREEMPTION_SEEDS", "0-1").split("-"))
NODES = [f"n{index}" for index in range(6)]
PODS_PER_NODE = 4
ASKERS = 40


def test_berth_preempts_as_kube_scheduler_does(cluster, tmp_path):
    answers = []
    for seed in range(FIRST_SEED, LAST_SEED + 1):
        for pod, ours, theirs in compare(cluster, Dice(seed), tmp_path):
            if ours != theirs:
                print(f"seed {seed}\n{ours}\n{theirs}", yaml.safe_dump(pod["spec"]), theirs.log, sep="\n")
            answers.append((ours, theirs))
        cluster.wipe()
    evicted = [len(theirs.victims) for _, theirs in answers if theirs.victims]
    print(f"{len(answers)} pods, {len(evicted)} preemptions, {sum(evicted)} victims")

    assert [pair for pair in answers if pair[0] != pair[1]] == []
    assert len(evicted) > len(answers) / 4
    assert max(evicted) > 1


def compare(cluster, dice, directory):
    """Yields each pod with both answers. Each victim is replaced, so the cluster stays full."""
    nodes = [node(name, 4, "64Gi", labels=dice.labels(NODE_LABELS, 0.95)) for name in NODES]
    world = build(cluster, nodes + [each for each in random_cluster(dice) if each["kind"] != "Node"])
    residents, numbers = {}, count()

    def move_in(node_name):
        number = next(numbers)
        made = sized_pod(dice, f"r{number}", ("low", "low", "middle", "middle", "high"), ("800m", "1"))
        made["spec"] |= {"nodeName": node_name, "volumes": []}
        neighbours = [each for each in residents.values() if each["spec"]["nodeName"] == node_name]
        if any(host_ports(made) & host_ports(each) for each in neighbours):
            del made["spec"]["containers"][0]["ports"]  # no kubelet would admit it
        # None is terminating: upstream takes such a victim off a spread count that never included it.
        started = datetime.fromtimestamp(10**9 + dice.randrange(1000) * 1000 + number, UTC)
        status = random_status(dice, cluster.create(made), started.strftime("%Y-%m-%dT%H:%M:%SZ"))
        name, namespace = address(made)
        residents[name] = cluster.patch_status("Pod", name, status, namespace)
        world.put(residents[name])

    for name in NODES * PODS_PER_NODE:
        move_in(name)
    with upstream(cluster, directory) as judge:
        for index in range(ASKERS):
            pod, theirs = judge.ask(sized_pod(dice, f"p{index}", ("middle", "high", "high"), ("1", "2", "3")))
            yield pod, berth_answer(world, pod, theirs), theirs
            cluster.delete("Pod", *address(pod))
            for name in sorted(theirs.victims):
                cluster.delete("Pod", *address(residents[name]))
                world.remove(residents.pop(name))
                move_in(theirs.node)
            judge.catch_up()


def host_ports(pod):
    return {each["hostPort"] for each in pod["spec"]["containers"][0].get("ports", ())}


def sized_pod(dice, name, ranks, sizes):
    made = random_pod(dice, name, NODES)
    spec = made["spec"]
    spec.pop("resources", None)
    spec |= {
        "priorityClassName": dice.choice(ranks),
        "containers": spec["containers"][:1],
        "initContainers": [],
    }
    spec["containers"][0]["resources"] = {"requests": {"cpu": dice.choice(sizes), "memory": "1Gi"}}
    return made
