"""Each of the checker's findings, on a history written to deserve it, beside one that just does not."""

import json
import zlib
from base64 import b64encode
from collections import Counter

import pytest

from berth_cli.sandbox import objects
from tests.chaos.checker.books import Books, differences, true_books
from tests.chaos.checker.liveness import broken_layout, left_waiting
from tests.chaos.checker.picture import MIGRATION, PERMIT, REQUESTED
from tests.chaos.checker.safety import Checker
from tests.chaos.harness import manifests
from tests.devices import driver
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


def request(count, slots=None, arrived=(), name="job", device=None):
    """With a device it is one that books devices, and has that one unless it is ""."""
    made = manifests.request(name, "cpu-1" if device is None else "gpu", count)
    if slots is not None:
        takes = (
            [{"devices": [["c0", "", "", [["r0", devices.DRIVER, HERE, device, False]]]]}] if device else []
        )
        record = {"sets": [{"slots": [[*each, *takes] for each in slots.items()]}], "arrived": list(arrived)}
        made["status"] = {
            "conditions": [{"type": "Provisioned", "status": "True"}],
            "provisioningClassDetails": {
                "berth/booking": "v1:" + b64encode(zlib.compress(json.dumps(record).encode())).decode()
            },
        }
    return [made]


def consumer(node, host=None):
    return placed(manifests.consumer(request(1)[0], objects.pod("", 1)["spec"], 0, host), node)


def claim(name, device):
    return [manifests.device_claim(name) | {"status": {"allocation": devices.allocation(HERE, device)}}]


def driven(name, *users):
    """A claim to which a driver has given the one device of its node."""
    allocation = {"availableOnNodes": driver.only(SAME_ZONE), "resourceHandles": [{"data": "gpu-0"}]}
    status = {"allocation": allocation, "reservedFor": [{"uid": f"uid-{each}"} for each in users]}
    return [manifests.driven_claim(name) | {"status": status}]


def job(sort, *nodes, size=2):
    """Its history: it is created with a pod for each of these, and then those with a node are bound."""
    made = manifests.job(sort, "job", size, "1")
    pods = [member(sort, number, node, size) for number, node in enumerate(nodes)]
    return [made, *(each[0] for each in pods), *(each[1] for each in pods if len(each) > 1)]


def member(sort, number, node=None, size=2):
    owner = manifests.job(sort, "job", size, "1")
    owner["metadata"]["uid"] = "uid-job"
    return placed(manifests.member(owner, number), node)


def gone(history):
    return [history[-1] | {"gone": True}]


def migration(name, phase="Running"):
    return [
        {"kind": MIGRATION, "metadata": {"name": name}, "spec": {"vmName": "vm"}, "status": {"phase": phase}}
    ]


def lease(epoch):
    return [{"kind": "Lease", "metadata": {"name": "berth-berth", "annotations": {"berth/epoch": epoch}}}]


def order(size, target, state="open", number="1"):
    made = manifests.request("job", "cpu-1", 9)
    stated = {"id": number, "state": state, "groups": [{"size": size, "target": target}]}
    return [made | {"status": {"provisioningClassDetails": {"berth/order": json.dumps(stated)}}}]


def group(size, *orders):
    """The last of the orders is being carried out."""
    made, keys = manifests.node_group(), [f"default/job/uid-job/{number}" for number in orders]
    journal = {"orders": dict.fromkeys(keys), "move": {"order": keys[-1]}} if keys else {}
    made["metadata"]["annotations"]["berth/orders"] = json.dumps(journal)
    return [made | {"data": {"replicas": str(size)}}]


def disk(claimant=None):
    return [volumes.volume("disk", on=HERE, claimed_by=claimant)]


def judged(history, nodes=(HERE, ELSEWHERE, SAME_ZONE)):
    checker = Checker()
    setting = [*map(manifests.node, nodes), objects.pod_template("cpu-1", 1), manifests.priority_class()]
    for revision, thing in enumerate(setting + history):
        name = thing["metadata"]["name"]
        thing["metadata"]["uid"] = f"uid-{name}"
        checker.see(revision, f"{thing['kind']}/{name}", None if "gone" in thing else thing)
    return checker


