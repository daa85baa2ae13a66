"""The checks behind `berth doctor`. Each says what it saw and, for a fault, the cure."""

import re
from collections.abc import Iterator
from typing import Literal

from berth.kube.access import denied
from berth.kube.api import Api, ApiError, Json
from berth.kube.permissions import Permission, permissions
from berth.kube.watch import list_objects
from berth.model.base import Part, qualified
from berth.model.kinds import MIGRATIONS, NODES, PODS, REQUESTS, VMS
from berth.model.node import Node
from berth.model.resource import Resource
from berth.policy.requests.status import FENCE, is_fenced
from berth.settings import Settings, masked
from berth.text import counted
from state.connection import UnfitRedis, check

FENCE_POLICY = "berth-fenced-pool"
_ADMISSION = "admissionregistration.k8s.io/v1"
_POLICIES = Resource(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
_BINDINGS = Resource(
    _ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
)
_DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)
_ANSWERS_REQUESTS = re.compile(r"--enable-provisioning-requests(=[\"']?(true|True|TRUE|t|T|1)[\"']?)?(\s|$)")
_INSTANCE = re.compile(r"--check-capacity-processor-instance[= ][\"']?([^\s\"']*)")


class Finding(Part):
    level: Literal["ok", "warn", "fail"]
    seen: str
    cure: str = ""


def check_permissions(api: Api, settings: Settings, user: str | None) -> Finding:
    wanted = permissions(settings)
    lacking: dict[str, list[str]] = {}
    refused = denied(api, wanted, user)
    for each in refused:
        lacking.setdefault(_title(each), []).extend(each.verbs)
    who = user or "You"
    if not lacking:
        return Finding(level="ok", seen=f"{who} may do all that Berth needs.")
    by_verbs: dict[str, list[str]] = {}
    for name, verbs in lacking.items():
        by_verbs.setdefault(", ".join(dict.fromkeys(verbs)), []).append(name)
    listed = "; ".join(f"{verbs}: {', '.join(names)}" for verbs, names in by_verbs.items())
    hint = "" if user else " To check Berth's own account, add --as system:serviceaccount:NAMESPACE:NAME."
    cure = f"Grant these, as the Helm chart's roles do.{hint}"
    if all(each.optional for each in refused):
        return Finding(level="warn", seen=f"{who} may not {listed}. Berth does without them.", cure=cure)
    return Finding(level="fail", seen=f"{who} may not {listed}.", cure=cure)


def check_request_crd(api: Api) -> Finding:
    if api.serves(REQUESTS.resource):
        return Finding(level="ok", seen="ProvisioningRequest v1 is served.")
    cure = "To book room, apply the CRD from Cluster Autoscaler's repository. Berth picks it up as it runs."
    return Finding(level="warn", seen="ProvisioningRequest v1 is not served.", cure=cure)


def check_vm_crds(api: Api) -> Finding:
    if not api.serves(VMS.resource):
        return Finding(level="ok", seen="NeonVM is not installed. Only VMs need it.")
    if api.serves(MIGRATIONS.resource):
        return Finding(level="ok", seen="VirtualMachine and VirtualMachineMigration are served.")
    seen = "VirtualMachineMigration is not served, so no VM can be moved off a full node."
    return Finding(level="warn", seen=seen, cure="Apply that CRD from NeonVM's release.")


def check_redis(settings: Settings) -> Finding:
    if not settings.redis_url:
        cure = "For replicas or separate roles, set BERTH_REDIS_URL."
        return Finding(
            level="warn", seen="None is named, so `berth up` would start a private one.", cure=cure
        )
    try:
        version, policy = check(settings.redis_url)
    except UnfitRedis as error:
        seen, cure = (f"{text[0].upper()}{text[1:]}." for text in (error.cause, error.cure))
        return Finding(level="fail", seen=seen, cure=cure)
    seen = f"Version {version} at {masked(settings.redis_url)}, with maxmemory-policy {policy}."
    if policy == "noeviction":
        return Finding(level="ok", seen=seen)
    cure = "Set maxmemory-policy to noeviction, so that no memory limit can cost the ledger a key."
    return Finding(level="warn", seen=seen, cure=cure)


