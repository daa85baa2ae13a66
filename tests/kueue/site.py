"""What a scenario does and reads on a cluster that has Kueue, the Job controller and Berth."""

import contextlib
import os
import subprocess
from collections import Counter

from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.kubelet import EXIT_CODE, RUN_SECONDS
from berth_cli.sandbox.replica import Replica, clean_environment
from tests.support.processes import ROOT
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
RACK = "example.com/rack"
KUEUE = "kueue.x-k8s.io"
REQUEST = "ProvisioningRequest"
_WORK = ("Job", "Pod", "Workload", REQUEST, "PodTemplate")
_QUEUES = (
    *("LocalQueue", "ClusterQueue", "AdmissionCheck", "ProvisioningRequestConfig", "ResourceFlavor"),
    *("Topology", "WorkloadPriorityClass", "Node"),
)


def gpu_pod(name="", gpus=1, cpu=1, **options):
    return objects.pod(name, cpu, resources={GPU: gpus} if gpus else None, restartPolicy="Never", **options)


class Site:
    def __init__(self, cluster, directory):
        self.cluster, self._directory = cluster, directory
        self.berth = None

    def start_berth(self):
        log, redis_url = self._directory / "berth.log", self.cluster.sandbox.redis_url
        self.berth = Replica(self.cluster.kubeconfig, log, redis_url=redis_url, workers=1)
        self.berth.wait_ready()

    def run(self, commands):
        """Runs shell commands from the top of the repository, as a reader of the guide would."""
        env = clean_environment() | {
            "PATH": f"{self.cluster.sandbox.bin}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": str(self.cluster.kubeconfig),
            "KUBECACHEDIR": str(self._directory / "kubectl"),
        }
        done = subprocess.run(["sh", "-exc", commands], cwd=ROOT, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def prepare(self, nodes, *examples):
        """Makes nodes of 4 GPUs and 32 CPUs, two to a rack, and applies setup.yaml and these examples."""
        for index in range(nodes):
            self.add_node(index)
        self.run(
            "kubectl apply" + "".join(f" -f examples/kueue/{each}" for each in ("setup.yaml", *examples))
        )

    def add_node(self, index):
        labels = {RACK: f"rack-{index // 2}", "kubernetes.io/os": "linux"}
        self.cluster.create(objects.node(f"gpu-{index}", 32, "256Gi", resources={GPU: 4}, labels=labels))

    def configure(self, **spec):
        self.cluster.patch("ProvisioningRequestConfig", "berth", {"spec": spec})

    def submit(self, name, count, model=None, *, queue="training", priority=None, **parameters):
        labels = {f"{KUEUE}/queue-name": queue} | ({f"{KUEUE}/priority-class": priority} if priority else {})
        job = objects.job(name, model or gpu_pod(), count, labels=labels)
        job["metadata"]["annotations"] = {f"provreq.{KUEUE}/{key}": text for key, text in parameters.items()}
        self.cluster.create(job)

    def submit_group(self, name, pods, queue="training", size=None):
        for pod in pods:
            pod["metadata"]["labels"] |= {f"{KUEUE}/queue-name": queue, f"{KUEUE}/pod-group-name": name}
            pod["metadata"]["annotations"][f"{KUEUE}/pod-group-total-count"] = str(size or len(pods))
            self.cluster.create(pod)

    def end(self, pod, exit_code=0):
        annotations = {RUN_SECONDS: "0", EXIT_CODE: str(exit_code)}
        self.cluster.patch("Pod", pod, {"metadata": {"annotations": annotations}})

    def running(self, name):
        """The node of each running pod of a Job or a pod group, by the pod's name."""
        return {
            pod["metadata"]["name"]: pod["spec"]["nodeName"]
            for pod in self.cluster.list("Pod", fieldSelector="status.phase=Running")
            if name in map(pod["metadata"].get("labels", {}).get, ("job-name", f"{KUEUE}/pod-group-name"))
            and "deletionTimestamp" not in pod["metadata"]
        }

    def runs(self, name, count):
        return eventually(lambda: len(found := self.running(name)) == count and found)

    def racks(self, nodes):
        return {self.cluster.get("Node", name)["metadata"]["labels"][RACK] for name in nodes}

    def workload(self, name):
        """That of a Job or a pod group. Raises LookupError while there is none."""
        return {_job_of(each): each for each in self.cluster.list("Workload")}[name]

    def check(self, name):
        return self.workload(name)["status"]["admissionChecks"][0]

    def request(self, name):
        uid = self.workload(name)["metadata"]["uid"]
        return {each["metadata"]["ownerReferences"][0]["uid"]: each for each in self.cluster.list(REQUEST)}[
            uid
        ]

    def waits(self, name):
        """Waits until Kueue shows Berth's refusal, and gives its words."""

        def refusal():
            assert condition(self.request(name), "Provisioned")["status"] == "False"
            return (check := self.check(name))["state"] == "Pending" and check["message"]

        message = eventually(refusal)
        assert not self.running(name)
        return message

    def overfilled(self):
        """The nodes whose pods ask for more GPUs than they have."""
        free = Counter[str]()
        for node in self.cluster.list("Node"):
            free[node["metadata"]["name"]] = int(node["status"]["allocatable"].get(GPU, 0))
        for pod in self.cluster.list("Pod", fieldSelector="status.phase=Running"):
            free[pod["spec"]["nodeName"]] -= int(
                pod["spec"]["containers"][0]["resources"]["requests"].get(GPU, 0)
            )
        return [name for name, left in free.items() if left < 0]

    def describe(self):
        """The Workloads, requests and pods with their conditions, for the report of a failure."""
        lines = []
        for kind in ("Workload", REQUEST, "Pod"):
            for each in self.cluster.list(kind)[:20]:
                spec, status = each["spec"], each.get("status", {})
                where = [spec.get("nodeName"), spec.get("nodeSelector"), status.get("phase")]
                lines.append(" ".join(map(str, filter(None, [kind, each["metadata"]["name"], *where]))))
                lines += [
                    f"    {c['type']}={c['status']} {c.get('reason', '')}: {c.get('message', '')}"
                    for c in status.get("conditions", ())
                    if kind != "Pod" or (c["type"], c["status"]) == ("PodScheduled", "False")
                ]
        return "\n".join(lines)

    def clear(self):
        """Deletes through the API, so that Kueue empties its caches as it would on a cluster."""
        for kinds in (_WORK, _QUEUES):
            eventually(lambda kinds=kinds: not sum(map(self._delete_all, kinds)))

    def _delete_all(self, kind):
        found = self.cluster.list(kind)
        for name in (each["metadata"]["name"] for each in found):
            with contextlib.suppress(Refused):  # its controller was quicker
                options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                self.cluster.call("DELETE", self.cluster.path(kind, name), options)
                if kind in _WORK:
                    self.cluster.patch(kind, name, {"metadata": {"finalizers": None}})
        return len(found)


def condition(item, type):
    return {each["type"]: each for each in item["status"]["conditions"]}[type]


def _job_of(workload):
    metadata = workload["metadata"]
    jobs = [owner["name"] for owner in metadata.get("ownerReferences", ()) if owner["kind"] == "Job"]
    return jobs[0] if jobs else metadata["name"]
