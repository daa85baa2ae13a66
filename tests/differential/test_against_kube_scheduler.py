"""Berth and the real kube-scheduler give the same answers for random pods on random clusters.

DIFFERENTIAL_SEEDS=0-79 runs 80 clusters, which is 10,000 pods.
"""

import os
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import yaml

from berth.model.kinds import KINDS
from berth.model.pod import Pod
from berth.placement.peers.spreading import hard_constraints
from berth.placement.storage.claims import claims_of
from berth.settings import Settings
from tests.differential.clusters import random_cluster, random_status
from tests.differential.dice import Dice
from tests.differential.pods import random_pod
from tests.differential.upstream import Answer, runnable, upstream
from tests.support.world import World

PODS_PER_CLUSTER = 125
FIRST_SEED, LAST_SEED = map(int, os.environ.get("DIFFERENTIAL_SEEDS", "0-5").split("-"))
EVERY_FILTER = (
    "were unschedulable",
    "had untolerated taint(s)",
    "didn't match Pod's node affinity/selector",
    "didn't satisfy plugin(s) [NodeAffinity]",
    "didn't have free ports",
    "Insufficient cpu",
    "Too many pods",
    "had no available disk",
    "ReadWriteOncePod access mode already in-use",
    "exceed max volume count",
    "didn't match PersistentVolume's node affinity",
    "didn't find available persistent volumes to bind",
    "did not have enough free storage",
    "had no available volume zone",
    "topology spread constraints,",
    "topology spread constraints (missing required label)",
    "didn't match pod affinity rules",
    "didn't match pod anti-affinity rules",
    "didn't satisfy existing pods anti-affinity rules",
)


def test_berth_answers_as_kube_scheduler_does(cluster, tmp_path):
    outcomes, messages, mismatches, excused = Counter(), [], [], 0
    for seed in range(FIRST_SEED, LAST_SEED + 1):
        for _, pod, ours, theirs in compare(cluster, Dice(seed), tmp_path):
            outcomes["fit" if theirs.fits else "preempt" if theirs.victims else "are refused"] += 1
            messages.append(theirs.message)
            excused += ours is None
            if ours not in (theirs, None):
                mismatches.append(f"seed {seed}, {address(pod)[0]}:\nBerth: {ours}\nkube-scheduler: {theirs}")
                print(mismatches[-1], yaml.safe_dump(pod), theirs.log, sep="\n")
        cluster.wipe()
    print(
        f"{outcomes.total()} pods, {len(mismatches)} mismatches, {excused} known differences", dict(outcomes)
    )

    assert not mismatches, "\n".join(mismatches)
    assert [reason for reason in EVERY_FILTER if not any(reason in each for each in messages)] == []
    assert len(outcomes) == 3


