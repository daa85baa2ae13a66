"""Kueue's Workloads, with the fields and messages that Kueue 0.19.2 writes."""

from tests.support.waiting import eventually

GROUP = "kueue.x-k8s.io"


def install_workloads(cluster, version="v1beta2"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    cluster.create(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"workloads.{GROUP}"},
            "spec": {
                "group": GROUP,
                "scope": "Namespaced",
                "names": {"kind": "Workload", "plural": "workloads"},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
    )
    eventually(lambda: cluster.send("GET", f"/apis/{GROUP}/{version}/workloads")[0] == 200)


def condition(type, status="True", reason="", message="", at="2026-01-01T00:00:00Z"):
    return {
        "type": type,
        "status": status,
        "reason": reason or type,
        "message": message,
        "lastTransitionTime": at,
    }


def preempted_by(uid, **options):
    message = (
        f"Preempted to accommodate a workload (UID: {uid}, JobUID: UNKNOWN) due to prioritization in the "
        "ClusterQueue; preemptor path: /gpus; preemptee path: /gpus"
    )
    return condition("Evicted", reason="Preempted", message=message, **options)


def workload(name, sets=None, *, priority=0, job=None, conditions=None, version="v1beta2", **spec):
    """`sets` gives each pod set's topology request. By default it has quota, and waits for its checks."""
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": f"uid-of-{job}"}] if job else []
    pod_sets = [
        {"name": own, "count": 1, "topologyRequest": topology}
        for own, topology in (sets or {"main": {}}).items()
    ]
    return {
        "apiVersion": f"{GROUP}/{version}",
        "kind": "Workload",
        "metadata": {"name": name, "namespace": "default", "ownerReferences": owners},
        "spec": {"queueName": "gpus", "priority": priority, "podSets": pod_sets, **spec},
        "status": {"conditions": [condition("QuotaReserved")] if conditions is None else conditions},
    }