HALF = pod("plain", "half", HERE)
FULL = pod("plain", "full", HERE, "4")
RUNNER = vm(1, 1) + placed(objects.runner_pod(vm(1, 1)[0]), HERE)
CONSUMER = consumer(HERE)
GPUS = [devices.resource_slice(HERE, 2)]
BOOKABLE = [*GPUS, objects.pod_template("gpu", 1, **devices.from_template("gpu"))]
BOOKED_GPU = request(1, {HERE: 1}, device="gpu-0")
SHARED = [devices.resource_slice(HERE, [devices.shared("gpu-0")]), *claim("share-a", "gpu-0")]
HALVED = [manifests.partitioned(HERE), *claim("a", "half-0")]
# `job` moves its slot to a full node, and `other` makes way.
BOOKED = HALF + request(2, {HERE: 2}, name="other") + request(1, {ELSEWHERE: 1})
MOVED = BOOKED + request(1, {HERE: 1})
MADE_WAY = request(2, {HERE: 1, ELSEWHERE: 1}, name="other")
ORDERED = group(0) + order(0, 2) + group(2, 1)
PARTLY = job("gang", HERE, None)
WANTING = [manifests.device_claim("b"), *pod("device", "b")]
URGENT = pod("urgent", "urgent")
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
        (GPUS + claim("a", "gpu-0"), claim("b", "gpu-1"), claim("b", "gpu-0"), "shares a device"),
        (
            GPUS + claim("a", "gpu-0"),
            pod("device", "a", HERE),
            pod("device", "a", ELSEWHERE),
            "has no device",
        ),
        (GPUS + claim("a", "gpu-0") + pod("device", "a", HERE), [], [devices.claim("a")], "lost its device"),
        (SHARED, claim("share-b", "gpu-0"), claim("whole", "gpu-0"), "overdraws the capacity"),
        (SHARED + claim("share-b", "gpu-0"), [], claim("share-c", "gpu-0"), "overdraws the capacity"),
        (HALVED, claim("b", "half-1"), claim("b", "whole"), "overdraws the counters"),
        (BOOKABLE + BOOKED_GPU, claim("job-0", "gpu-0"), claim("b", "gpu-0"), "shares a device with job"),
        (
            BOOKABLE + claim("a", "gpu-0"),
            request(1, {HERE: 1}, device="gpu-1"),
            BOOKED_GPU,
            "shares a device with a",
        ),
        (BOOKABLE, BOOKED_GPU, request(1, {HERE: 1}, device=""), "lacks a device"),
        (SHARED[:1], claim("costly-share", "gpu-0"), claim("costly-misfit", "gpu-0"), "does not select"),
        (
            [],
            driven("a", "a") + pod("device", "a", SAME_ZONE),
            driven("a", "b") + pod("device", "a", SAME_ZONE),
            "is not reserved for it",
        ),
        (driven("a"), [], driven("b"), "its driver cannot give"),
        ([], job("gang-of-volcano", HERE, None), job("gang-of-volcano", HERE), "only 1 of its gang's 2"),
        ([], consumer(HERE, HERE), consumer(HERE, ELSEWHERE), "against its selector"),
        (BOOKED, request(1, {HERE: 1}), request(1, {HERE: 1}, name="new"), "is over: 5 of 4 cpu"),
        (
            HALF + request(3, {ELSEWHERE: 3}),
            request(3, {HERE: 2, ELSEWHERE: 1}),
            request(3, {HERE: 3}),
            "is over",
        ),
        (MOVED, MADE_WAY + CONSUMER, CONSUMER + MADE_WAY, "is over: 5 of 4 cpu"),
        (
            request(4, {HERE: 4}, name="other") + pod("plain", "a", cpu="1") + request(1, {ELSEWHERE: 1}),
            request(1, {HERE: 1}),
            request(1, {HERE: 1}) + pod("plain", "a", HERE, "1")[1:],
            "is over: 6 of 4 cpu",
        ),
        (
            request(3, {HERE: 3}, name="other") + pod("plain", "early", cpu="1") + request(1, {ELSEWHERE: 1}),
            request(1, {HERE: 1}) + pod("plain", "early", HERE, "1")[1:],
            request(1, {HERE: 1}) + pod("plain", "late", HERE, "1"),
            "is over: 5 of 4 cpu",
        ),
        (
            request(2, {HERE: 2}),
            CONSUMER + request(2, {HERE: 1}, ["job-0"]),
            request(2, {HERE: 1}),
            "room for 1",
        ),
        ([], job("gang", HERE, None), job("gang", HERE), "only 1 of its gang's 2 pods"),
        (
            [],
            job("gang-in-a-zone", HERE, SAME_ZONE),
            job("gang-in-a-zone", HERE, ELSEWHERE),
            "outside its gang's domain",
        ),
        (group(0) + order(0, 2), group(2, 1), group(3, 1), "which no request has ordered"),
        (ORDERED, [], order(2, 4) + group(4, 1), "order twice"),
        (ORDERED + order(2, 4, number="2"), group(4, 2), group(4, 1, 2), "order twice"),
        (migration("a"), migration("a", "Failed") + migration("b"), migration("b"), "that a is moving"),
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
        (WANTING, GPUS + WANTING, "pod b fits"),
        (
            SHARED + WANTING,
            [*SHARED, manifests.device_claim("share"), *pod("share", "share")],
            "pod share fits",
        ),
        ([HALVED[0], *claim("a", "whole"), *WANTING], HALVED + WANTING, "pod b fits"),
        (HALF + job("gang", None, None, None, size=3), HALF + job("gang", None, None), "gang job fits"),
        (job("gang", None), job("gang", None, None), "gang job fits"),
        (FULL + job("gang", None, None), FULL + job("gang-urgent", None, None), "gang job fits"),
        (
            BOOKABLE + claim("a", "gpu-0") + claim("b", "gpu-1") + request(1, device=""),
            BOOKABLE + claim("a", "gpu-0") + request(1, device=""),
            "lacks 1 slots",
        ),
        (WANTING[1:], [manifests.driven_claim("share"), *pod("share", "share")], "pod share fits"),
        (HALF + request(3) + consumer(None), CONSUMER[:1], "pod job-0 fits"),
        (migration("a"), migration("a", "Failed"), "was not deleted"),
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


