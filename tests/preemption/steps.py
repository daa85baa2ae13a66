"""What the tests on a real API server do and look at."""

from berth_cli.sandbox.objects import node
from state import queue as queues
from tasks.drain import Tally
from tests.preemption.objects import ranked
from tests.support.waiting import eventually

WAITING = "preemption: not eligible due to a terminating pod on the nominated node."


def terminating(cluster):
    return {
        each["metadata"]["name"] for each in cluster.list("Pod") if "deletionTimestamp" in each["metadata"]
    }


def nominated(cluster, name):
    return cluster.get("Pod", name)["status"].get("nominatedNodeName")


def refusal(cluster, name):
    return cluster.condition("Pod", name, "PodScheduled").get("message", "")


def start_waiting(cluster, berth, **settings):
    """`urgent` waits for `victim` on a. Were it to preempt again, it would find `spare` on b."""
    cluster.create_all(
        [node("a"), node("b"), ranked("victim", 2, "low", "a"), ranked("spare", 4, "mid", "b")]
    )
    berth.start(**settings)
    cluster.create(ranked("urgent", 4, "high"))
    eventually(lambda: refusal(cluster, "urgent").endswith(WAITING) and terminating(cluster))


def take(berth, queue, lease=600):
    """Plays a worker that takes what is about to be queued."""
    eventually(lambda: berth.status().queues[queue.name].active)
    return queues.take(berth.host.store(), queue, 100, lease)


def run(berth, attempt, queue, batch):
    with berth.host.runtime() as runtime:
        queues.settle(runtime.store, queue, batch.owner, attempt(runtime, batch, Tally()))
