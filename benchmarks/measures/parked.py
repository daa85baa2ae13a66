from functools import partial

from benchmarks import load, usage, workloads
from benchmarks.burst import RATE, await_refusals
from benchmarks.measure import Measure, Target, Trial, ratio
from benchmarks.subjects import against_release, berths, scheduler

WITHOUT, ALIKE, UNLIKE = "none parked", "many parked, of 20 shapes", "many parked, no two alike"
_WARM_UP = 1000


def run(options, clusters, subject, parked, make=workloads.oversized_pod):
    with clusters.fresh(options.nodes) as sandbox, scheduler(subject, sandbox, options) as running:
        await_refusals(sandbox, map(make, range(parked)))
        pods = [workloads.plain(number) for number in range(options.pods)]
        load.time_pods(sandbox.client, pods[:_WARM_UP], churn=True)  # or only parking would warm things up
        usage.settle(*running.pids, sandbox.api_server.process.pid)
        return {RATE: len(pods) / load.time_pods(sandbox.client, pods, churn=True), "parked pods": parked}


def trials(options, clusters):
    cases = {
        WITHOUT: [0],
        ALIKE: [options.parked],
        UNLIKE: [options.parked, workloads.unlike_oversized_pod],
    }
    for case, parked in cases.items():
        for subject in berths(options):
            yield Trial(case, subject, partial(run, options, clusters, subject, *parked))


def targets(results):
    for case in (ALIKE, UNLIKE):
        slowing = ratio(results.median(RATE, WITHOUT), results.median(RATE, case))
        yield Target(f"{case}: times the time with none parked", slowing, at_most=1.1)
    for case in results.cases:
        yield against_release(results, RATE, case, at_least=0.9)


MEASURE = Measure("pods that come and go, while others wait for room that never comes", trials, targets)
