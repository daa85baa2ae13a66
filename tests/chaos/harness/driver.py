"""The device driver of a run on Kubernetes 1.30, with which Berth negotiates in PodSchedulingContexts."""

from functools import partial

from tests.chaos.checker import picture as read
from tests.chaos.checker.devices import driven_device
from tests.chaos.checker.picture import CONTEXT, name_of
from tests.devices.driver import Driver


def negotiate(client, picture):
    """Each allocation leaves the picture out of date, so a node serves one pod in each turn."""
    driver, served = Driver(client), set()
    for claim in picture.all("ResourceClaim"):
        if claim["status"].get("deallocationRequested"):
            yield partial(driver.deallocate, name_of(claim))
    for name, context in picture.objects[CONTEXT].items():
        if not ((pod := picture.owner_of(context)) and (pending := _pending(picture, pod))):
            continue
        nodes, selected = context["spec"].get("potentialNodes", ()), context["spec"].get("selectedNode")
        unsuitable = {
            own: [node for node in nodes if not driven_device(picture, claim, node)]
            for own, claim in pending.items()
        }
        if not unsuitable.items() <= _answers(context).items():
            yield partial(driver.answer, name, **unsuitable)
        devices = {name_of(claim): driven_device(picture, claim, selected) for claim in pending.values()}
        if selected and selected not in served and all(devices.values()):
            served.add(selected)
            for claim, device in devices.items():
                handle = {"driverName": "gpu.example.com", "data": device}
                yield partial(driver.allocate, claim, selected, resourceHandles=[handle])


def _pending(picture, pod):
    """Its claims that have no device, by its own names for them."""
    names = (each["name"] for each in pod["spec"]["resourceClaims"])
    claims = (picture.find("ResourceClaim", name) for name in read.device_claims_of(pod))
    return {
        own: claim for own, claim in zip(names, claims, strict=True) if claim and not read.devices_of(claim)
    }


def _answers(context):
    return {
        each["name"]: each.get("unsuitableNodes", []) for each in context["status"].get("resourceClaims", ())
    }
