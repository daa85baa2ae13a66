from pathlib import Path

import yaml

from berth.model.kinds import POD_TEMPLATES
from berth.model.requests.topology import REQUIRED_ANNOTATION
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, node, pod
from tests.kueue.guide import parameters_of
from tests.requests.helpers import KIND, answer, refused, slots
from tests.requests.kueue import Workload
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
FENCE = {"key": "berth/managed", "effect": "NoSchedule"}


def test_a_workload_waits_is_admitted_into_one_rack_and_runs(cluster, berth):
    cluster.create_all([node(name, 2, labels={"rack": name[0]}) for name in ("a1", "b1")])
    berth.start()
    one_rack = {"annotations": {REQUIRED_ANNOTATION: "rack"}}
    job = Workload(cluster, "job-" + "x" * 245, {"main": (2, 2)}, template=one_rack).reserve_quota()
    assert job.becomes("Pending") == "1 of 2 pods fit; 1 needs room in the same rack"

    cluster.create(node("b2", 2, labels={"rack": "b"}))
    assert "advisory" in job.becomes("Ready")
    assert (job.details["berth/domain.0"], job.details["berth/guarantee"]) == ("b", "advisory")

    job.start(nodeSelector={"rack": job.details["berth/domain.0"]})
    answer(cluster, job.request, "BookingExpired")
    assert sorted(cluster.placements().values()) == ["b1", "b2"]
    assert job.check()[0] == "Ready"


def test_pods_of_a_merged_set_use_the_booking_and_those_of_a_set_left_out_do_not(cluster, berth):
    """kubernetes-sigs/kueue#14408. With no provider, the atomic class is served from free room."""
    cluster.create(node("a", 4, taints=[FENCE]))
    berth.start()
    fenced, sets = {"tolerations": [FENCE]}, {"first": (1, 2), "second": (1, 2)}
    job = Workload(cluster, "job", sets, merge=True, template=fenced, request_class=ATOMIC_SCALE_UP)
    assert "enforced" in job.reserve_quota().becomes("Ready")
    assert job.details["berth/guarantee"] == "enforced"

    cluster.create(pod("launcher", 1, annotations={"kueue.x-k8s.io/workload": "job"}, **fenced))
    cluster.create(pod("other", 2, annotations={"kueue.x-k8s.io/workload": "other"}, **fenced))
    refused(cluster, "launcher")
    refused(cluster, "other")
    job.start(**fenced)
    assert answer(cluster, job.request, "BookingExpired")["reason"] == "CapacityBookingConsumed"
    assert cluster.placements() == {"first-0": "a", "second-0": "a"}


def test_a_deadline_an_expired_booking_and_no_retry_each_cost_an_attempt(cluster, berth):
    """kubernetes-sigs/kueue#3245: the deadline falls within the first minute of backoff."""
    cluster.create(node("a", 1))
    berth.start()
    job = Workload(cluster, "job", {"main": (2, 1)}, ValidUntilSeconds="3").reserve_quota()
    assert job.becomes("Retry").startswith("Retrying after failure: It was not provisioned within 3 seconds")
    assert answer(cluster, job.request, "Failed")["reason"] == "Expired"

    job.spec["parameters"] = {"noRetry": "true"}
    assert job.reserve_quota().becomes("Retry") == "Retrying after failure: 1 of 2 pods fit; 1 needs cpu"
    assert answer(cluster, job.request, "Failed")["reason"] == "CapacityIsNotFound"
    assert not cluster.condition(KIND, job.request, "Provisioned")

    cluster.create(node("b", 1))
    job.spec["parameters"] = {"BookingSeconds": "1"}
    assert (
        job.reserve_quota().becomes("Retry") == "Retrying after booking expired: The booking's time is over"
    )
    eventually(lambda: not slots(berth))
    eventually(lambda: berth.status().queues["requests"].backing_off == 0)

    job.spec["parameters"] = {}
    job.reserve_quota().becomes("Ready")
    assert (job.request, slots(berth)) == ("job-room-4", {"a": 1, "b": 1})


def test_a_request_recreated_under_its_name_starts_afresh(cluster, berth):
    cluster.create(node("a", 2))
    berth.start()
    job = Workload(cluster, "job", {"main": (2, 1)}).reserve_quota()
    answer(cluster, job.request)
    with berth.holding("ingest:provisioningrequests"):
        job.evict()
        job.create_request()

    job.becomes("Ready")
    uid = cluster.get(KIND, job.request)["metadata"]["uid"]
    assert [uid in key for key in berth.snapshot().holds] == [True, True]


def test_the_examples_are_booked_and_run(cluster, berth):
    def manifests(name):
        return {each["kind"]: each for each in yaml.safe_load_all((EXAMPLES / name).read_text())}

    cluster.create_all([node(f"n{index}", 8, "64Gi", resources={"nvidia.com/gpu": 2}) for index in range(3)])
    berth.start()
    for manifest in manifests("requests/request.yaml").values():
        cluster.create(manifest)
    answer(cluster, "train")
    spec = cluster.create(manifests("requests/job.yaml")["Job"])["spec"]
    for index in range(spec["parallelism"]):
        metadata = spec["template"]["metadata"] | {"name": f"train-{index}"}
        cluster.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec["template"]["spec"]}
        )
    assert answer(cluster, "train", "BookingExpired")["reason"] == "CapacityBookingConsumed"

    config = manifests("kueue/setup.yaml")["ProvisioningRequestConfig"]["spec"]
    made = cluster.create(manifests("kueue/job.yaml")["Job"])
    spec, parameters = made["spec"], parameters_of(made)
    template = {key: spec["template"]["spec"][key] for key in ("containers", "tolerations")}
    sets, request_class = {"main": (spec["parallelism"], None)}, config["provisioningClassName"]
    job = Workload(cluster, "job", sets, template=template, request_class=request_class, **parameters)
    job.reserve_quota().becomes("Ready")


def test_a_template_that_names_its_workload_is_no_consumer_of_its_own_slots(cluster, berth):
    """A pod group's templates get the labels of its gated pods, and one of those makes a pod a consumer."""
    cluster.create(node("a", 32))
    berth.start()
    group = Workload(cluster, "mpi", {"workers": (2, 1), "launcher": (1, 31)})
    with berth.holding("requests"):
        group.reserve_quota()
        for own in group.sets:
            labelled = {"template": {"metadata": {"labels": {"kueue.x-k8s.io/pod-group-name": "mpi"}}}}
            cluster.patch("PodTemplate", f"ppt-{group.request}-{own}", labelled)
        eventually(
            lambda: [len(each.labels) for each in berth.snapshot().objects(POD_TEMPLATES).values()] == [2, 2]
        )
    assert group.becomes("Pending").startswith("2 of 3 pods fit")
