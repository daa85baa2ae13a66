from functools import partial

from benchmarks import load, usage, workloads
from benchmarks.burst import RATE, count_events, wait_for_count
from benchmarks.measure import Measure, Target, Trial, ratio
from benchmarks.subjects import BERTH, berth

WITHOUT, WITH = "none parked", "many parked"
_WARM_UP = 1000


def run(options, clusters, parked):
    with clusters.fresh(options.nodes) as sandbox, berth(sandbox, options) as running:
        load.create(sandbox.client, map(workloads.oversized_pod, range(parked)))
        refused = wait_for_count(lambda: count_events(sandbox), parked, patience=load.STALL_SECONDS)
        assert refused >= parked, f"only {refused} of {parked} pods were refused"
        pods = [workloads.plain(number) for number in range(options.pods)]
        load.time_pods(sandbox.client, pods[:_WARM_UP], churn=True)  # or only parking would warm things up
        usage.settle(*running.pids, sandbox.api_server.process.pid)
        return {RATE: len(pods) / load.time_pods(sandbox.client, pods, churn=True), "parked pods": parked}


def trials(options, clusters):
    yield Trial(WITHOUT, BERTH, partial(run, options, clusters, 0))
    yield Trial(WITH, BERTH, partial(run, options, clusters, options.parked))


def targets(results):
    slowing = ratio(results.median(RATE, WITHOUT), results.median(RATE, WITH))
    yield Target("time for the other pods: times that with none parked", slowing, at_most=1.2)


MEASURE = Measure("pods that come and go, while others wait for room that never comes", trials, targets)
