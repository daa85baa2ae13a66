"""Pods in gangs beside as many plain pods, and the time to decide one large gang."""

import time
from functools import partial

from benchmarks import checks, subjects, workloads
from benchmarks.burst import RATE, burst
from benchmarks.ledger import filled_ledger
from benchmarks.measure import Measure, Target, Trial, ratio
from benchmarks.measures.deciding import NoApi
from berth.model.kinds import NODES, PODS
from berth.settings import Settings
from state.fence import Fence
from tasks.gangs.cycle import start_costly_gangs, start_gangs
from tasks.runtime import Runtime

PLAIN, LARGE = "plain pods", "one large gang"
SIZES = {"gangs of 8": 8, "gangs of 64": 64}
LARGE_SIZE = 1000
DECIDED = "decided and committed in, s"


def in_gangs(count, size):
    """Plain pods, gang after gang. The last gang is smaller if the size does not divide the count."""
    pods = [workloads.plain(number) for number in range(count)]
    for start in range(0, count, size):
        members = pods[start : start + size]
        for pod in members:
            pod["metadata"]["annotations"] |= {
                "berth/gang": f"gang-{start}",
                "berth/gang-size": str(len(members)),
            }
    return pods


def run_burst(options, clusters, case):
    count = options.pods
    pods = in_gangs(count, SIZES[case]) if case in SIZES else list(map(workloads.plain, range(count)))
    with clusters.fresh(options.nodes) as sandbox, subjects.berth(sandbox, options) as berth:
        return burst(sandbox, berth, pods)


def run_large(options):
    """By the clock, on a real Redis with no API server, from the worker's first look to the commit."""
    settings, size = Settings(**options.settings), min(LARGE_SIZE, options.pods)
    nodes, pods = list(map(workloads.node, range(options.nodes))), in_gangs(size, size)
    with filled_ledger(settings, {NODES: nodes, PODS: pods}) as store:
        runtime = Runtime(settings, store, NoApi(), Fence(store, settings.write_timeout))
        runtime.catch_up()
        started = time.perf_counter()
        start_gangs(runtime)
        start_costly_gangs(runtime)
        seconds = time.perf_counter() - started
        held = {hold.pod.name: hold.node for hold in runtime.catch_up().holds.values()}
    for pod in pods:
        pod["spec"]["nodeName"] = held.get(pod["metadata"]["name"])
    checks.require_right(nodes, pods)
    return {DECIDED: seconds}


def trials(options, clusters):
    for case in (PLAIN, *SIZES):
        yield Trial(case, subjects.BERTH, partial(run_burst, options, clusters, case))
    yield Trial(LARGE, subjects.BERTH, partial(run_large, options))


def targets(results):
    for case in SIZES:
        share = ratio(results.median(RATE, case), results.median(RATE, PLAIN))
        yield Target(f"{case}: share of the rate for plain pods", share, at_least=0.9)
    yield Target(f"{LARGE}: {DECIDED}", results.median(DECIDED, LARGE), at_most=1)


MEASURE = Measure(
    "a burst in gangs of 8 and of 64, against plain pods; and one gang of 1,000", trials, targets
)
