"""A cluster with one of each thing that a release stores. Each has a pool of nodes to itself."""

import json

from berth.kube.providers.sandbox import GROUP_LABEL, sandbox_group
from berth.model.requests.order import ORDER
from berth.model.requests.record import read_record
from berth_cli.sandbox.agent import Agent, Size
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, node, pod, pod_template, request, runner_pod, vm
from tests.support.waiting import eventually

SETTINGS = {"workers": 1, "provider": "sandbox"}


def inside(pool):
    return {"nodeSelector": {"pool": pool}}


class Scene:
    """The pods `stranger` and `squeezer` wait: one for booked room, the other for a VM's permitted room."""

    def __init__(self, cluster, replica):
        self._cluster = cluster
        self._consumers = 0
        self.book("booked", 8)
        self.consume("booked", 2)
        self.refuse("stranger", 1, "booked")

        capacity = {"cpu": "4", "memory": "16Gi", "labels": "pool=ordered"}
        cluster.create(sandbox_group("slow", "kube-system", capacity, delay=3600))
        cluster.create(pod_template("ordered", 4, **inside("ordered")))
        cluster.create(request("ordered", {"ordered": 2}, request_class=ATOMIC_SCALE_UP))
        eventually(lambda: self.ordered() == 2)

        self.add_nodes("vms", 1, cpu=8)
        machine = cluster.create(vm("db", max_cpu=8, max_slots=8, autoscaling=True, **inside("vms")))
        runner = cluster.create(runner_pod(machine))
        eventually(lambda: cluster.node_of("db-runner"))
        self.agent = Agent(cluster, replica.url, runner)
        eventually(lambda: self.agent.ask(Size(6)) == Size(6))  # and the guest stays at 1
        self.refuse("squeezer", 3, "vms")

    def add_nodes(self, pool, count, cpu=4, labels=None):
        labels = {"pool": pool, **(labels or {})}
        self._cluster.create_all(node(f"{pool}-{number}", cpu, labels=labels) for number in range(count))

    def book(self, name, cpus):
        """Books all of a new pool."""
        self.add_nodes(name, cpus // 4)
        self._cluster.create(pod_template(name, 1, **inside(name)))
        self._cluster.create(request(name, {name: cpus}))
        eventually(lambda: self.is_provisioned(name))

    def consume(self, name, count, cpu=1, **options):
        first, self._consumers = self._consumers, self._consumers + count
        names = {f"consumer-{number}" for number in range(first, self._consumers)}
        self._cluster.create_all(pod(each, cpu, consumes=name, **inside(name), **options) for each in names)
        eventually(lambda: names <= self._cluster.placements().keys())

    def refuse(self, name, cpu, pool):
        self._cluster.create(pod(name, cpu, **inside(pool)))
        assert eventually(lambda: self._cluster.condition("Pod", name, "PodScheduled"))["status"] == "False"

    def deliver(self):
        """Plays the cloud."""
        self.add_nodes("ordered", self.ordered(), labels={GROUP_LABEL: "slow"})
        eventually(lambda: self.is_provisioned("ordered"))

    def is_provisioned(self, name):
        return self._cluster.condition("ProvisioningRequest", name, "Provisioned").get("status") == "True"

    def ordered(self):
        return int(self._cluster.get("ConfigMap", "slow", "kube-system")["data"]["replicas"])

    def stored(self):
        """The booking and the order, each of which would differ if it were made again."""
        booked, ordered = (
            self._cluster.get("ProvisioningRequest", name)["status"]["provisioningClassDetails"]
            for name in ("booked", "ordered")
        )
        return read_record(booked), json.loads(ordered[ORDER])["id"]
