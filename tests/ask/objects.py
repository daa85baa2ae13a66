from berth_cli.sandbox.objects import pod

_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1"}


def workload(kind, name, count, *sizes, own=None, **options):
    """`own` goes into the workload's spec, and the other options to its pods."""
    model = pod(name, *sizes, labels={"app": name}, **options)
    template = {
        "metadata": {key: model["metadata"][key] for key in ("labels", "annotations")},
        "spec": model["spec"],
    }
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        spec = {"parallelism": count}
    else:
        spec = {"replicas": count, "selector": {"matchLabels": {"app": name}}}
    metadata = {"name": name, "namespace": "default"}
    spec |= {"template": template, **(own or {})}
    return {"apiVersion": _VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec}


def deployment(*arguments, **options):
    return workload("Deployment", *arguments, **options)


def affinity(side, app, key="kubernetes.io/hostname"):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {side: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def daemon(name, cpu, node):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return pod(name, cpu, node=node, affinity={"nodeAffinity": required})
