"""The ProvisioningRequest and PodTemplates that Berth makes for a gang. The gang's pods own them."""

from collections.abc import Sequence

from berth.kube.messages import Json
from berth.model.gangs.membership import GangName
from berth.model.gangs.orders import GANG_ANNOTATION, WantedSet, request_name
from berth.model.kinds import POD_TEMPLATES, REQUESTS
from berth.model.requests.template import placement_spec
from berth.model.resource import Resource
from berth.policy.requests.terms import OWN_ATOMIC_SCALE_UP

_BOOKING_SECONDS = 60
"""Its pods exist, so they take their slots at once or never."""


def gang_request(key: str, wanted: Sequence[WantedSet], instance: str) -> Json:
    spec = {
        "provisioningClassName": OWN_ATOMIC_SCALE_UP,
        "podSets": [{"podTemplateRef": {"name": each.template}, "count": each.size} for each in wanted],
        "parameters": {"BookingSeconds": str(_BOOKING_SECONDS)}
        | ({"processorInstance": instance} if instance else {}),
    }
    return _object(REQUESTS.resource, request_name(key), key, wanted) | {"spec": spec}


def gang_template(key: str, wanted: WantedSet, pod: Json) -> Json:
    """It has only what bears on placement, and so no env value or command."""
    spec = placement_spec(pod["spec"])
    spec["nodeSelector"] = (spec.get("nodeSelector") or {}) | wanted.node_selector
    spec["volumes"] = [
        each
        for each in pod["spec"].get("volumes") or ()
        if each.keys() & {"persistentVolumeClaim", "ephemeral"}
    ]
    metadata = {"labels": pod["metadata"].get("labels") or {}, "annotations": wanted.annotations}
    template = {"metadata": metadata, "spec": spec}
    return _object(POD_TEMPLATES.resource, wanted.template, key, [wanted]) | {"template": template}


def _object(resource: Resource, name: str, key: str, owners: Sequence[WantedSet]) -> Json:
    metadata = {
        "name": name,
        "namespace": GangName.of(key).namespace,
        "annotations": {GANG_ANNOTATION: key},
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "Pod", "name": each.pod, "uid": each.uid} for each in owners
        ],
    }
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
