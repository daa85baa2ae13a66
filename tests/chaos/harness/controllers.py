"""The controllers that the sandbox lacks. Each gives the steps that one picture of the cluster calls for."""

from functools import partial

from berth_cli.sandbox import objects
from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import CONTEXT, MIGRATION, name_of, namespace_of
from tests.chaos.harness import manifests
from tests.chaos.harness.driver import negotiate
from tests.chaos.harness.manifests import NODES_WITH_DISKS, POOL
from tests.volumes import objects as volumes
from tests.volumes.controller import CLAIM, VOLUME, bind_claim


def chores(client, picture):
    controllers = (
        _pods,
        _jobs,
        _groups,
        _runners,
        _migrations,
        _claims,
        _claim_statuses,
        _contexts,
        negotiate,
        _volumes,
        _machines,
    )
    return [step for controller in controllers for step in controller(client, picture)]


def _pods(client, picture):
    """A Job's pods go with it, and until then those that have succeeded stay."""
    for pod in picture.all("Pod"):
        job = read.job_of(pod)
        stays = job and read.phase_of(pod) == "Succeeded"
        if (
            read.is_leaving(pod)
            or (read.has_ended(pod) and not stays)
            or (job and not picture.find("Job", job))
        ):
            yield partial(delete, client, pod)


def _jobs(client, picture):
    """A pod is replaced once it is gone, so others have a moment in which to take its room."""
    for name, job in picture.objects["Job"].items():
        # After a loss of Redis, only this count tells Berth that a pod left for good.
        if (succeeded := picture.succeeded(name)) > job["status"].get("succeeded", 0):
            yield partial(client.patch_status, "Job", name, {"succeeded": succeeded}, namespace_of(job))
        others = sum(
            read.phase_of(pod) != "Succeeded" or read.is_leaving(pod) for pod in picture.pods_of(name)
        )
        if (lacking := job["spec"]["parallelism"] - succeeded - others) > 0:
            yield partial(create_members, client, job, picture.created[name], lacking)
    for name, request in picture.objects["ProvisioningRequest"].items():
        if "booked" in name and not picture.find("Job", name):
            yield partial(delete, client, request)


def _groups(client, picture):
    """A PodGroup comes about when its pods do, and goes with its Job."""
    for name, job in picture.objects["Job"].items():
        if not picture.find("PodGroup", name) and (group := manifests.group_of(job)):
            yield partial(client.create, group)
    for name, group in picture.objects["PodGroup"].items():
        if not (picture.find("Job", name) or picture.pods_of(name)):
            yield partial(
                client.call, "DELETE", client.path("PodGroup", name, api_version=group["apiVersion"])
            )


def create_members(client, job, first, count):
    for number in range(first, first + count):
        client.create(manifests.member(job, number))


def _machines(client, picture):
    if (group := picture.find("ConfigMap", POOL)) and not read.size_of(group):
        for name, node in picture.objects["Node"].items():
            if name.startswith(POOL):
                yield partial(delete, client, node)


def _runners(client, picture):
    for vm in picture.all("VirtualMachine"):
        if not any(picture.vm_of(pod) is vm for pod in picture.all("Pod")):
            yield partial(client.create, objects.runner_pod(vm))
    for pod in picture.all("Pod"):
        if pod["metadata"].get("ownerReferences") and not read.job_of(pod) and not picture.vm_of(pod):
            yield partial(delete, client, pod)


def _migrations(client, picture):
    """One succeeds once its target is bound, and fails once that is refused."""
    for name, migration in picture.objects[MIGRATION].items():
        if read.has_ended(migration):
            continue
        vm = picture.find("VirtualMachine", migration["spec"]["vmName"])
        target_name = f"{migration['spec']['vmName']}-{read.uid_of(migration)[:8]}"
        source, target = (
            picture.find("Pod", each) for each in (name.removeprefix("schedplugin-"), target_name)
        )
        if target and (read.node_of(target) or not source):
            yield partial(_end_migration, client, name, "Succeeded", target, source)
        elif not (vm and source) or (target and target["status"].get("conditions")):
            yield partial(_end_migration, client, name, "Failed", source, target)
        elif not target:
            yield partial(_begin_migration, client, migration, source, objects.runner_pod(vm, target_name))


