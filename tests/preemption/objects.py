"""Manifests for preemption tests."""

from berth_cli.sandbox.objects import pod

PRIORITIES = {"low": 1, "mid": 50, "high": 100, "top": 1000}


def priority_classes():
    return [
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": value,
        }
        for name, value in PRIORITIES.items()
    ]


def ranked(name, cpu, rank, node=None, *, started=None, terminating=False, **options):
    made = pod(name, cpu, node=node, priority=PRIORITIES[rank], priorityClassName=rank, **options)
    if started:
        made["status"] = {"startTime": f"2025-01-{started:02}T00:00:00Z"}
    if terminating:
        made["metadata"]["deletionTimestamp"] = "2025-02-01T00:00:00Z"
    return made


def budget(labels, allowed, *, namespace="default", disrupted=()):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget", "namespace": namespace},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": labels}},
        "status": {
            "disruptionsAllowed": allowed,
            "disruptedPods": dict.fromkeys(disrupted, "2025-01-01T00:00:00Z"),
        },
    }
