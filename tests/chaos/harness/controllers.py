"""The controllers that the sandbox lacks. Each gives the steps that one picture of the cluster calls for."""

from functools import partial

from berth_cli.sandbox import objects
from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import name_of
from tests.chaos.harness.manifests import NODES_WITH_DISKS
from tests.devices import objects as devices
from tests.volumes import objects as volumes
from tests.volumes.controller import CLAIM, VOLUME, bind_claim


def chores(client, picture):
    return [
        step for controller in (_pods, _runners, _claims, _volumes) for step in controller(client, picture)
    ]


def _pods(client, picture):
    for pod in picture.all("Pod"):
        if "deletionTimestamp" in pod["metadata"] or read.has_ended(pod):
            yield partial(_delete, client, pod)


def _runners(client, picture):
    for vm in picture.all("VirtualMachine"):
        if not picture.find("Pod", f"{name_of(vm)}-runner"):
            yield partial(client.create, objects.runner_pod(vm))
    for pod in picture.all("Pod"):
        if pod["metadata"].get("ownerReferences") and not picture.vm_of(pod):
            yield partial(_delete, client, pod)


def _claims(client, picture):
    sorts = (
        (CLAIM, read.volume_claims_of, volumes.claim),
        ("ResourceClaim", read.device_claims_of, devices.claim),
    )
    for kind, claims_of, make in sorts:
        wanted = {name for pod in picture.all("Pod") for name in claims_of(pod)}
        for name in sorted(wanted - picture.objects[kind].keys()):
            yield partial(client.create, make(name))
        for name in sorted(picture.objects[kind].keys() - wanted):
            yield partial(_delete_claim, client, picture.find(kind, name))


def _volumes(client, picture):
    for node in NODES_WITH_DISKS:
        name = f"disk-of-{node}"
        if not (volume := picture.find(VOLUME, name)):
            yield partial(client.create, volumes.volume(name, on=node))
        elif volume["status"]["phase"] == "Pending":
            yield partial(client.patch_status, VOLUME, name, {"phase": "Available"})
        elif claimant := read.claimant_of(volume):
            if not (claim := picture.find(CLAIM, claimant)):
                yield partial(_delete, client, volume)
            elif not claim["spec"].get("volumeName"):
                yield partial(bind_claim, client, claimant, name)


def _delete_claim(client, claim):
    client.patch(claim["kind"], name_of(claim), {"metadata": {"finalizers": None}})
    _delete(client, claim)


def _delete(client, thing):
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": thing["metadata"]["uid"]}}
    client.call("DELETE", client.path(thing["kind"], name_of(thing)), options)
