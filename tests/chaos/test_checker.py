"""Each of the checker's findings, on a history written to deserve it, beside one that just does not."""

import json
import zlib
from base64 import b64encode
from collections import Counter

import pytest

from berth_cli.sandbox import objects
from tests.chaos.checker.books import Books, differences, true_books
from tests.chaos.checker.liveness import broken_layout, left_waiting
from tests.chaos.checker.picture import PERMIT, REQUESTED
from tests.chaos.checker.safety import Checker
from tests.chaos.harness import manifests
from tests.devices import objects as devices
from tests.volumes import objects as volumes

HERE, ELSEWHERE, SAME_ZONE = "node-0", "node-1", "node-3"


def pod(sort, name, node=None, cpu="2"):
    """Its history: it is created, and then bound if there is a node."""
    return placed(manifests.PODS[sort](name, cpu), node)


def placed(waiting, node):
    return [waiting, waiting | {"spec": waiting["spec"] | {"nodeName": node}}] if node else [waiting]


def vm(use, permit, requested=None):
    made = objects.vm("vm", use, max_cpu=4)
    for key, cpu in ((PERMIT, permit), (REQUESTED, requested or permit)):
        made["metadata"]["annotations"][key] = json.dumps({"vCPUs": cpu, "mem": "1Gi"})
    return [made]


def request(count, slots=None, arrived=()):
    made = manifests.request("job", "1", count)
    if slots is not None:
        record = {"sets": [{"slots": list(slots.items())}], "arrived": list(arrived)}
        made["status"] = {
            "conditions": [{"type": "Provisioned", "status": "True"}],
            "provisioningClassDetails": {
                "berth/booking": "v1:" + b64encode(zlib.compress(json.dumps(record).encode())).decode()
            },
        }
    return [made]


def claim(name, device):
    return [devices.claim(name) | {"status": {"allocation": devices.allocation(HERE, device)}}]


def disk(claimant=None):
    return [volumes.volume("disk", on=HERE, claimed_by=claimant)]


def judged(history, nodes=(HERE, ELSEWHERE, SAME_ZONE)):
    checker = Checker()
    setting = [*map(manifests.node, nodes), objects.pod_template("cpu-1", 1)]
    for revision, thing in enumerate(setting + history):
        name = thing["metadata"]["name"]
        thing["metadata"]["uid"] = f"uid-{name}"
        checker.see(revision, f"{thing['kind']}/{name}", thing)
    return checker


HALF = pod("plain", "half", HERE)
RUNNER = vm(1, 1) + placed(objects.runner_pod(vm(1, 1)[0]), HERE)
CONSUMER = placed(manifests.consumer(request(2)[0], 0), HERE)
CLAIM = [volumes.claim("a")]


