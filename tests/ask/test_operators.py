"""The kinds that `berth plan` reads beside Deployments and Jobs, and those that it cannot read."""

import pytest
import yaml

from berth_cli.sandbox.objects import job, node, pod, pod_template, request
from tests.ask.objects import deployment, workload
from tests.gangs.objects import COSCHEDULING, GPU, RACK, REQUIRED, VOLCANO, gang, gpu_node, gpu_pod, pod_group
from tests.support.processes import ROOT

RACKS = [gpu_node(f"n{n}", 4, rack="xy"[n // 2]) for n in range(4)]
"""16 GPUs, 8 to a rack."""
TRAINER = "trainer.kubeflow.org/v1alpha1"


def template(gpus=1, **options):
    return pod_template("t", resources={GPU: gpus} if gpus else {}, **options)["template"]


def custom(version, kind, name="it", metadata=None, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, "spec": spec}


def replicated(name, replicas, parallelism, pods, **metadata):
    spec = {"parallelism": parallelism, "template": pods}
    return {"name": name, "replicas": replicas, "template": {"metadata": metadata, "spec": spec}}


def job_set(*jobs, **metadata):
    return custom("jobset.x-k8s.io/v1alpha2", "JobSet", metadata=metadata, replicatedJobs=list(jobs))


def lws(replicas, size, worker, metadata=None, **group):
    group = {"size": size, "workerTemplate": worker, **group}
    version = "leaderworkerset.x-k8s.io/v1"
    return custom(
        version, "LeaderWorkerSet", metadata=metadata, replicas=replicas, leaderWorkerTemplate=group
    )


def pytorch(workers, **spec):
    roles = {"Master": {"template": template(4)}, "Worker": {"replicas": workers, "template": template(4)}}
    return custom("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=roles, **spec)


def runtime(policy, *jobs, **spec):
    spec |= {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(jobs)}}}
    return custom(TRAINER, "ClusterTrainingRuntime", "torch", **spec)


def trainer(name, is_first=True):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"} if is_first else {}
    return replicated(name, 1, 1, {"spec": {"containers": [{"name": "node"}]}}, labels=labels)


def train_job(nodes=None, **spec):
    sizes = {"numNodes": nodes, "resourcesPerNode": {"limits": {GPU: 4}}}
    return custom(TRAINER, "TrainJob", runtimeRef={"name": "torch"}, trainer=sizes, **spec)


def ray(**group):
    workers = [{"groupName": "gpus", "template": template(4), **group}]
    return {"headGroupSpec": {"template": template(0)}, "workerGroupSpecs": workers}


def sized(count, size, gpus=1, name="j", annotations=None):
    return job(
        name, gpu_pod("p", gpus, annotations={"berth/gang-size": str(size), **(annotations or {})}), count
    )


TORCH = runtime({"numNodes": 2, "torch": {}}, trainer("node"))
IN_X = {"spec": {"template": {"spec": {"nodeSelector": {RACK: "x"}, "containers": [{"name": "node"}]}}}}
PATCH = {
    "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [{"name": "node", "template": IN_X}]}}}
}
TO_NODE = {"targetJobs": [{"name": "node"}]}
ROLES = {"Launcher": {"template": template(0)}, "Worker": {"replicas": 5, "template": template(4)}}
IN_G = {"scheduling.x-k8s.io/pod-group": "g"}
SHARED = {"berth/gang": "both"}

# The manifests; their pods, those that get room, and the nodes to add.
CASES = {
    "ReplicationController": (
        [custom("v1", "ReplicationController", replicas=500, template=template(4))],
        500,
        4,
        496,
    ),
    "LeaderWorkerSet": ([lws(2, 4, template(4)), deployment("web", 1)], 9, 5, 4),
    "LeaderWorkerSet with a leader": ([lws(2, 3, template(4), leaderTemplate=template(0))], 6, 6, 0),
    "LeaderWorkerSet, a rack each": (
        [lws(3, 2, template(1), {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": RACK}})],
        6,
        4,
        0,
    ),
    "JobSet": ([job_set(replicated("a", 3, 2, template(2)), replicated("b", 1, 3, template(2)))], 9, 8, 1),
    "JobSet, a gang each": (
        [job_set(replicated("a", 3, 3, template(2, annotations={"berth/gang-size": "3"})))],
        9,
        6,
        1,
    ),
    "JobSet, a rack each": (
        [
            job_set(
                replicated("a", 3, 2, template()),
                annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK},
            )
        ],
        6,
        4,
        0,
    ),
    "PyTorchJob": ([pytorch(4)], 5, 4, 1),
    "PyTorchJob with a minimum": ([pytorch(4, runPolicy={"schedulingPolicy": {"minAvailable": 5}})], 5, 0, 1),
    "MPIJob": ([custom("kubeflow.org/v2beta1", "MPIJob", mpiReplicaSpecs=ROLES)], 6, 5, 1),
    "MPIJob of the training operator": (
        [custom("kubeflow.org/v1", "MPIJob", mpiReplicaSpecs=ROLES)],
        6,
        5,
        1,
    ),
    "TrainJob": ([TORCH, train_job(5)], 5, 4, 1),
    "TrainJob of its runtime's size": ([TORCH, train_job()], 2, 2, 0),
    "TrainJob with a patch": ([TORCH, train_job(3, runtimePatches=[PATCH])], 3, 2, 1),
    "TrainJob with a podTemplateOverride": (
        [TORCH, train_job(3, podTemplateOverrides=[TO_NODE | IN_X["spec"]["template"]])],
        3,
        2,
        1,
    ),
    "TrainJob with a podSpecOverride": (
        [TORCH, train_job(3, podSpecOverrides=[TO_NODE | IN_X["spec"]["template"]["spec"]])],
        3,
        2,
        1,
    ),
    "TrainJob that is a gang": (
        [runtime({"torch": {}}, trainer("node"), podGroupPolicy={"coscheduling": {}}), train_job(5)],
        5,
        0,
        1,
    ),
    "TrainJob whose launcher is a node": (
        [
            runtime({"mpi": {"runLauncherAsNode": True}}, trainer("launcher"), trainer("node", False)),
            train_job(5),
        ],
        5,
        4,
        1,
    ),
    "RayCluster": (
        [custom("ray.io/v1", "RayCluster", **ray(replicas=9, maxReplicas=3, numOfHosts=2))],
        7,
        5,
        2,
    ),
    "RayCluster that is a gang": (
        [
            custom(
                "ray.io/v1",
                "RayCluster",
                "r",
                {"labels": {"ray.io/gang-scheduling-enabled": "true"}},
                **ray(replicas=5),
            )
        ],
        6,
        0,
        1,
    ),
    "RayJob": ([custom("ray.io/v1", "RayJob", rayClusterSpec=ray(minReplicas=5))], 7, 6, 1),
    "RayJob on another's cluster": ([custom("ray.io/v1", "RayJob", clusterSelector={"a": "b"})], 1, 1, 0),
    "a workload with no pods, beside one that is short": (
        [
            custom("ray.io/v1", "RayJob", clusterSelector={"a": "b"}, submissionMode="HTTPMode"),
            sized(5, 3, 4),
        ],
        5,
        4,
        1,
    ),
    "a gang is all or nothing": ([sized(5, 5, 4)], 5, 0, 1),
    "members above the minimum": ([sized(5, 3, 4)], 5, 4, 1),
    "two gangs that would deadlock": ([sized(3, 3, 4, "a"), sized(3, 3, 4, "b")], 6, 3, 2),
    "a gang of two Jobs": ([sized(3, 5, 4, "a", SHARED), sized(2, 5, 4, "b", SHARED)], 5, 0, 1),
    "a gang of bare pods": (gang("g", 4, 4), 4, 4, 0),
    "a gang that is never complete": ([sized(2, 3)], 2, 0, 0),
    "a gang in one rack": ([sized(3, 3, 4, annotations=REQUIRED)], 3, 0, 1),
    "no gang, so any rack": ([job("j", gpu_pod("p", 4, annotations=REQUIRED), 3)], 3, 3, 0),
    "PodGroup": ([pod_group(COSCHEDULING, "g", 5), job("j", gpu_pod("p", 4, labels=IN_G), 5)], 5, 0, 1),
    "Volcano's PodGroup": (
        [
            pod_group(VOLCANO, "g", 5),
            job("j", gpu_pod("p", 4, annotations={"scheduling.k8s.io/group-name": "g"}), 5),
        ],
        5,
        0,
        1,
    ),
    "a PodGroup that is not seen": ([job("j", gpu_pod("p", 4, labels=IN_G), 5)], 5, 4, 1),
    **{
        f"a request of {asked} and {come} consumers": (
            [
                pod_template("t", resources={GPU: 4}),
                request("r", {"t": asked}),
                job("j", gpu_pod("p", 4, consumes="r"), come),
            ],
            *expected,
        )
        for asked, come, *expected in ((4, 4, 4, 4, 0), (6, 6, 6, 0, 2), (3, 5, 5, 4, 1), (6, 2, 6, 0, 2))
    },
}


@pytest.mark.parametrize("case", CASES)
def test_it_counts_each_kinds_pods_as_they_would_be_placed(plan, case):
    manifests, pods, fitting, missing = CASES[case]
    answer = plan(RACKS, manifests, "-o", "json")
    assert answer.code == (fitting < pods), answer.err
    data = answer.data
    added = sum(each["count"] for each in data["missingNodes"])
    assert (data["pods"], data["fitting"], added, data["fits"]) == (pods, fitting, missing, fitting == pods)
    assert data["unplaceable"] == (0 if missing else pods - fitting)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        (
            "a gang is all or nothing",
            'gang "j": 4 of 5 fit; 1 needs nvidia.com/gpu. It takes room for all or for none.',
        ),
        ("a gang that is never complete", 'gang "j": 2 of 3 pods exist'),
        ("MPIJob", "mpijob/it in default: worker: 4 of 5 pods fit; 1 needs nvidia.com/gpu."),
        ("a request of 6 and 6 consumers", "job/j in default: it waits for request r."),
        (
            "no gang, so any rack",
            f"Job j is no gang and consumes no request, so Berth will not keep it in one {RACK}",
        ),
        (
            "a PodGroup that is not seen",
            'note: PodGroup "g" was not seen, so its pods are planned one by one',
        ),
    ],
)
def test_it_says_why(plan, case, said):
    answer = plan(RACKS, CASES[case][0])
    assert said in answer.out + answer.err


MISTAKES = {
    "a missing runtime": (
        [train_job(1)],
        'ClusterTrainingRuntime "torch" is in neither the files nor the cluster',
    ),
    "a misspelt count": (
        [custom("ray.io/v1", "RayCluster", **ray(replica=3))],
        'workerGroupSpecs[0].replica: unknown field; did you mean "replicas"?',
    ),
    "a misspelt minimum": (
        [custom(VOLCANO, "PodGroup", minMembers=3), pod("p")],
        'did you mean "minMember"?',
    ),
    "a misplaced count": (
        [custom(TRAINER, "TrainJob", runtimeRef={"name": "torch"}, numNodes=9), TORCH],
        "spec.numNodes: unknown field here; it may belong under trainer",
    ),
    "a count as text": ([pytorch("4")], 'Worker.replicas: expected a whole number, and found "4"'),
    "too many": ([lws(1000, 1000, template())], "999,000 pods are past the limit of 100,000"),
    "no template": (
        [custom("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs={"Worker": {}})],
        "template is missing",
    ),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_in_an_operators_object_is_named(plan, case):
    manifests, said = MISTAKES[case]
    answer = plan(RACKS, manifests)
    assert (answer.code, answer.out) == (2, "")
    assert said in answer.err


def test_gpus_under_the_pods_own_resources_are_a_mistake(plan, tmp_path):
    manifest = pod("p")
    manifest["spec"]["resources"] = {"limits": {"cpu": "1"}}
    assert plan([node("a")], [manifest]).code == 0
    manifest["spec"]["resources"]["limits"][GPU] = 8
    answer = plan([node("a")], [manifest])
    line = (tmp_path / "work.yaml").read_text().splitlines().index(f"      {GPU}: 8") + 1
    assert answer.code == 2
    assert (
        f"work.yaml:{line}: Pod p: spec.resources.limits.{GPU}: a pod's own resources take only" in answer.err
    )


def test_every_other_object_that_holds_pods_is_named(plan):
    harmless = [
        deployment("d", 1) | {"kind": "DaemonSet", "spec": {"template": template()}},
        pod_template("t"),
    ]
    assert plan(RACKS, [*harmless, pod("p")]).code == 0
    others = [
        custom("batch.volcano.sh/v1alpha1", "Job", "a", tasks=[{"replicas": 9, "template": template()}]),
        custom("kueue.x-k8s.io/v1beta2", "Workload", "b", podSets=[{"template": template()}]),
        custom("argoproj.io/v1alpha1", "Workflow", "c", templates=[{"container": {"image": "x"}}]),
        custom("argoproj.io/v1alpha1", "Workflow", "e", workflowTemplateRef={"name": "t"}),
        custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", "d", executor={"instances": 9}),
    ]
    answer = plan(RACKS, [pod("p"), *others], "-o", "json")
    assert (answer.code, answer.out) == (2, "")
    for each in others:
        assert f"{each['kind']} {each['metadata']['name']} at " in answer.err


def test_subfolders_are_read_with_a_flag_and_noted_without_it(ask, tmp_path):
    (deep := tmp_path / "app" / "jobs" / "big").mkdir(parents=True)
    (deep / "loop").symlink_to(tmp_path / "app")
    (deep / "job.yaml").write_text(yaml.safe_dump(workload("Job", "big", 1, 999)))
    arguments = ("plan", "-f", tmp_path / "app", "--cluster", ROOT / "examples/plan/cluster.yaml")
    assert "files; -R reads its subfolders" in ask(*arguments).err
    (tmp_path / "app" / "web.yaml").write_text(yaml.safe_dump(pod("web")))
    shallow = ask(*arguments)
    assert shallow.code == 0
    assert f"not planned: 1 subfolder ({tmp_path}/app/jobs); -R" in shallow.err
    assert ask(*arguments, "-R")[::2] == (1, "")


def test_it_notes_a_fit_that_depends_on_the_order_and_a_group_with_no_pods(plan):
    nodes, pods = (
        [node("a"), node("b")],
        [pod("any", 4), pod("choosy", 4, nodeSelector={"kubernetes.io/hostname": "a"})],
    )
    assert "create them in the order Pod choosy, Pod any" in plan(nodes, pods).err
    assert "order" not in plan(nodes, pods[::-1]).err
    assert (
        "no pod in the files names PodGroup default/g"
        in plan(nodes, [pods[0], pod_group(VOLCANO, "g", 2)]).err
    )


@pytest.mark.parametrize("is_gang", [True, False])
@pytest.mark.parametrize(
    ("size", "terms", "preempts"),
    [
        (4, {"value": 9}, True),
        (5, {"value": 9}, False),
        (4, {"value": 0}, False),
        (4, {"value": 9, "preemptionPolicy": "Never"}, False),
    ],
)
def test_it_notes_what_would_get_room_by_preempting(plan, is_gang, size, terms, preempts):
    full = [*RACKS, *(gpu_pod(f"old{n}", 4, node=f"n{n}") for n in range(4))]
    asking = {"berth/gang-size": str(size)} if is_gang else {}
    level = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "c"},
        **terms,
    }
    answer = plan(full, [level, job("j", gpu_pod("p", 4, annotations=asking, priorityClassName="c"), size)])
    assert (answer.code, "Job j may get more by preempting" in answer.err) == (1, preempts)


def test_it_notes_the_quotas_that_it_does_not_check(plan):
    quota = custom("v1", "ResourceQuota", hard={"pods": "0"})
    assert "Quota" not in plan([*RACKS, quota], [pod("p", namespace="other")]).err
    for cluster, files in (([quota], []), ([], [quota])):
        answer = plan([*RACKS, *cluster], [pod("p"), *files])
        assert "ResourceQuotas are not checked, and may refuse pods that fit, in default" in answer.err
