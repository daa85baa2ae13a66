"""The features that a node must list in `status.declaredFeatures` before some pods may go there."""

from berth.model.base import Raw

RESTART_ALL = "RestartAllContainersOnContainerExits"
HOST_NETWORK_USERS = "UserNamespacesHostNetworkSupport"
BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"


def declared_features(status: Raw) -> tuple[str, ...]:
    """Only those that a pod can need."""
    declared = status.get("declaredFeatures") or ()
    return tuple(each for each in (RESTART_ALL, HOST_NETWORK_USERS, BIND_MOUNT_OPTIONS) if each in declared)


def needed_features(spec: Raw) -> list[str]:
    needed = set()
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        needed.add(HOST_NETWORK_USERS)
    for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
        for rule in container.get("restartPolicyRules") or ():
            if rule.get("action") == "RestartAllContainers":
                needed.add(RESTART_ALL)
        for mount in container.get("volumeMounts") or ():
            if mount.get("bindMountOptions"):
                needed.add(BIND_MOUNT_OPTIONS)
    return sorted(needed)