@pytest.mark.parametrize(
    ("start", "right", "wrong", "finding"),
    [
        (HALF, pod("plain", "b", HERE), pod("plain", "b", HERE, "2001m"), "is over: 4.001 of 4 cpu"),
        (pod("card", "a", HERE), pod("card", "b", ELSEWHERE), pod("card", "b", HERE), "is over: 2 of 1"),
        (HALF + RUNNER, vm(1, 2), vm(1, 3), "is over: 5 of 4 cpu"),
        (HALF, request(3, {HERE: 2, ELSEWHERE: 1}), request(3, {HERE: 3}), "is over: 5 of 4 cpu"),
        (HALF + request(2, {HERE: 2}), CONSUMER, pod("plain", "b", HERE, "1"), "is over: 5 of 4 cpu"),
        (pod("port", "a", HERE), pod("port", "b", ELSEWHERE), pod("port", "b", HERE), "shares a port"),
        (
            pod("loner", "a", HERE),
            pod("loner", "b", ELSEWHERE),
            pod("loner", "b", SAME_ZONE),
            "anti-affinity",
        ),
        (CLAIM + disk("a"), disk("a"), disk("b"), "was taken from claim a"),
        (CLAIM + disk("a"), pod("disk", "a", HERE), pod("disk", "a", ELSEWHERE), "has no volume"),
        (claim("a", "gpu-0"), claim("b", "gpu-1"), claim("b", "gpu-0"), "shares a device"),
        (claim("a", "gpu-0"), pod("device", "a", HERE), pod("device", "a", ELSEWHERE), "has no device"),
        (claim("a", "gpu-0") + pod("device", "a", HERE), [], [devices.claim("a")], "lost its device"),
        (vm(2, 3), vm(2, 2), vm(2, 1), "taken back"),
        ([], request(2, {HERE: 2}), request(2, {HERE: 1}), "provisioned with room for 1"),
        (request(2, {HERE: 2}), [], request(2), "no longer provisioned"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_given_twice_is_found_at_the_write_that_does_it(start, right, wrong, finding):
    assert judged(start + right).violations == []
    (violation,) = judged(start + wrong).violations
    assert finding in violation


@pytest.mark.parametrize(
    ("fine", "wrong", "finding"),
    [
        (HALF + pod("plain", "b", cpu="3"), HALF + pod("plain", "b"), "pod b fits"),
        (HALF + request(2, {HERE: 2}) + pod("port", "b"), HALF + pod("port", "b"), "pod b fits"),
        (pod("port", "a", HERE) + pod("port", "b"), HALF + pod("port", "b"), "pod b fits"),
        (disk("a") + pod("disk", "b"), disk() + pod("disk", "b"), "pod b fits"),
        (pod("device", "b"), [devices.resource_slice(HERE, 1), *pod("device", "b")], "pod b fits"),
        (HALF + request(3), HALF + request(2), "lacks 2 slots"),
        (HALF + RUNNER + vm(1, 2, 3), HALF + RUNNER + vm(1, 1, 3), "could grow"),
        (
            request(2, {HERE: 2}) + CONSUMER + request(2, {HERE: 1}, ["job-0"]),
            request(2, {HERE: 2}) + CONSUMER,
            "has not recorded",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_fits_and_still_waits_is_found(fine, wrong, finding):
    assert list(left_waiting(judged(fine, [HERE]).picture())) == []
    (problem,) = left_waiting(judged(wrong, [HERE]).picture())
    assert finding in problem


@pytest.mark.parametrize(
    ("sort", "right", "wrong"), [("spread", ELSEWHERE, SAME_ZONE), ("friend", SAME_ZONE, ELSEWHERE)]
)
def test_a_broken_spread_or_affinity_is_found(sort, right, wrong):
    def findings(node):
        return list(broken_layout(judged(pod(sort, "a", HERE) + pod(sort, "b", node)).picture()))

    assert (len(findings(right)), len(findings(wrong))) == (0, 1)


def test_a_ledger_with_a_lost_hold_a_leaked_one_or_a_wrong_total_is_found():
    truth = true_books(judged(HALF + request(1, {HERE: 1})).picture())
    leaked = Counter({("uid-gone", "binding", HERE, ()): 1})
    assert list(differences(truth, truth, "it")) == []
    for ledger, finding in (
        (Books(Counter(), truth.totals), "the ledger lacks"),
        (Books(truth.holds + leaked, truth.totals), "the ledger has"),
        (Books(truth.holds, {}), f"{HERE} totals"),
    ):
        assert next(differences(ledger, truth, "it")).startswith(finding)


@pytest.mark.parametrize(
    ("priority", "cpu", "is_found"), [(-1, "2", True), (0, "2", False), (-1, "1", False)], ids=str
)
def test_a_pod_that_takes_the_room_that_a_higher_priority_waits_for_is_found(priority, cpu, is_found):
    (refused,) = pod("plain", "urgent")
    refused["status"] = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}
    leaving, taker = pod("plain", "leaving", HERE), pod("plain", "taker", HERE, cpu)
    for each in taker:
        each["spec"]["priority"] = priority
    ended = leaving[-1] | {"status": {"phase": "Succeeded"}}
    found = judged([*HALF, *leaving, refused, ended, *taker], [HERE]).out_of_order
    assert found == (["taker passed over urgent"] if is_found else [])
