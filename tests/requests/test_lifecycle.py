import pytest

from berth_cli.sandbox.objects import node, pod, pod_template, request
from tests.requests.helpers import KIND, answer, ask, conditions, refused, settled, slots, status
from tests.support.waiting import eventually


def test_a_late_template_is_waited_for_and_a_missing_one_fails_its_requests_after_one_list(cluster, berth):
    cluster.create(node("a"))
    berth.start()
    cluster.create(request("late", {"slow": 1}))
    assert (
        answer(cluster, "late", status="False")["message"] == 'PodTemplate "slow" not found; waiting for it'
    )
    cluster.create(pod_template("slow"))
    answer(cluster, "late")
    cluster.delete(KIND, "late")
    eventually(lambda: not slots(berth))  # or its last event might wake it after the restart

    berth.stop()
    berth.start(template_wait=1)
    with berth.holding("requests"):
        cluster.create_all(request(f"r{index}", {f"gone{index}": 1}) for index in range(20))
        eventually(lambda: berth.status().queues["requests"].active == 20)
        lists = cluster.requests("LIST", "podtemplates")
    for index in range(20):
        assert answer(cluster, f"r{index}", "Failed")["reason"] == "FailedToCreatePods"
    assert cluster.requests("LIST", "podtemplates") - lists == 1


def test_a_template_whose_event_is_only_late_causes_no_refusal(cluster, berth):
    cluster.create(node("a"))
    berth.start(template_wait=0)
    with berth.holding("ingest:podtemplates"):
        ask(cluster, "train", 1)
        eventually(lambda: berth.status().queues["requests"].parked)
        assert conditions(cluster, "train") == {"Accepted": "True"}
    answer(cluster, "train")


def test_bad_requests_fail_at_once_old_ones_are_deleted_and_other_classes_are_left_alone(cluster, berth):
    cluster.create_all([node("a"), pod_template("t")])
    cluster.create(request("theirs", {"t": 1}, request_class="queued-provisioning.gke.io"))
    failed = {"type": "Failed", "status": "True", "reason": "X", "message": ""}
    ended = {"conditions": [failed | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]}
    theirs = cluster.patch_status(KIND, "theirs", ended)
    cluster.create(request("old", {"t": 1}))
    cluster.patch_status(KIND, "old", ended)
    cluster.create(request("huge", {"t": 2**31 - 1}))
    cluster.create(request("garbled", {"t": 1}, parameters={"ValidUntilSeconds": "soon"}))
    berth.start()

    assert answer(cluster, "huge", "Failed")["message"].endswith("one request may have at most 100,000")
    assert "ValidUntilSeconds is 'soon'" in answer(cluster, "garbled", "Failed")["message"]
    eventually(lambda: not cluster.find(KIND, "old"))
    settled(berth)
    assert cluster.get(KIND, "theirs") == theirs
    assert not slots(berth)


def test_an_unprovisioned_request_expires_during_its_backoff(cluster, berth):
    berth.start(request_expiry=2)
    ask(cluster, "train", 1)
    assert answer(cluster, "train", "Failed")["reason"] == "Expired"


@pytest.mark.parametrize("ending", ["failed by hand", "deleted behind a finalizer"])
def test_a_booking_is_freed_when_its_request_is(cluster, berth, ending):
    cluster.create(node("a"))
    berth.start()
    ask(cluster, "train", 2)
    provisioned = answer(cluster, "train")
    if ending == "failed by hand":
        cluster.patch_status(KIND, "train", {"conditions": [provisioned, provisioned | {"type": "Failed"}]})
    else:
        cluster.patch(KIND, "train", {"metadata": {"finalizers": ["example.com/keep"]}})
        cluster.delete(KIND, "train")
    eventually(lambda: not slots(berth))


def test_requests_are_answered_back_to_back_beside_a_pod_that_fits_nowhere(cluster, berth):
    """kubernetes/autoscaler#7679 and #7688; and #6855, in that a node counts only once it is there."""
    cluster.create_all([node("a", 20), pod("hopeless", 99), pod_template("t", 1)])
    berth.start()
    refused(cluster, "hopeless")
    cluster.create_all(request(f"r{index}", {"t": 1}) for index in range(20))
    for index in range(20):
        answer(cluster, f"r{index}")
    assert "backoffs_requests" not in berth.status().counts

    cluster.create(request("next", {"t": 1}))
    answer(cluster, "next", status="False")
    cluster.create(node("b", 1))
    answer(cluster, "next")
    assert status(cluster, "next")["provisioningClassDetails"]["berth/guarantee"] == "advisory"
