import math

import pytest

from berth_cli.sandbox.kubelet import EXIT_CODE, RUN_SECONDS, run_of
from berth_cli.sandbox.objects import job, pod
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("annotations", "command", "owner", "run"),
    [
        ({}, [], "ReplicaSet", (math.inf, 0)),
        ({}, ["python", "train.py"], "Job", (10, 0)),
        ({}, ["sleep", "600"], "Job", (600, 0)),
        ({}, ["/bin/sh", "-c", "sleep 2m\n"], "Other", (120, 0)),
        ({}, ["sleep", "infinity"], "Job", (math.inf, 0)),
        ({}, ["sh", "-c", "while true; do sleep 1; done"], "Other", (math.inf, 0)),
        ({RUN_SECONDS: "0.5", EXIT_CODE: "3"}, ["sleep", "600"], "Job", (0.5, 3)),
        ({EXIT_CODE: "1"}, [], "Other", (10, 1)),
    ],
)
def test_a_pod_says_how_it_ends(annotations, command, owner, run):
    manifest = pod("p", annotations=annotations)
    manifest["spec"]["containers"][0]["command"] = command
    manifest["metadata"]["ownerReferences"] = [{"kind": owner}]
    assert run_of(manifest, job_seconds=10) == run


@pytest.mark.parametrize(("key", "value"), [(RUN_SECONDS, "nan"), (RUN_SECONDS, "-1"), (EXIT_CODE, "256")])
def test_a_wrong_annotation_is_named(key, value):
    with pytest.raises(ValueError, match=f"^{key} must be .* and is '{value}'$"):
        run_of(pod("p", annotations={key: value}), job_seconds=10)


def test_a_pod_with_a_wrong_annotation_starts_once_it_is_mended(cluster, kubelet):
    cluster.create(pod("p", node="a", annotations={RUN_SECONDS: "soon"}, restartPolicy="Never"))
    state = eventually(lambda: cluster.get("Pod", "p")["status"]["containerStatuses"][0]["state"])
    assert "'soon'" in state["waiting"]["message"]
    cluster.patch("Pod", "p", {"metadata": {"annotations": {RUN_SECONDS: "0"}}})
    eventually(lambda: cluster.get("Pod", "p")["status"]["phase"] == "Succeeded")


def test_the_real_job_controller_sees_pods_succeed_fail_restart_and_terminate(cluster, job_controller):
    failing = {RUN_SECONDS: "0", EXIT_CODE: "1"}
    restarting = pod("", node="a", annotations=failing, restartPolicy="OnFailure")
    cluster.create(job("succeeds", pod("", node="a", annotations={RUN_SECONDS: "1"}), 2))
    cluster.create(job("fails", pod("", node="a", annotations=failing), backoffLimit=0))
    cluster.create(job("restarts", restarting, backoffLimit=1))

    eventually(lambda: cluster.condition("Job", "succeeds", "Complete"))
    for name in ("fails", "restarts"):
        assert eventually(lambda name=name: cluster.condition("Job", name, "Failed")["reason"]) == (
            "BackoffLimitExceeded"
        )
    eventually(lambda: not cluster.list("Pod", labelSelector="job-name=restarts"))
