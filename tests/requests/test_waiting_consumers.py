"""A consumer waits until its request is provisioned. With no request to wait for, it is an ordinary pod."""

import pytest

from berth.model.kinds import PODS, REQUESTS
from berth_cli.sandbox.objects import node, pod, request
from tests.requests.helpers import ask
from tests.support.waiting import eventually

NAMES = [f"p{index}" for index in range(4)]
PODS_OF_TRAIN = [pod(name, 2, consumes="train") for name in NAMES]


def running(made):
    return sum(bool(made.node_of(name)) for name in NAMES)


@pytest.fixture
def short(office):
    """The request is for four pods, and there is room for two."""
    made = office(node("a", cpu=4))
    made.ask("train", 4, cpu=2)
    return made


def test_no_pod_runs_until_all_have_room(short):
    assert running(short.run(*PODS_OF_TRAIN)) == 0
    assert running(short.run(node("b", cpu=4))) == 4


def test_pods_whose_events_overtake_their_requests_wait_for_it(short):
    for each in PODS_OF_TRAIN:
        short.api.put(each)
    short.deliver(PODS)
    short.schedule()
    assert running(short) == running(short.run()) == 0


def test_a_booking_that_is_not_yet_announced_is_not_used(short):
    short.run(*PODS_OF_TRAIN).api.put(node("b", cpu=4))
    short.api.put(pod("late", 2, consumes="train"))
    short.deliver()
    short.api.faults = ["lost"]
    short.provision()
    short.schedule()
    assert (short.slots().total(), running(short), short.node_of("late")) == (4, 0, None)


def _deleted(made):
    made.api.delete(REQUESTS, "train")


def _failed(made):
    raw = made.api.objects[REQUESTS.name, "train"]
    made.api.put(raw | {"spec": raw["spec"] | {"parameters": {"noRetry": "true"}}})


def _given_away(made):
    raw = made.api.objects[REQUESTS.name, "train"]
    made.api.put(raw | {"spec": raw["spec"] | {"parameters": {"processorInstance": "another"}}})


@pytest.mark.parametrize("change", [_deleted, _failed, _given_away])
def test_waiting_pods_become_ordinary_when_the_request_will_not_be_provisioned(short, change):
    change(short.run(*PODS_OF_TRAIN))
    assert running(short.run()) == 2


def test_the_pods_of_another_controllers_request_need_no_list(office):
    made = office(node("a", cpu=4), request("train", {"any": 4}, request_class="queued.example.com"))
    lists = made.desk.feeds[REQUESTS].lists_begun
    assert running(made.run(*PODS_OF_TRAIN)) == 2
    assert made.desk.feeds[REQUESTS].lists_begun == lists


def test_a_request_may_be_created_just_after_its_pods(office):
    made = office(node("a", cpu=4), request_wait=600)
    assert running(made.run(*PODS_OF_TRAIN)) == 0
    made.ask("train", 4, cpu=2)
    assert running(made.run(node("b", cpu=4))) == 4


def test_a_waiting_pod_says_so_and_one_with_no_request_runs(cluster, berth):
    cluster.create(node("a", cpu=4))
    berth.start()
    ask(cluster, "train", 4, cpu=2)
    cluster.create_all([*PODS_OF_TRAIN, pod("orphan", consumes="no-such-request")])
    said = eventually(lambda: cluster.condition("Pod", "p3", "PodScheduled").get("message"))
    assert said == 'waiting for ProvisioningRequest "train" to be provisioned'
    eventually(lambda: cluster.get("Pod", "orphan")["spec"].get("nodeName"))
    assert not any(cluster.get("Pod", name)["spec"].get("nodeName") for name in NAMES)

    cluster.create(node("b", cpu=8))
    eventually(lambda: all(cluster.get("Pod", name)["spec"].get("nodeName") for name in NAMES))
