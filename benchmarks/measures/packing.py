"""The share of a production cluster's GPUs that is in use once pods that ask for all of them have come.

No scheduler is told anything of the list of pods in advance. Nothing here is timed.
"""

import statistics
from collections import Counter
from functools import partial
from typing import NamedTuple

from benchmarks import checks, packers
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import BERTH, KUBE_SCHEDULER
from benchmarks.trace import WHOLE, Trace
from berth_cli.sandbox.kube_scheduler import kube_scheduler

MEAN, LOWEST, HIGHEST = "GPUs in use, mean %", "lowest seed, %", "highest seed, %"
_BURSTS = 40
"""To reach 100% of demand: about 200 pods each on the real trace."""


class Case(NamedTuple):
    pod_list: str
    shared: bool = False
    pods_end: bool = False
    target: float | None = None
    """With shared GPUs, it is the figure that Weng et al. publish for their policy, FGD."""


CASES = {
    "whole-default": Case("default", target=99),
    "whole-cpu250": Case("cpu250", target=99),
    "whole-multigpu50": Case("multigpu50", target=99),
    "ending-multigpu50": Case("multigpu50", pods_end=True),
    "shared-default": Case("default", shared=True, target=95.23),
    "shared-cpu250": Case("cpu250", shared=True, target=93.20),
    "shared-gpushare100": Case("gpushare100", shared=True, target=86.64),
    "shared-gpuspec33": Case("gpuspec33", shared=True, target=87.84),
    "shared-multigpu50": Case("multigpu50", shared=True, target=97.09),
}


def in_use(trace, case, seed, packer):
    """At the end or, if pods end, as a mean over the last quarter of the run."""
    tasks, readings = {}, []
    size = max(round(trace.capacity / statistics.mean(task.demand for task in trace.tasks) / _BURSTS), 10)
    for burst in trace.bursts(seed, size, pods_end=case.pods_end):
        packer.serve(burst)
        tasks |= burst.arriving
        readings.append(100 * sum(tasks[name].demand for name in packer.placed()) / trace.capacity)
    require_right(trace, tasks, packer.places())
    return statistics.mean(readings[len(readings) * 3 // 4 :]) if case.pods_end else readings[-1]


def require_right(trace, tasks, places):
    pods, consumed = [], Counter()
    for name, (node, devices) in places.items():
        pods.append(trace.pod(name, task := tasks[name]))
        pods[-1]["spec"]["nodeName"] = node
        assert len(set(devices)) == task.gpus * trace.shared, f"{name} has the devices {devices}"
        consumed.update({(node, device): task.gpu_milli for device in devices})
    checks.require_right(trace.nodes(), pods)
    assert max(consumed.values(), default=0) <= WHOLE, f"a device is overfilled: {consumed.most_common(1)}"


def in_process(options, policy, trace, case, seed):
    return in_use(
        trace, case, seed, packers.InProcess(trace, options.settings | packers.SETTINGS[policy], seed)
    )


def live(options, clusters, subject, policy, trace, case, seed):
    with clusters.fresh(0, flags=[packers.SHARING] * case.shared) as sandbox:
        packer = packers.Live(trace, sandbox)
        with (
            packers.two_replicas(sandbox, options.settings | packers.SETTINGS[policy])
            if subject == BERTH
            else kube_scheduler(sandbox, "berth", profile=packers.PROFILES[policy])
        ):
            return in_use(trace, case, seed, packer)


def over_seeds(options, case, run):
    trace = Trace(options.trace, case.pod_list, shared=case.shared)
    figures = [run(trace, case, seed) for seed in range(options.seeds)]
    return {MEAN: statistics.mean(figures), LOWEST: min(figures), HIGHEST: max(figures)}


def _trials(options, runs):
    return [
        Trial(name, subject, partial(over_seeds, options, CASES[name], run))
        for name in (options.cases or CASES if options.trace else ())
        for subject, run in runs.items()
    ]


def trials(options, _):
    return _trials(
        options, {f"{BERTH}, {each}": partial(in_process, options, each) for each in options.policies}
    )


def live_trials(options, clusters):
    runs = {
        f"{subject}, {policy}": partial(live, options, clusters, subject, policy)
        for subject, policies in ((BERTH, [packers.STRANDING]), (KUBE_SCHEDULER, packers.PROFILES))
        for policy in policies
        if subject in options.subjects and policy in options.policies
    }
    # With consumable capacity, which is alpha in 1.34, kube-scheduler refuses pods while devices are free.
    return [
        each
        for each in _trials(options, runs)
        if not (CASES[each.case].shared and each.subject.startswith(KUBE_SCHEDULER))
    ]


def targets(results, slack=0):
    for name, case in CASES.items():
        if case.target:
            mean = results.median(MEAN, name, f"{BERTH}, {packers.STRANDING}")
            yield Target(f"{name}: {MEAN}", mean, at_least=round(case.target - slack, 2))


MEASURE = Measure("GPUs in use on a production trace (needs --trace)", trials, targets, is_timed=False)
LIVE = Measure(
    "the same in bursts, on an API server with two replicas",
    live_trials,
    partial(targets, slack=1),
    is_timed=False,
)
