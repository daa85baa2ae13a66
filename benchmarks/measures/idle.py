from functools import partial

from benchmarks import usage
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import against_release, scheduler, schedulers

CASE, SHARE, MEMORY = "idle", "% of a core", "all processes, MB"


def run(options, clusters, subject):
    with clusters.fresh(options.nodes) as sandbox, scheduler(subject, sandbox, options) as running:
        usage.settle(*running.pids)
        return {
            SHARE: usage.core_share(options.seconds, *running.pids) * 100,
            MEMORY: usage.proportional_megabytes(*running.pids),
            "processes": len(usage.family(*running.pids)),
        }


def trials(options, clusters):
    return [Trial(CASE, subject, partial(run, options, clusters, subject)) for subject in schedulers(options)]


def targets(results):
    yield Target(SHARE, results.median(SHARE, CASE), at_most=5)
    yield against_release(results, SHARE, CASE, at_most=1.5)
    yield against_release(results, MEMORY, CASE, at_most=2)


MEASURE = Measure(
    "CPU and memory of all processes, Redis and Flower too, while nothing happens", trials, targets
)