def _begin_migration(client, migration, source, target):
    (vm,) = target["metadata"]["ownerReferences"]
    owner = vm | {"kind": MIGRATION, "name": name_of(migration), "uid": read.uid_of(migration)}
    _set_owners(client, source, [vm, owner | {"controller": False}])
    target["metadata"]["ownerReferences"] = [vm | {"controller": False}, owner]
    client.create(target)


def _end_migration(client, name, phase, stays, goes):
    if goes:
        delete(client, goes)
    if stays:
        _set_owners(client, stays, [stays["metadata"]["ownerReferences"][0] | {"controller": True}])
    client.patch_status(MIGRATION, name, {"phase": phase})


def _set_owners(client, pod, owners):
    client.patch("Pod", name_of(pod), {"metadata": {"uid": read.uid_of(pod), "ownerReferences": owners}})


def _claims(client, picture):
    device_claim = manifests.driven_claim if picture.all("ResourceClass") else manifests.device_claim
    sorts = (
        (CLAIM, read.volume_claims_of, volumes.claim),
        ("ResourceClaim", read.device_claims_of, device_claim),
    )
    for kind, claims_of, make in sorts:
        wanted = {name: pod for pod in picture.all("Pod") for name in claims_of(pod)}
        for name in sorted(wanted.keys() - picture.objects[kind].keys()):
            yield partial(client.create, make(name) | {"metadata": _claim_metadata(name, wanted[name])})
        for name in sorted(picture.objects[kind].keys() - wanted.keys()):
            yield partial(_delete_claim, client, picture.find(kind, name))


def _claim_metadata(name, pod):
    owner = {
        "apiVersion": "v1",
        "kind": "Pod",
        "name": name_of(pod),
        "uid": read.uid_of(pod),
        "controller": True,
    }
    owners = [owner] if _templated(pod) else []
    return {"name": name, "namespace": namespace_of(pod), "ownerReferences": owners}


def _claim_statuses(client, picture):
    for name, pod in picture.objects["Pod"].items():
        if (
            _templated(pod)
            and picture.find("ResourceClaim", name)
            and "resourceClaimStatuses" not in pod["status"]
        ):
            made = [{"name": own, "resourceClaimName": name} for own in _templated(pod)]
            yield partial(client.patch_status, "Pod", name, {"resourceClaimStatuses": made})


def _templated(pod):
    """The pod's own names for the claims that are made from templates."""
    entries = pod["spec"].get("resourceClaims", ())
    return [each["name"] for each in entries if each.get("source", each).get("resourceClaimTemplateName")]


def _contexts(client, picture):
    for context in picture.all(CONTEXT):
        if not picture.owner_of(context):
            yield partial(delete, client, context)


def _volumes(client, picture):
    for node in NODES_WITH_DISKS:
        if not picture.find(VOLUME, name := f"disk-of-{node}"):
            yield partial(client.create, volumes.volume(name, on=node))
    for name, volume in picture.objects[VOLUME].items():
        if volume["status"]["phase"] == "Pending":
            yield partial(client.patch_status, VOLUME, name, {"phase": "Available"})
        elif claimant := read.claimant_of(volume):
            if not (claim := picture.find(CLAIM, claimant)):
                yield partial(delete, client, volume)
            elif not claim["spec"].get("volumeName"):
                yield partial(bind_claim, client, claimant, name)


def _delete_claim(client, claim):
    client.patch(claim["kind"], name_of(claim), {"metadata": {"finalizers": None}}, namespace_of(claim))
    delete(client, claim)


def delete(client, thing):
    own = {"uid": read.uid_of(thing)}
    options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background", "preconditions": own}
    client.call("DELETE", client.path(thing["kind"], name_of(thing), namespace_of(thing)), options)
