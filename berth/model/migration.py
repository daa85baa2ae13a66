"""NeonVM's VirtualMachineMigration."""

from typing import Self

from berth.model.base import Raw, SlimModel, qualified
from berth.model.vm import API_VERSION

CREATED_BY_SCHEDULER = "autoscaling.neon.tech/created-by-scheduler"


class Migration(SlimModel):
    namespace: str
    name: str
    uid: str = ""
    vm: str
    """The VM's key: namespace/name."""
    ours: bool = False
    phase: str = ""
    terminating: bool = False

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata = raw["metadata"]
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata.get("uid", ""),
            vm=qualified(metadata["namespace"], raw["spec"]["vmName"]),
            ours=CREATED_BY_SCHEDULER in (metadata.get("labels") or {}),
            phase=(raw.get("status") or {}).get("phase", ""),
            terminating=bool(metadata.get("deletionTimestamp")),
        )


def migration_for(namespace: str, runner: str, vm: str) -> Raw:
    """The object that Neon's scheduler would create to move this runner's VM."""
    name = f"schedplugin-{runner}"[:253].rstrip("-.")
    return {
        "apiVersion": API_VERSION,
        "kind": "VirtualMachineMigration",
        "metadata": {"name": name, "namespace": namespace, "labels": {CREATED_BY_SCHEDULER: "true"}},
        "spec": {
            "vmName": vm,
            "preventMigrationToSameHost": True,
            "completionTimeout": 3600,
            "incremental": True,
            "autoConverge": True,
            "maxBandwidth": "1Gi",
            "allowPostCopy": False,
        },
    }
