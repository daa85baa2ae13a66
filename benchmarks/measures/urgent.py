"""One node is full, and others wait. The pod that fills it leaves, and an urgent one must take its place."""

import statistics
from functools import partial

from benchmarks import load, usage, workloads
from benchmarks.burst import await_refusals
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import BERTH, berths, scheduler
from berth_cli.sandbox import objects

MEDIAN, SLOWEST = "median wait, s", "slowest, s"
SAMPLES = 3
_ON_THE_NODE = {"nodeSelector": {objects.HOST: "node-0"}}


def rival(number):
    """It would take the freed room, and leave too little for the urgent pod."""
    return objects.pod(f"parked-{number}", 1, f"{1024 + number}Mi", **_ON_THE_NODE)


CASES = {"others never fit": workloads.unlike_oversized_pod, "others want the same room": rival}


def run(options, clusters, subject, make):
    parked = max(options.parked * 2 // 5, 1)
    with clusters.fresh(options.nodes) as sandbox, scheduler(subject, sandbox, options) as running:
        client, seconds = sandbox.client, []
        client.create_all([workloads.urgent_class("Never"), objects.pod("pod-0", 32, node="node-0")])
        await_refusals(sandbox, map(make, range(parked)))
        for number in range(1, SAMPLES + 1):
            await_refusals(
                sandbox, [workloads.plain(number, "32", priorityClassName="urgent", **_ON_THE_NODE)]
            )
            usage.settle(*running.pids)
            seconds.append(load.time_succession(client, f"pod-{number - 1}", f"pod-{number}"))
            taken = client.list("Pod", fieldSelector="spec.nodeName=node-0")
            assert len(taken) == 1, f"{len(taken)} pods have the room of one"
    return {MEDIAN: statistics.median(seconds), SLOWEST: max(seconds), "parked pods": parked}


def trials(options, clusters):
    for case, make in CASES.items():
        for subject in berths(options):
            if make is not rival or subject == BERTH:  # the release gives the room to a rival
                yield Trial(case, subject, partial(run, options, clusters, subject, make))


def targets(results):
    for case in results.cases:
        yield Target(f"{case}: {SLOWEST}", results.median(SLOWEST, case), at_most=1)


MEASURE = Measure(
    "an urgent pod's wait for freed room, behind two fifths of the parked pods", trials, targets
)