def check_autoscaler(api: Api, settings: Settings) -> Finding:
    if settings.own_classes_only:
        return Finding(level="ok", seen="Berth answers only its own classes, which no autoscaler does.")
    autoscalers = [
        each for each in _commands(api) if "autoscaler" in each[1] or _ANSWERS_REQUESTS.search(each[1])
    ]
    rivals = sorted(
        title
        for title, command in autoscalers
        if _ANSWERS_REQUESTS.search(command)
        and (found[1] if (found := _INSTANCE.search(command)) else "") == settings.processor_instance
    )
    cure = "Run it without --enable-provisioning-requests, or set BERTH_OWN_CLASSES_ONLY=true."
    if rivals:
        seen = f"{rivals[0]} answers the same request classes, and could promise the same room."
        return Finding(level="fail", seen=seen, cure=cure)
    status = api.get("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status")
    if status and not any("cluster-autoscaler" in command for _, command in autoscalers):
        seen = "A Cluster Autoscaler runs outside the cluster, and may answer the same request classes."
        return Finding(level="warn", seen=seen, cure="If it does, set BERTH_OWN_CLASSES_ONLY=true.")
    return Finding(level="ok", seen="No other controller is set to answer Berth's request classes.")


def check_fence(api: Api) -> Finding:
    nodes = [Node.cut(raw) for raw in list_objects(api, NODES.resource)]
    fenced, taint = sum(map(is_fenced, nodes)), f"{FENCE.key}:{FENCE.effect}"
    is_guarded = api.get(_POLICIES.path(name=FENCE_POLICY)) is not None and any(
        each["spec"].get("policyName") == FENCE_POLICY and "Deny" in each["spec"].get("validationActions", ())
        for each in list_objects(api, _BINDINGS)
    )
    apply_policy = f"the admission policy {FENCE_POLICY}, from deploy/fenced-pool.yaml"
    if not fenced:
        cure = f"Taint Berth's nodes {taint}" + ("." if is_guarded else f", and apply {apply_policy}.")
        seen = "No node is fenced, so other schedulers can take booked room."
        return Finding(level="warn", seen=seen, cure=cure)
    tainted = f"{fenced:,} of {counted(len(nodes), 'node')} tainted {taint}"
    if not is_guarded:
        seen = f"{tainted}, but any pod may tolerate that, so their bookings are not enforced."
        return Finding(level="fail", seen=seen, cure=f"Apply {apply_policy}.")
    return Finding(level="ok", seen=f"{tainted}, and {FENCE_POLICY} guards the taint.")


def _title(permission: Permission) -> str:
    """As kubectl names a resource, such as `resourceclaims.resource.k8s.io/status`."""
    plural, slash, subresource = permission.resource.partition("/")
    group = f".{permission.group}" if permission.group else ""
    where = f" in {permission.namespace}" if permission.namespace else ""
    return f"{plural}{group}{slash}{subresource}{where}"


def _deployments(api: Api) -> Iterator[Json]:
    """None for Berth's own account, which may not list them. A rival that runs still shows by its pods."""
    try:
        yield from list_objects(api, _DEPLOYMENTS)
    except ApiError as error:
        if error.status != 403:
            raise


def _commands(api: Api) -> Iterator[tuple[str, str]]:
    """Each container's command line, of Deployments that are scaled up and of pods."""
    pods = list_objects(api, PODS.resource, PODS.field_selector)
    specs = (
        (f"{resource.kind} {qualified(raw['metadata']['namespace'], raw['metadata']['name'])}", raw["spec"])
        for resource, found in ((_DEPLOYMENTS, _deployments(api)), (PODS.resource, pods))
        for raw in found
    )
    for title, spec in specs:
        pod_spec = spec["template"]["spec"] if "template" in spec else spec
        for each in pod_spec["containers"] if spec.get("replicas", 1) else ():
            yield title, " ".join((each.get("image", ""), *each.get("command", ()), *each.get("args", ())))
