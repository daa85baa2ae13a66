"""Plays NeonVM's controller: runner pods, mirroring, and the steps of a migration."""

import threading

from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.objects import HOST, runner_pod

MIGRATION = "VirtualMachineMigration"


class Controller:
    """While `mirroring`, each runner pod's labels and annotations are its VM's, and nothing else."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.mirroring = True
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._mirror_on)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def run(self, machine, name=None, **options):
        """Creates the VM and its runner, which it returns."""
        return self.cluster.create(runner_pod(self.cluster.create(machine), name, **options))

    def begin(self, migration):
        """Marks the source and creates the target, `<vm>-target`."""
        name = migration["spec"]["vmName"]
        machine = self.cluster.get("VirtualMachine", name)
        owner = {key: migration[key] for key in ("apiVersion", "kind")}
        owner |= {key: migration["metadata"][key] for key in ("name", "uid")}
        apart = {"labelSelector": {"matchLabels": {"vm.neon.tech/name": name}}, "topologyKey": HOST}
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        target = runner_pod(machine, f"{name}-target", affinity=affinity)
        (vm_owner,) = target["metadata"]["ownerReferences"]
        self.set_owners(f"{name}-runner", [vm_owner, owner])
        target["metadata"]["ownerReferences"] = [
            vm_owner | {"controller": False},
            owner | {"controller": True},
        ]
        self.cluster.patch_status(MIGRATION, owner["name"], {"phase": "Running"})
        return self.cluster.create(target)

    def end(self, migration, phase):
        name = migration["spec"]["vmName"]
        stays, goes = f"{name}-target", f"{name}-runner"
        if phase != "Succeeded":
            stays, goes = goes, stays
        self.release(stays)
        self.cluster.delete("Pod", goes)
        self.cluster.patch_status(MIGRATION, migration["metadata"]["name"], {"phase": phase})

    def release(self, pod):
        """Makes the pod an ordinary runner."""
        vm_owner = self.cluster.get("Pod", pod)["metadata"]["ownerReferences"][0]
        self.set_owners(pod, [vm_owner | {"controller": True}])

    def set_owners(self, pod, owners):
        self.cluster.patch("Pod", pod, {"metadata": {"ownerReferences": owners}})

    def _mirror_on(self):
        while not self._stopping.wait(0.3):
            if self.mirroring:
                self._mirror()

    def _mirror(self):
        machines = {each["metadata"]["uid"]: each for each in self.cluster.list("VirtualMachine")}
        for pod in self.cluster.list("Pod", labelSelector="vm.neon.tech/name"):
            metadata = pod["metadata"]
            if not (machine := machines.get(metadata["ownerReferences"][0]["uid"])):
                continue
            wanted = runner_pod(machine)["metadata"]
            changes = {
                part: dict.fromkeys(metadata.get(part, ())) | wanted[part]
                for part in ("labels", "annotations")
                if metadata.get(part, {}) != wanted[part]
            }
            try:
                if changes:
                    changes["resourceVersion"] = metadata["resourceVersion"]
                    self.cluster.patch("Pod", metadata["name"], {"metadata": changes}, metadata["namespace"])
            except Refused as refusal:
                if refusal.status not in (404, 409):
                    raise
