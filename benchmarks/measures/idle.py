from functools import partial

from benchmarks import usage
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import scheduler, schedulers

CASE, SHARE = "idle", "% of a core"


def run(options, clusters, subject):
    with clusters.fresh(options.nodes) as sandbox, scheduler(subject, sandbox, options) as running:
        usage.settle(*running.pids)
        return {SHARE: usage.core_share(options.seconds, *running.pids) * 100}


def trials(options, clusters):
    return [Trial(CASE, subject, partial(run, options, clusters, subject)) for subject in schedulers(options)]


def targets(results):
    yield Target(SHARE, results.median(SHARE, CASE), at_most=5)


MEASURE = Measure("CPU of all processes, Redis and Flower too, while nothing happens", trials, targets)
