"""What makes a pod the runner of a NeonVM virtual machine."""

import orjson

from berth.model.base import Part, Raw
from berth.model.quantity import Amounts
from berth.model.vm import API_VERSION, guest_size

_SIZE_ANNOTATION = "vm.neon.tech/resources"


class Runner(Part):
    vm: str
    """The VM's key: namespace/name."""
    requests: Amounts
    """The pod's own requests, which the kubelet charges whatever the guest's size."""
    guest: Amounts = {}
    """The guest's size by the pod's own annotation, which stands in while the VM is missing."""


def cut_runner(metadata: Raw, requests: Amounts) -> Raw | None:
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("apiVersion") == API_VERSION and owner.get("kind") == "VirtualMachine":
            vm = f"{metadata.get('namespace') or 'default'}/{owner['name']}"
            return {"vm": vm, "requests": requests, "guest": _annotated_size(metadata)}
    return None


def _annotated_size(metadata: Raw) -> Amounts:
    try:
        return guest_size(orjson.loads(metadata["annotations"][_SIZE_ANNOTATION]))
    except (KeyError, TypeError, ValueError):
        return {}
