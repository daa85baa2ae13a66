"""Spots what Berth does not understand in a pod, so that the pod waits instead of being misplaced."""

from collections.abc import Iterator

from berth.model.base import Raw
from berth.model.storage.mounts import KNOWN_SOURCES

# A field that a later Kubernetes adds may bear on placement, so only listed ones pass.
SPEC_FIELDS = frozenset(
    """
    activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
    enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname
    hostnameOverride imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy
    priority priorityClassName readinessGates resourceClaims resources restartPolicy runtimeClassName
    schedulerName schedulingGates securityContext serviceAccount serviceAccountName setHostnameAsFQDN
    shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations topologySpreadConstraints
    volumes
    """.split()  # noqa: SIM905
)
_RULE_FIELDS = frozenset(
    """
    key labelSelector matchExpressions matchFields matchLabelKeys matchLabels maxSkew minDomains
    mismatchLabelKeys namespaceSelector namespaces nodeAffinity nodeAffinityPolicy nodeSelectorTerms
    nodeTaintsPolicy operator podAffinity podAffinityTerm podAntiAffinity preference
    preferredDuringSchedulingIgnoredDuringExecution requiredDuringSchedulingIgnoredDuringExecution
    topologyKey values weight whenUnsatisfiable
    """.split()  # noqa: SIM905
)
_RULE_CHOICES = {
    "operator": ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
    "whenUnsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
    "nodeAffinityPolicy": ("Honor", "Ignore"),
    "nodeTaintsPolicy": ("Honor", "Ignore"),
}


def unknown_features(spec: Raw) -> str:
    """A sentence that names the fields at fault, or nothing."""
    fields = [f"spec.{name}" for name in sorted(spec.keys() - SPEC_FIELDS) if spec[name]]
    fields += [
        f"spec.tolerations[{index}].operator"
        for index, toleration in enumerate(spec.get("tolerations") or ())
        if toleration.get("operator") not in (None, "", "Equal", "Exists")
    ]

    fields += [
        f"spec.volumes[{index}].{source}"
        for index, volume in enumerate(spec.get("volumes") or ())
        for source in sorted(volume.keys() - KNOWN_SOURCES - {"name"})
    ]

    for name in ("affinity", "topologySpreadConstraints"):
        if name in spec:
            fields += unknown_in_rule(spec[name], f"spec.{name}")

    return f"Berth does not support {', '.join(fields)}" if fields else ""


def unknown_in_rule(part: object, path: str) -> Iterator[str]:
    if isinstance(part, list):
        for index, each in enumerate(part):
            yield from unknown_in_rule(each, f"{path}[{index}]")
    elif isinstance(part, dict):
        for name, value in part.items():
            if value and (name not in _RULE_FIELDS or value not in _RULE_CHOICES.get(name, (value,))):
                yield f"{path}.{name}"
            elif name != "matchLabels":
                yield from unknown_in_rule(value, f"{path}.{name}")
