"""Short ways to make requests and to read how they were answered."""

from collections import Counter

from berth.model.hold import HoldState
from berth.model.requests.record import read_record
from berth_cli.sandbox.objects import pod_template, request
from tests.support.waiting import eventually

KIND = "ProvisioningRequest"
QUICK_REBUILD = {"lease_duration": 2, "write_timeout": 1}


def ask(cluster, name, count, cpu=1, *, template=None, **options):
    """Creates a template and a request for `count` of its pods."""
    cluster.create(pod_template(f"{name}-pods", cpu, **(template or {})))
    return cluster.create(request(name, {f"{name}-pods": count}, **options))


def answer(cluster, name, type="Provisioned", status="True"):
    """Waits for the condition to have that status, and gives it."""
    return eventually(
        lambda: (found := cluster.condition(KIND, name, type)).get("status") == status and found
    )


def conditions(cluster, name):
    return {each["type"]: each["status"] for each in status(cluster, name).get("conditions", ())}


def status(cluster, name):
    return cluster.get(KIND, name).get("status", {})


def recorded(cluster, name):
    """How many slots the status has on each node."""
    booking = read_record(status(cluster, name).get("provisioningClassDetails", {}))
    return Counter(slot.node for slot in booking.slots) if booking else Counter()


def slots(berth):
    """How many slots the ledger holds on each node, those that wait to be recorded included."""
    return Counter(hold.node for hold in berth.snapshot().holds.values() if hold.state is HoldState.SLOT)


def refused(cluster, pod):
    return eventually(lambda: cluster.condition("Pod", pod, "PodScheduled").get("status") == "False")


def settled(berth):
    """Waits until Berth has nothing left to do for requests."""
    berth.wait_idle("requests")
