from functools import partial

from benchmarks import load, usage, workloads
from benchmarks.burst import RATE, count_events, wait_for_count
from benchmarks.measure import Measure, Target, Trial, ratio
from benchmarks.subjects import BERTH, berth

WITHOUT, ALIKE, UNLIKE = "none parked", "many parked, of 20 shapes", "many parked, no two alike"
_WARM_UP = 1000


def run(options, clusters, parked, make=workloads.oversized_pod):
    with clusters.fresh(options.nodes) as sandbox, berth(sandbox, options) as running:
        load.create(sandbox.client, map(make, range(parked)))
        refused = wait_for_count(lambda: count_events(sandbox), parked, patience=load.STALL_SECONDS)
        assert refused >= parked, f"only {refused} of {parked} pods were refused"
        pods = [workloads.plain(number) for number in range(options.pods)]
        load.time_pods(sandbox.client, pods[:_WARM_UP], churn=True)  # or only parking would warm things up
        usage.settle(*running.pids, sandbox.api_server.process.pid)
        return {RATE: len(pods) / load.time_pods(sandbox.client, pods, churn=True), "parked pods": parked}


def trials(options, clusters):
    yield Trial(WITHOUT, BERTH, partial(run, options, clusters, 0))
    yield Trial(ALIKE, BERTH, partial(run, options, clusters, options.parked))
    yield Trial(
        UNLIKE, BERTH, partial(run, options, clusters, options.parked, workloads.oversized_indexed_pod)
    )


def targets(results):
    for case in (ALIKE, UNLIKE):
        slowing = ratio(results.median(RATE, WITHOUT), results.median(RATE, case))
        yield Target(f"{case}: times the time with none parked", slowing, at_most=1.2)


MEASURE = Measure("pods that come and go, while others wait for room that never comes", trials, targets)
