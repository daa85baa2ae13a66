"""What each operator creates for a job of one leading pod and two workers, as its source code builds it."""

from typing import NamedTuple

from berth_cli.sandbox.objects import pod
from tests.gangs.objects import COSCHEDULING, GPU, VOLCANO, owned, pod_group

_SIZE = {"cpu": "9", "memory": "18Gi"}
_WHOLE = _SIZE | {GPU: "4"}
_ANNOTATION = "scheduling.k8s.io/group-name"


class Emitted(NamedTuple):
    group: dict | None
    first: list[dict]
    """The pods that it creates at once."""
    later: tuple[dict, ...] = ()
    """Those that come only once the first is running."""
    group_comes_last: bool = False


def _pods(lead, workers, scheduler, lead_owner=None, worker_owner=None, **options):
    def one(name, owner, cpu, memory, gpus):
        made = pod(name, cpu, memory, resources={GPU: gpus} if gpus else {}, scheduler=scheduler, **options)
        return owned(made, owner[2], kind=owner[1], api_version=owner[0]) if owner else made

    return [one(lead, lead_owner, 1, "2Gi", 0), *(one(name, worker_owner, 4, "8Gi", 2) for name in workers)]


def _joining(version, group):
    if version == COSCHEDULING:
        return {"labels": {"scheduling.x-k8s.io/pod-group": group}}
    return {"annotations": {_ANNOTATION: group}}


def _group(version, name, minimum, owner, **spec):
    return owned(pod_group(version, name, minimum, **spec), owner[2], kind=owner[1], api_version=owner[0])


def _job(name):
    return "batch/v1", "Job", name


def trainer(version, name):
    topology = {"queue": "default", "networkTopology": {"mode": "soft", "highestTierAllowed": 1}}
    own = {"scheduleTimeoutSeconds": 60} if version == COSCHEDULING else topology
    owner = ("trainer.kubeflow.org/v1alpha1", "TrainJob", name)
    workers, jobs = [f"{name}-node-0-{index}" for index in (0, 1)], (f"{name}-launcher-0", f"{name}-node-0")
    pods = _pods(f"{name}-launcher-0-0", workers, "berth", *map(_job, jobs), **_joining(version, name))
    return Emitted(_group(version, name, 3, owner, minResources=_WHOLE, **own), pods)


def mpi(version, name):
    is_volcano, owner = version == VOLCANO, ("kubeflow.org/v2beta1", "MPIJob", name)
    own = {"queue": "default"} if is_volcano else {"scheduleTimeoutSeconds": 0}
    workers, scheduler = [f"{name}-worker-{index}" for index in (0, 1)], "volcano" if is_volcano else "berth"
    launcher = f"{name}-launcher"
    pods = _pods(launcher, workers, scheduler, _job(launcher), owner, **_joining(version, name))
    return Emitted(_group(version, name, 3, owner, minResources=_WHOLE, **own), pods)


def spark(version, name):
    """It sums only cpu and memory."""
    group, scheduler = (f"spark-{name}-pg", "volcano") if version == VOLCANO else (f"{name}-pg", "berth")
    owner, driver = ("sparkoperator.k8s.io/v1beta2", "SparkApplication", name), f"{name}-driver"
    executors = [f"{name}-exec-{index}" for index in (1, 2)]
    first, *later = _pods(
        driver, executors, scheduler, owner, ("v1", "Pod", driver), **_joining(version, group)
    )
    return Emitted(_pending(_group(version, group, 1, owner, minResources=_SIZE)), [first], tuple(later))


def ray(version, name):
    is_volcano, owner = version == VOLCANO, ("ray.io/v1", "RayCluster", name)
    group, scheduler = (f"ray-{name}-pg", "volcano") if is_volcano else (name, "scheduler-plugins-scheduler")
    workers = [f"{name}-gpus-worker-{index}" for index in (0, 1)]
    pods = _pods(f"{name}-head", workers, scheduler, owner, owner, **_joining(version, group))
    for each, role in zip(pods, ("headgroup", "gpus", "gpus"), strict=True) if is_volcano else ():
        each["metadata"]["annotations"] = each["metadata"]["annotations"] | {"volcano.sh/task-spec": role}
    return Emitted(_pending(_group(version, group, 3, owner, minResources=_WHOLE)), pods)


def leader_worker_set(name, *, leader_ready):
    group, leader = f"{name}-0-6c9f8d7b5", f"{name}-0"
    sets = (("apps/v1", "StatefulSet", each) for each in (name, leader))
    pods = _pods(leader, [f"{leader}-1", f"{leader}-2"], "berth", *sets, **_joining(VOLCANO, group))
    made = _group(VOLCANO, group, 1 if leader_ready else 3, ("v1", "Pod", leader), minResources=_WHOLE)
    at_once = 1 if leader_ready else 3
    return Emitted(made, pods[:at_once], tuple(pods[at_once:]), group_comes_last=True)


def job_set(name):
    """It emits no group, so its templates carry Berth's annotations."""
    workers, jobs = [f"{name}-workers-0-{index}" for index in (0, 1)], (f"{name}-lead-0", f"{name}-workers-0")
    annotations = {"berth/gang": name, "berth/gang-size": "3"}
    return Emitted(
        None, _pods(f"{name}-lead-0-0", workers, "berth", *map(_job, jobs), annotations=annotations)
    )


def _pending(group):
    return group | {"status": {"phase": "Pending"}} if group["apiVersion"] == VOLCANO else group


OPERATORS = {
    f"{make.__name__} {version.split('.')[1]}": lambda name, make=make, version=version: make(version, name)
    for make in (trainer, mpi, spark, ray)
    for version in (COSCHEDULING, VOLCANO)
} | {
    "LeaderWorkerSet": lambda name: leader_worker_set(name, leader_ready=False),
    "LeaderWorkerSet LeaderReady": lambda name: leader_worker_set(name, leader_ready=True),
    "JobSet": job_set,
}
