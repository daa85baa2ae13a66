"""Spots what Berth does not understand in a pod, so that the pod waits instead of being misplaced."""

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

    return f"Berth does not support {', '.join(fields)}" if fields else ""
