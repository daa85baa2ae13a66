from contextlib import nullcontext
from functools import partial

from benchmarks.burst import EVENTS, OWN_CPU, RATE, RATE_WITH_EVENTS, burst
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import CEILING, KUBE_SCHEDULER, against_release, scheduler
from benchmarks.workloads import WORKLOADS

SPEED_UPS = {"plain": 1.3, "spread": 2.7, "anti-affinity": 3.3, "indexed": 3.3, "mixed": 1.3}


def run(options, clusters, workload, subject):
    with (
        clusters.fresh(options.nodes) as sandbox,
        nullcontext() if subject == CEILING else scheduler(subject, sandbox, options) as running,
    ):
        return burst(sandbox, running, [WORKLOADS[workload](number) for number in range(options.pods)])


def trials(options, clusters):
    for workload in options.workloads:
        for subject in options.subjects:
            yield Trial(workload, subject, partial(run, options, clusters, workload, subject))


def targets(results):
    for case in results.cases:
        times = results.against(KUBE_SCHEDULER, RATE_WITH_EVENTS, case)
        yield Target(f"{case}: times kube-scheduler, to the last Event", times, at_least=SPEED_UPS[case])
        yield against_release(results, RATE, case, at_least=1)
        yield against_release(results, OWN_CPU, case, at_most=0.75)
        yield Target(f"{case}: share of the ceiling", results.against(CEILING, RATE, case), at_least=0.8)
        yield Target(f"{case}: {EVENTS}", results.median(EVENTS, case), at_least=1)


MEASURE = Measure("pods from 16 clients, from the first create to the last Event or Binding", trials, targets)
