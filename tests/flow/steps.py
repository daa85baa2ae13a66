"""Short ways to see what becomes of a pod."""

from berth_cli.sandbox.objects import pod
from tests.support.waiting import eventually


def refusal(cluster, name):
    """What the pod has been told, or "" until then."""
    return cluster.condition("Pod", name, "PodScheduled").get("message", "")


def binds(cluster, name, **options):
    """Creates a pod, and waits for its node."""
    cluster.create(pod(name, **options))
    return eventually(lambda: cluster.node_of(name))