def test_berth_answers_as_kube_scheduler_does_under_the_same_profiles(cluster, tmp_path):
    config = runnable(Path(__file__).with_name("profiles.yaml"), tmp_path)
    names = [*Settings(scheduler_config=config).scheduler_config.profiles]
    told_apart, messages, mismatches = Counter(), [], []
    for seed in range(FIRST_SEED, FIRST_SEED + (LAST_SEED - FIRST_SEED) * 2 // 3 + 1):
        for world, pod, ours, theirs in compare(cluster, Dice(seed), tmp_path, config):
            own = pod["spec"]["schedulerName"]
            messages.append(theirs.message)
            if ours not in (theirs, None):
                mismatches.append(
                    f"seed {seed}, {own}, {address(pod)[0]}:\nBerth: {ours}\nupstream: {theirs}"
                )
                print(mismatches[-1], yaml.safe_dump(pod), theirs.log, sep="\n")
            for other in {*names, "berth"} - {own} if theirs.scores else ():
                wrong = berth_answer(world, pod | {"spec": pod["spec"] | {"schedulerName": other}}, theirs)
                told_apart[own, other] += wrong.scores.keys() == theirs.scores.keys() and wrong != theirs
        cluster.wipe()
    print(f"{len(messages)} pods, {len(mismatches)} mismatches. Told apart by score:", dict(told_apart))

    assert not mismatches, "\n".join(mismatches)
    assert any("scheduler-enforced node affinity" in each for each in messages)
    # Under any other profile, the default included, the same nodes would have got other scores.
    assert len(told_apart) == len(names) ** 2
    assert min(told_apart.values()) >= 3


def compare(cluster, dice, directory, config=None):
    """Yields each pod with both answers. The cluster fills up and churns as kube-scheduler decides."""
    world = build(cluster, random_cluster(dice), scheduler_config=config)
    node_names = sorted(world.snapshot.nodes.row_of)
    placed = {}
    with upstream(cluster, directory, config=config) as judge:
        for index in range(PODS_PER_CLUSTER):
            pod = random_pod(dice, f"p{index}", node_names)
            if config:
                pod["spec"]["schedulerName"] = dice.choice([*world.settings.scheduler_config.profiles])
            pod, theirs = judge.ask(pod)
            ours = berth_answer(world, pod, theirs)
            yield world, pod, None if ours != theirs and shares_a_capacity(world, pod) else ours, theirs

            if theirs.fits and theirs.node and dice.chance(0.7):
                placed[f"p{index}"] = settle(cluster, dice, pod, index)
                world.put(placed[f"p{index}"])
            else:
                cluster.delete("Pod", *address(pod))
            leaving = set(theirs.victims)
            if placed and dice.chance(len(placed) / len(node_names) / 12):
                leaving.add(dice.choice(sorted(placed)))
            for name in leaving:
                cluster.delete("Pod", *address(placed[name]))
                world.remove(placed.pop(name))
            if theirs.node or leaving:
                judge.catch_up()


def berth_answer(world, pod, theirs):
    """Berth's answer, with their node in the place of its own if the two tie. None for a known difference."""
    scores = world.scores(pod)
    if not scores:
        [(message, node, victims)] = world.preempt(pod)
        ours = Answer(False, node, message=message, victims=victims)
        if ours != theirs and is_miscounted(world, pod) and theirs.message.startswith(world.message(pod)):
            return None
        return ours
    node = world.choice(pod)
    if "resources" in pod["spec"]:  # kube-scheduler 1.34 scores such a pod as if the field were not there
        scores = {name: theirs.scores.get(name, 0) for name in scores}
    if not theirs.node or scores.get(theirs.node, -1) >= scores[node]:
        node = theirs.node
    # A score that is the same for all nodes is one that Berth leaves out.
    offset = theirs.scores.get(min(scores), 0) - scores[min(scores)]
    return Answer(True, node, {name: score + offset for name, score in scores.items() if len(scores) > 1})


def shares_a_capacity(world, pod):
    """Whether several new volumes would come from one storage capacity: see `test_known_differences`."""
    claims = claims_of(world.snapshot, Pod.cut(pod).shape)
    return sum(each.storage_class == "tracked" and not each.volume for each in claims) > 1


def is_miscounted(world, pod):
    """Whether a possible victim is a terminating peer in a spread: see `test_known_differences`."""
    shape = Pod.cut(pod).shape
    return any(
        hold.pod.terminating
        and hold.pod.shape.priority < shape.priority
        and each.peers.matches(hold.pod.shape, {})
        for each in hard_constraints(shape)
        for hold in world.snapshot.holds.values()
    )


def build(cluster, manifests, **settings):
    """Creates the objects, and gives Berth what the API server has stored."""
    for manifest in manifests:
        cluster.create(manifest)
        if "status" in manifest and manifest["kind"] != "Node":
            cluster.patch_status(manifest["kind"], manifest["metadata"]["name"], manifest["status"])
    world = World(**settings)
    for kind in KINDS.values():
        api_version, name = kind.resource[:2]
        if name == "Namespace" or any(each["kind"] == name for each in manifests):
            world.put(*(each | {"apiVersion": api_version, "kind": name} for each in cluster.list(name)))
    return world


def settle(cluster, dice, pod, index):
    """Plays the kubelet. Start times differ, because they break ties between victims."""
    name, namespace = address(pod)
    started = datetime.fromtimestamp(10**9 + dice.randrange(1000) * PODS_PER_CLUSTER + index, UTC)
    status = random_status(dice, pod, started.strftime("%Y-%m-%dT%H:%M:%SZ"))
    running = cluster.patch_status("Pod", name, status, namespace)
    if not dice.chance(0.1):
        return running
    cluster.delete("Pod", name, namespace, grace=600)
    return cluster.get("Pod", name, namespace)


def address(pod):
    return pod["metadata"]["name"], pod["metadata"]["namespace"]
