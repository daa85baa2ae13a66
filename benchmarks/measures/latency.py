import statistics
from functools import partial

from benchmarks import load, usage, workloads
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import KUBE_SCHEDULER, against_release, scheduler, schedulers

CASE, MEDIAN = "one pod", "median, ms"
SAMPLES = 50
PAUSE = 0.15  # for the last pod's watch traffic to pass


def run(options, clusters, subject):
    with clusters.fresh(options.nodes) as sandbox, scheduler(subject, sandbox, options) as running:
        usage.settle(*running.pids)
        pods = [workloads.plain(number) for number in range(min(SAMPLES, options.pods))]
        seconds = load.time_each(sandbox.client, pods, PAUSE)
    return {
        MEDIAN: statistics.median(seconds) * 1000,
        "first, ms": seconds[0] * 1000,
        "slowest, ms": max(seconds) * 1000,
    }


def trials(options, clusters):
    return [Trial(CASE, subject, partial(run, options, clusters, subject)) for subject in schedulers(options)]


def targets(results):
    yield Target("median: times kube-scheduler's", results.against(KUBE_SCHEDULER, MEDIAN, CASE), at_most=1.5)
    yield against_release(results, MEDIAN, CASE, at_most=1.5)


MEASURE = Measure("one pod on an idle cluster, from create to bound", trials, targets)
