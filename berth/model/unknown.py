"""Spots what Berth does not understand in a pod, so that the pod waits instead of being misplaced.

A field that a later Kubernetes adds may bear on placement, so only listed ones pass. A field that is listed
by its name alone may hold anything: it is plain data, or only says what happens once the pod runs.
"""

from berth.model.base import Raw
from berth.model.constraints import PREFERRED, REQUIRED

Known = dict[str, "Known | tuple[str, ...] | None"]
"""For each field of an object: its own fields, the values that it may have, or None for anything."""

_MOST_NAMED = 5


def _fields(names: str = "", /, **checked: "Known | tuple[str, ...]") -> Known:
    return {**dict.fromkeys(names.split()), **checked}


_REQUIREMENT = _fields("key values", operator=("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))
_SELECTOR = _fields("matchLabels", matchExpressions=_REQUIREMENT)
_NODE_TERM = _fields(matchExpressions=_REQUIREMENT, matchFields=_REQUIREMENT)
NODE_AFFINITY: Known = {
    REQUIRED: _fields(nodeSelectorTerms=_NODE_TERM),
    PREFERRED: _fields("weight", preference=_NODE_TERM),
}
_POD_TERM = _fields(
    "matchLabelKeys mismatchLabelKeys namespaces topologyKey",
    labelSelector=_SELECTOR,
    namespaceSelector=_SELECTOR,
)
_POD_AFFINITY: Known = {REQUIRED: _POD_TERM, PREFERRED: _fields("weight", podAffinityTerm=_POD_TERM)}
_SPREAD = _fields(
    "matchLabelKeys maxSkew minDomains topologyKey",
    labelSelector=_SELECTOR,
    nodeAffinityPolicy=("Honor", "Ignore"),
    nodeTaintsPolicy=("Honor", "Ignore"),
    whenUnsatisfiable=("DoNotSchedule", "ScheduleAnyway"),
)

_RESOURCES = _fields("limits requests", claims=_fields("name request"))
_SECURITY = "appArmorProfile runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile windowsOptions"
_CONTAINER = _fields(
    """
    args command env envFrom image imagePullPolicy lifecycle livenessProbe name readinessProbe startupProbe
    stdin stdinOnce terminationMessagePath terminationMessagePolicy tty workingDir
    """,
    ports=_fields("containerPort hostIP hostPort name protocol"),
    resizePolicy=_fields("resourceName restartPolicy"),
    resources=_RESOURCES,
    restartPolicy=("Always", "Never", "OnFailure"),
    restartPolicyRules=_fields("exitCodes", action=("Restart", "RestartAllContainers")),
    securityContext=_fields(
        f"{_SECURITY} allowPrivilegeEscalation capabilities privileged procMount readOnlyRootFilesystem"
    ),
    volumeDevices=_fields("devicePath name"),
    volumeMounts=_fields(
        "bindMountOptions mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr"
    ),
)

_CLAIM_SPEC = _fields(
    "accessModes dataSource dataSourceRef storageClassName volumeAttributesClassName volumeMode volumeName",
    resources=_fields("limits requests"),
    selector=_SELECTOR,
)
# Listed by name alone: files that come from the API server, and in-tree drivers, which get no new fields.
_VOLUME = _fields(
    """
    name configMap downwardAPI projected secret
    awsElasticBlockStore azureDisk azureFile cephfs cinder fc flexVolume flocker gcePersistentDisk gitRepo
    glusterfs iscsi nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume
    """,
    csi=_fields("driver fsType nodePublishSecretRef readOnly volumeAttributes"),
    emptyDir=_fields("medium mode sizeLimit"),
    ephemeral=_fields(volumeClaimTemplate=_fields("metadata", spec=_CLAIM_SPEC)),
    hostPath=_fields("path type"),
    image=_fields("pullPolicy reference"),
    persistentVolumeClaim=_fields("claimName readOnly"),
)

_CLAIM_SOURCE = "resourceClaimName resourceClaimTemplateName"
POD_SPEC = _fields(
    """
    activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks
    ephemeralContainers evictionResponders hostAliases hostIPC hostNetwork hostPID hostUsers hostname
    hostnameOverride imagePullSecrets nodeName nodeSelector overhead priority priorityClassName readinessGates
    restartPolicy runtimeClassName schedulerName serviceAccount serviceAccountName setHostnameAsFQDN
    shareProcessNamespace subdomain terminationGracePeriodSeconds
    """,
    affinity=_fields(nodeAffinity=NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    os=_fields("name"),
    preemptionPolicy=("Never", "PreemptLowerPriority"),
    resourceClaims=_fields(f"name {_CLAIM_SOURCE}", source=_fields(_CLAIM_SOURCE)),  # `source` is 1.30's
    resources=_RESOURCES,
    schedulingGates=_fields("name"),
    securityContext=_fields(
        f"""
        {_SECURITY} fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups
        supplementalGroupsPolicy sysctls
        """
    ),
    tolerations=_fields("effect key tolerationSeconds value", operator=("Equal", "Exists")),
    topologySpreadConstraints=_SPREAD,
    volumes=_VOLUME,
)


def unknown_features(spec: Raw) -> str:
    """A sentence that names the fields at fault, or nothing."""
    if not (paths := unknown_in(spec, POD_SPEC)):
        return ""
    named = ", ".join(f"spec{path}" for path in sorted(paths)[:_MOST_NAMED])
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return f"Berth does not support {named}{more}"


def unknown_in(part: object, known: Known) -> list[str]:
    """The paths of the fields and values that are not listed. It runs for every pod."""
    paths = []
    if isinstance(part, dict):
        for name, value in part.items():
            if (inner := known.get(name, ())) is None:
                continue
            if isinstance(inner, dict):
                if value and (below := unknown_in(value, inner)):
                    paths += [f".{name}{path}" for path in below]
            # An empty field is unset, except a volume's source, which says what it is by its name.
            elif (value or (value == {} and known is _VOLUME)) and value not in inner:
                paths.append(f".{name}")
    elif isinstance(part, list):
        for index, each in enumerate(part):
            if below := unknown_in(each, known):
                paths += [f"[{index}]{path}" for path in below]
    return paths