def test_a_pinned_consumer_that_could_change_places_with_another_bookings_slot_is_found():
    (problem,) = left_waiting(judged(BOOKED + consumer(None, HERE)).picture())
    assert problem == f"pod job-0 fits on {HERE}"


def replaced(sort, *meanwhile):
    """Both pods of a Job ran, and one is replaced by a pod that waits."""
    ran = job(sort, HERE, HERE)
    return [*request(2, {HERE: 2}), *ran, *gone(ran), *meanwhile, *member(sort, 2)]


@pytest.mark.parametrize(
    ("done", "undone", "finding"),
    [
        (MOVED + MADE_WAY, MOVED, "no booking has given up its cpu"),
        (MOVED + MADE_WAY + gone(HALF), MOVED + gone(HALF), "no booking has given up its cpu"),
        (
            lease("1") + MOVED + lease("2") + gone(HALF),
            lease("1") + MOVED + lease("2"),
            "no booking has given up its cpu",
        ),
        (job("gang", HERE, HERE), PARTLY, "partly bound: 1 of 2"),
        (job("gang", None, None), PARTLY + URGENT, "partly bound: 1 of 2"),
        (PARTLY + gone([manifests.node(ELSEWHERE)]), PARTLY, "partly bound: 1 of 2"),
        (replaced("gang", *URGENT), replaced("gang"), "partly bound: 1 of 2"),
        (replaced("booked", *URGENT), replaced("booked", *HALF), "has not got the room"),
        (ORDERED + order(0, 2, "delivered") + group(2), ORDERED + group(2), "is not closed"),
        (ORDERED + gone(order(0, 2)) + group(0), ORDERED + gone(order(0, 2)), "still has"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_left_half_done_is_found(done, undone, finding):
    assert judged(done).unfinished() == []
    (problem,) = judged(undone).unfinished()
    assert finding in problem


def marked(number, status="True", grace=None):
    """A bound member of a gang has a preemptor's mark. With `grace` it is deleted too."""
    bound = member("gang", number, HERE)[-1]
    bound["spec"]["terminationGracePeriodSeconds"] = 30
    if grace:
        bound["metadata"] |= {"deletionTimestamp": "now", "deletionGracePeriodSeconds": grace}
    return [bound | {"status": {"conditions": [{"type": "DisruptionTarget", "status": status}]}}]


WHOLE = job("gang", HERE, HERE)
EVICTED = marked(0) + marked(0, grace=30)
PREEMPTED_HISTORIES = {
    "the other is not marked": (WHOLE + URGENT + EVICTED, True),
    "the other is only marked": (WHOLE + URGENT + marked(1) + EVICTED, True),
    "both go": (WHOLE + URGENT + marked(1) + EVICTED + marked(1, grace=30), False),
    "the other's deletion is refused": (WHOLE + URGENT + marked(1) + EVICTED + marked(1, "False"), False),
    "its user deletes the marked one": (WHOLE + URGENT + marked(0) + marked(0, grace=20), False),
    "the preemptor came before it was whole": (URGENT + WHOLE + EVICTED, False),
    "and has gone since": (URGENT + WHOLE + gone(URGENT) + EVICTED, True),
    "it is whole again": (WHOLE + URGENT + EVICTED + gone(EVICTED) + member("gang", 2, HERE), False),
}


@pytest.mark.parametrize(("history", "is_found"), PREEMPTED_HISTORIES.values(), ids=PREEMPTED_HISTORIES)
def test_a_gang_that_is_preempted_in_part_is_found(history, is_found):
    assert judged(history).unfinished() == ["gang job is preempted in part: 1 left"] * is_found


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
