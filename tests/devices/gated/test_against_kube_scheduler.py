"""Berth and the real kube-scheduler find the same nodes for random claims on random slices.

Clusters with an odd seed use the newer features, and kube-scheduler has their gates on. On the others it
runs without them, since with them 1.34.3 panics on some of those claims.
DEVICE_SEEDS=0-39 runs 40 clusters, which is 1,000 pods.
"""

import os
from collections import Counter

import yaml

from tests.devices.chance import NAMESPACE, newer_cluster, newer_user, random_cluster, random_user
from tests.devices.objects import GATES
from tests.differential.dice import Dice
from tests.differential.upstream import upstream
from tests.support.world import World

PODS_PER_CLUSTER = 25
FIRST_SEED, LAST_SEED = map(int, os.environ.get("DEVICE_SEEDS", "0-5").split("-"))
EXTENDED = "extendedResourceClaimStatus"
MAY_ALLOCATE = {"apiGroups": ["resource.k8s.io"], "resources": ["*"], "verbs": ["*"]}


def test_berth_gives_the_verdicts_that_kube_scheduler_does(cluster, tmp_path):
    outcomes, mismatches = Counter(), []
    for seed in range(FIRST_SEED, LAST_SEED + 1):
        case = (newer_case if seed % 2 else plain_case)(Dice(seed))
        for name, ours, theirs in compare(cluster, *case, tmp_path):
            outcomes[
                "fit" if isinstance(theirs, set) else "fail" if theirs == "error" else "are refused"
            ] += 1
            if ours != theirs:
                mismatches.append(f"seed {seed}, {name}:\nBerth: {ours}\nkube-scheduler: {theirs}")
        cluster.wipe()
    print(f"{outcomes.total()} pods, {len(mismatches)} mismatches: {dict(outcomes)}")

    assert not mismatches, "\n".join(mismatches)
    assert len(outcomes) == 3


def plain_case(dice):
    """The objects, the pods that ask, and kube-scheduler's flags."""
    manifests, complete = random_cluster(dice)
    users, earlier = [], []
    for index in range(PODS_PER_CLUSTER):
        # While a pool is incomplete, upstream refuses `All` everywhere and Berth only on that pool's nodes.
        fails = dice.chance(0.05)
        pod, claims = random_user(dice, f"p{index}", earlier, may_ask_for_all=complete, fails=fails)
        manifests += claims
        if not fails:  # behind another claim, which of two true reasons is given depends on the search
            earlier.append(claims[0]["metadata"]["name"])
        users.append(pod)
    return manifests, users, []


def newer_case(dice):
    manifests = newer_cluster(dice)
    users, claims = zip(*(newer_user(dice, f"p{index}") for index in range(PODS_PER_CLUSTER)), strict=True)
    return manifests + [each for own in claims for each in own], users, [GATES]


def compare(cluster, manifests, users, flags, directory):
    """Yields each pod's name and both verdicts: the nodes that would do, the message, or "error"."""
    world = World(*map(cluster.create, manifests))
    with upstream(cluster, directory, [MAY_ALLOCATE], flags=flags) as judge:
        for manifest in users:
            manifest["spec"]["schedulerName"] = "default-scheduler"
            pod, answer = judge.ask(manifest)
            name = pod["metadata"]["name"]
            ours = set(world.scores(pod)) or world.preempt(pod)[0][0]
            theirs = (set(answer.scores) or {answer.node}) if answer.fits else answer.message
            ours = "error" if "a CEL selector" in ours else ours
            theirs = "error" if "CEL" in theirs else theirs
            if "resourceClaims" not in pod["spec"] and not answer.fits:
                theirs = theirs.replace("still not schedulable", "no new claims to deallocate")
            pod = cluster.get("Pod", name, NAMESPACE)
            references = [*pod["spec"].get("resourceClaims", ()), pod["status"].get(EXTENDED)]
            names = [each["resourceClaimName"] for each in references if each]
            claims = [cluster.get("ResourceClaim", each, NAMESPACE) for each in names]
            if ours != theirs:
                print(name, answer.message, yaml.safe_dump([each["spec"] for each in claims]), sep="\n")
            yield name, ours, theirs

            world.put(*claims)
            if answer.fits:
                world.put(pod)
            else:
                cluster.delete("Pod", name, NAMESPACE)
