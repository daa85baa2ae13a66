"""The labels that a controller adds to the pods of a template. Those that differ by pod are left out."""

from collections.abc import Iterator, Mapping

from berth.model.base import Raw
from berth.model.requests.admission import pod_terms
from berth.model.requests.kueue import GROUP, KueueWorkload, Owner

JOB_NAME_LABEL = "batch.kubernetes.io/job-name"
JOB_NAME = (JOB_NAME_LABEL, "job-name")
JOB_SET = "jobset.sigs.k8s.io"
_JOB_UID = ("batch.kubernetes.io/controller-uid", "controller-uid")
_PER_CONTROLLER = frozenset((*JOB_NAME, *_JOB_UID, "pod-template-hash", "controller-revision-hash"))


def workload_labels(workload: KueueWorkload, pod_set: str) -> dict[str, str]:
    """Kueue's own and those of the Workload's owner, for the pod set of that name."""
    own = {f"{GROUP}/podset": pod_set, f"{GROUP}/local-queue-name": workload.queue}
    labels = own | (_owner_labels(workload.owner, pod_set) if workload.owner else {})
    return {key: value for key, value in labels.items() if value}


def _owner_labels(owner: Owner, pod_set: str) -> dict[str, str]:
    match owner.api_version.partition("/")[0], owner.kind:
        case "batch", "Job":
            return dict.fromkeys(JOB_NAME, owner.name) | dict.fromkeys(_JOB_UID, owner.uid)
        case "jobset.x-k8s.io", "JobSet":
            return job_set_labels(owner.name, pod_set) | {f"{JOB_SET}/jobset-uid": owner.uid}
        case "kubeflow.org", kind:
            return kubeflow_labels(kind, owner.name, pod_set)
        case "ray.io", "RayCluster":
            return ray_labels(owner.name, None if pod_set == "head" else pod_set)
        case _:
            return {}


def job_set_labels(name: str, replicated_job: str) -> dict[str, str]:
    return {f"{JOB_SET}/jobset-name": name, f"{JOB_SET}/replicatedjob-name": replicated_job}


def kubeflow_labels(kind: str, name: str, role: str) -> dict[str, str]:
    own = {"job-name": name, "job-role" if kind == "MPIJob" else "replica-type": role}
    return {f"training.kubeflow.org/{key}": value for key, value in own.items()}


def ray_labels(cluster: str, worker_group: str | None) -> dict[str, str]:
    """With no worker group, those of the head."""
    if worker_group is None:
        return {"ray.io/cluster": cluster, "ray.io/node-type": "head"}
    return {"ray.io/cluster": cluster, "ray.io/node-type": "worker", "ray.io/group": worker_group}


def completed_labels(labels: Mapping[str, str], spec: Raw, stand_in: str) -> dict[str, str]:
    """A Job's pods have each of its labels under two keys, and Kueue keeps only one.

    A controller's label that the template matches its peers by, but lacks, gets the value `stand_in`.
    """
    completed = dict(labels)
    unknown = _PER_CONTROLLER.intersection(_keys_matched(spec))
    for keys in (JOB_NAME, _JOB_UID):
        if value := next((labels[key] for key in keys if key in labels), ""):
            completed = dict.fromkeys(keys, value) | completed
    return dict.fromkeys(sorted(unknown), stand_in) | completed


def _keys_matched(spec: Raw) -> Iterator[str]:
    for term in (*pod_terms(spec), *(spec.get("topologySpreadConstraints") or ())):
        yield from term.get("matchLabelKeys") or ()
        yield from term.get("mismatchLabelKeys") or ()
