"""What makes a pod the runner of a NeonVM virtual machine."""

import re
from contextlib import suppress
from typing import Literal

import orjson

from berth.model.base import Part, Raw
from berth.model.guest import charge_for, guest_size, read_overcommit
from berth.model.quantity import Amounts
from berth.model.vm import API_VERSION

_SIZE_ANNOTATION = "vm.neon.tech/resources"
_OVERCOMMIT_ANNOTATION = "vm.neon.tech/overcommit"
_VM_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_UNREADABLE = (AttributeError, KeyError, TypeError, ValueError)


class Runner(Part):
    vm: str
    """The VM's key: namespace/name."""
    vm_uid: str = ""
    requests: Amounts
    """The pod's own requests, which the kubelet charges whatever the guest's size."""
    guest: Amounts = {}
    """The guest's charge by the pod's own annotations, which stands in while the VM is missing."""
    role: Literal["", "source", "target"] = ""
    """Its part in a migration."""


def cut_runner(metadata: Raw, requests: Amounts) -> Raw | None:
    references = metadata.get("ownerReferences") or ()
    owners = {each.get("kind"): each for each in references if each.get("apiVersion") == API_VERSION}
    # An owner's name is any text. One that no VM can have must not become a key, or a path of the API.
    if not (vm := owners.get("VirtualMachine")) or not _VM_NAME.fullmatch(vm["name"]):
        return None
    runner = {
        "vm": f"{metadata.get('namespace') or 'default'}/{vm['name']}",
        "vmUid": vm.get("uid", ""),
        "requests": requests,
        "guest": _annotated_charge(metadata.get("annotations") or {}),
    }
    if migration := owners.get("VirtualMachineMigration"):
        runner["role"] = "target" if migration.get("controller") else "source"
    return runner


def _annotated_charge(annotations: Raw) -> Amounts:
    size: Amounts = {}
    overcommit: Amounts = {}
    with suppress(*_UNREADABLE):
        size = guest_size(orjson.loads(annotations[_SIZE_ANNOTATION]))
    with suppress(*_UNREADABLE):
        overcommit = read_overcommit(orjson.loads(annotations[_OVERCOMMIT_ANNOTATION]))
    return charge_for(size, overcommit)
