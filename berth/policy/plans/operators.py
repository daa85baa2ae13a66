"""The pods that JobSet, LeaderWorkerSet, Kubeflow and KubeRay make of their objects."""

from collections.abc import Callable, Iterable, Iterator

from berth.errors import FieldPath, Mistake
from berth.model.base import Raw
from berth.model.constraints import REQUIRED
from berth.model.gangs.membership import NAME_ANNOTATION, SIZE_ANNOTATION, cut_membership
from berth.model.requests.labels import JOB_NAME, JOB_SET, job_set_labels, kubeflow_labels, ray_labels
from berth.model.requests.record import MOST_PODS
from berth.policy.plans.templates import Template, at, count_at, job_at, template_at

TRAINER_VERSION = "trainer.kubeflow.org/v1alpha1"
RUNTIME_KINDS = ("ClusterTrainingRuntime", "TrainingRuntime")
MOST_GROUPS = 5000
"""The replicas of one object that must be measured apart, since each is a gang or has a domain of its own."""

FindRuntime = Callable[[str, str, str], Raw | None]
"""By kind, namespace and name."""

_LWS = "leaderworkerset.sigs.k8s.io"
_ANCESTOR = "trainer.kubeflow.org/trainjob-ancestor-step"
_SUBMITTER = {"name": "ray-job-submitter", "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}
_AUTOSCALER_RESOURCES = {"requests": {"cpu": "500m", "memory": "512Mi"}}


def job_set(raw: Raw) -> Iterator[Template]:
    """Jobs that wait for others to complete count as if all ran at once."""
    name, key = raw["metadata"]["name"], f"alpha.{JOB_SET}/exclusive-topology"
    for index, each in enumerate(at(raw, ("spec", "replicatedJobs"))):
        path = ("spec", "replicatedJobs", index)
        template = job_at(raw, (*path, "template", "spec"), at(raw, (*path, "name")))
        labels = job_set_labels(name, template.name)
        topology = _annotation(each["template"], key) or _annotation(raw, key)
        for number, own in _replicas(raw, path, template.marked("labels", labels), apart=bool(topology)):
            job = f"{name}-{template.name}-{number}"
            own = own._replace(controller=job).marked("labels", dict.fromkeys(JOB_NAME, job))
            yield _exclusive(own, f"{JOB_SET}/job-key", job, topology)


def leader_worker_set(raw: Raw) -> Iterator[Template]:
    name, path = raw["metadata"]["name"], ("spec", "leaderWorkerTemplate")
    group, topology = at(raw, path), _annotation(raw, f"{_LWS}/exclusive-topology")
    leader = "leaderTemplate" if "leaderTemplate" in group else "workerTemplate"
    workers = max(count_at(raw, path, "size") - 1, 0)
    for role, field, size in (("leader", leader, 1), ("worker", "workerTemplate", workers)):
        labels = {f"{_LWS}/name": name} | ({f"{_LWS}/worker-index": "0"} if role == "leader" else {})
        template = template_at(raw, (*path, field), size, role).marked("labels", labels)
        template = template.with_claims(group.get("volumeClaimTemplates") or [])
        for number, own in _replicas(raw, ("spec",), template, apart=bool(topology)):
            # One StatefulSet has all the leaders, and each group's workers have another.
            own = own if role == "leader" else own._replace(controller=f"{name}-{number}")
            yield _exclusive(own, f"{_LWS}/group-key", f"{name}-{number}", topology)


def kubeflow_job(raw: Raw) -> Iterator[Template]:
    is_mpi, name = raw["kind"] == "MPIJob", raw["metadata"]["name"]
    path, templates = ("spec", "mpiReplicaSpecs" if is_mpi else "pytorchReplicaSpecs"), []
    for written in at(raw, path):
        role = written.lower()
        size = count_at(raw, (*path, written), "replicas", 0 if is_mpi and role == "worker" else 1)
        template = template_at(raw, (*path, written, "template"), size, role)
        templates.append(template.marked("labels", kubeflow_labels(raw["kind"], name, role)))
    minimum = raw["spec"].get("runPolicy", {}).get("schedulingPolicy", {}).get("minAvailable")
    yield from _as_a_gang(raw, templates, minimum) if minimum else templates


def train_job(raw: Raw, find: FindRuntime) -> Iterator[Template]:
    """Those of its runtime's JobSet, as the TrainJob changes them."""
    metadata, path = raw["metadata"], ("spec", "runtimeRef")
    name, kind = at(raw, (*path, "name")), at(raw, path).get("kind", RUNTIME_KINDS[0])
    runtime = find(kind, "" if kind == RUNTIME_KINDS[0] else metadata["namespace"], name)
    if runtime is None:
        raise Mistake(path, f'{kind} "{name}" is in neither the files nor the cluster')
    try:
        given = at(runtime, ("spec", "template"))
        jobs = [
            _trainer_job(raw["spec"], runtime["spec"], each) for each in at(given, ("spec", "replicatedJobs"))
        ]
        own = given.get("metadata", {}) | {"name": metadata["name"]}
        made = [
            each._replace(path=path) for each in job_set({"metadata": own, "spec": {"replicatedJobs": jobs}})
        ]
    except Mistake as mistake:
        raise Mistake(path, f'with {kind} "{name}": {mistake.cause}') from None
    yield from _as_a_gang(raw, made) if runtime["spec"].get("podGroupPolicy") else made


def ray_cluster(raw: Raw) -> Iterator[Template]:
    yield from _ray_pods(raw, ("spec",), [])


def ray_job(raw: Raw) -> Iterator[Template]:
    spec = at(raw, ("spec",))
    mode = spec.get("submissionMode", "K8sJobMode")
    if not spec.get("clusterSelector"):
        yield from _ray_pods(raw, ("spec", "rayClusterSpec"), [_SUBMITTER] if mode == "SidecarMode" else [])
    if mode == "K8sJobMode" and "submitterPodTemplate" in spec:
        yield template_at(raw, ("spec", "submitterPodTemplate"), 1, "submitter")
    elif mode == "K8sJobMode":
        yield Template("submitter", {}, {"containers": [_SUBMITTER]}, 1, ("spec",), raw["metadata"]["name"])


def _ray_pods(raw: Raw, path: FieldPath, sidecars: list[Raw]) -> list[Template]:
    spec, cluster = at(raw, path), raw["metadata"]["name"]
    if spec.get("enableInTreeAutoscaling"):
        resources = spec.get("autoscalerOptions", {}).get("resources", _AUTOSCALER_RESOURCES)
        sidecars = [*sidecars, {"name": "autoscaler", "resources": resources}]
    head = template_at(raw, (*path, "headGroupSpec", "template"), 1, "head")
    head = head._replace(spec=head.spec | {"containers": [*head.spec.get("containers", ()), *sidecars]})
    templates = [head.marked("labels", ray_labels(cluster, None))]
    for index, group in enumerate(spec.get("workerGroupSpecs", ())):
        own = (*path, "workerGroupSpecs", index)
        wanted = max(count_at(raw, own, "replicas", 0), count_at(raw, own, "minReplicas", 0))
        size = max(min(wanted, group.get("maxReplicas", wanted)), 0) * count_at(raw, own, "numOfHosts")
        name = at(raw, (*own, "groupName"))
        template = template_at(raw, (*own, "template"), 0 if group.get("suspend") else size, name)
        templates.append(template.marked("labels", ray_labels(cluster, name)))
    is_gang = "ray.io/gang-scheduling-enabled" in raw["metadata"].get("labels", {})
    return _as_a_gang(raw, templates) if is_gang else templates


def _trainer_job(spec: Raw, runtime: Raw, job: Raw) -> Raw:
    """One of the runtime's replicated Jobs, with the TrainJob's patches, nodes and resources."""
    for patch in _patches(spec, at(job, ("name",))):
        job = _merged(job, {"template": patch}, keep=("containers", "initContainers"))
    trainer, policy = spec.get("trainer", {}), runtime.get("mlPolicy", {})
    is_trainer = at(job, ("template",)).get("metadata", {}).get("labels", {}).get(_ANCESTOR) == "trainer"
    launcher_is_node = policy.get("mpi", {}).get("runLauncherAsNode", False)
    size = at(job, ("template", "spec")).get("parallelism", 1)
    if is_trainer:
        job, size = job | {"replicas": 1}, policy.get("numNodes", 1) if policy else size
    if "numNodes" in trainer and (job["name"] == "node" if "mpi" in policy else is_trainer):
        size = max(trainer["numNodes"] - 1, 1) if launcher_is_node else trainer["numNodes"]
    containers = at(job, ("template", "spec", "template", "spec", "containers"))
    if trainer.get("resourcesPerNode") and (is_trainer or (launcher_is_node and job["name"] == "node")):
        sized = {"resources": trainer["resourcesPerNode"]}
        containers = [each | sized if each.get("name") == "node" else each for each in containers]
    changed = {"parallelism": size, "completions": size, "template": {"spec": {"containers": containers}}}
    return _merged(job, {"template": {"spec": changed}})


def _patches(spec: Raw, job: str) -> Iterator[Raw]:
    """To the Job's template. Earlier releases have `podTemplateOverrides` or `podSpecOverrides`."""
    for patch in spec.get("runtimePatches", ()):
        jobs = (
            patch.get("trainingRuntimeSpec", {}).get("template", {}).get("spec", {}).get("replicatedJobs", ())
        )
        yield from (each.get("template", {}) for each in jobs if each.get("name") == job)
    for field in ("podSpecOverrides", "podTemplateOverrides"):
        for override in spec.get(field, ()):
            patch = {name: value for name, value in override.items() if name != "targetJobs"}
            if any(each.get("name") == job for each in override.get("targetJobs", ())):
                yield {"spec": {"template": {"spec": patch} if field == "podSpecOverrides" else patch}}


def _merged(base: Raw, patch: Raw, keep: tuple[str, ...] = ()) -> Raw:
    """A strategic merge as far as placement goes. A patch to the fields to `keep` cannot bear on that."""
    merged = dict(base)
    for field, value in patch.items():
        if isinstance(value, dict) and isinstance(base.get(field), dict):
            merged[field] = _merged(base[field], value, keep)
        elif field == "volumes":
            merged[field] = list({each.get("name"): each for each in (*base.get(field, ()), *value)}.values())
        elif field not in keep:
            merged[field] = value
    return merged


def _replicas(
    raw: Raw, path: FieldPath, template: Template, *, apart: bool
) -> Iterable[tuple[int, Template]]:
    """Each replica's number and pods, or all of them as one if nothing tells them apart."""
    count = count_at(raw, path, "replicas")
    if count * template.size > MOST_PODS:
        raise Mistake(
            (*path, "replicas"), f"{count * template.size:,} pods are past the limit of {MOST_PODS:,}"
        )
    if not apart and SIZE_ANNOTATION not in template.annotations:
        return [(0, template._replace(size=count * template.size))]
    if count > MOST_GROUPS:
        cause = f"{count:,} gangs or exclusive groups are past the limit of {MOST_GROUPS:,}"
        raise Mistake((*path, "replicas"), cause)
    return enumerate([template] * count)


def _exclusive(template: Template, label: str, group: str, topology: str) -> Template:
    """As the operators' webhooks have it: a group's pods share a domain, and no other group's come there."""
    if not topology:
        return template
    affinity = dict(template.spec.get("affinity") or {})
    own = [{"key": label, "operator": "In", "values": [group]}]
    others = [{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [group]}]
    for side, expressions in (("podAffinity", own), ("podAntiAffinity", others)):
        given = affinity.get(side, {})
        term = {"topologyKey": topology, "labelSelector": {"matchExpressions": expressions}}
        affinity[side] = given | {REQUIRED: [*given.get(REQUIRED, ()), term]}
    return template._replace(spec=template.spec | {"affinity": affinity}).marked("labels", {label: group})


def _as_a_gang(raw: Raw, templates: list[Template], minimum: int = 0) -> list[Template]:
    """Stands for the PodGroup that the operator would create, unless the pods name a gang themselves."""
    if any(cut_membership(each.metadata) for each in templates):
        return templates
    size = minimum or sum(each.size for each in templates)
    asked = {NAME_ANNOTATION: raw["metadata"]["name"], SIZE_ANNOTATION: str(size)}
    return [each.marked("annotations", asked) for each in templates]


def _annotation(owner: Raw, key: str) -> str:
    return str(owner.get("metadata", {}).get("annotations", {}).get(key, ""))
