import time
from functools import partial

from benchmarks import load, usage, workloads
from benchmarks.measure import Measure, Target, Trial, ratio
from benchmarks.subjects import BERTH, KUBE_SCHEDULER, against_release, scheduler, schedulers

READY, FIRST_POD, POD_TIME = "ready, s", "first pod bound, s", "then ms a pod"
REDIS, LARGEST, ALL = "Redis, MB", "largest other process, MB", "all processes, MB"
PODS = 500  # enough for every worker to load its snapshot, which is most of its memory


def run(options, clusters, subject, nodes, bound):
    with clusters.fresh(nodes, bound) as sandbox:
        started = time.perf_counter()
        with scheduler(subject, sandbox, options) as running:
            figures = {READY: time.perf_counter() - started}
            load.time_pods(sandbox.client, [workloads.plain(0)])
            figures[FIRST_POD] = time.perf_counter() - started
            sandbox.client.delete("Pod", "pod-0")
            usage.settle(*running.pids)
            pods = [workloads.plain(number + 1) for number in range(min(PODS, options.pods))]
            figures[POD_TIME] = load.time_pods(sandbox.client, pods) * 1000 / len(pods)
            return figures | memory(*running.pids)


def memory(*pids):
    family = usage.family(*pids)
    redis = [each for each in family if each.name().startswith("redis-server")]
    return {
        **({REDIS: sum(map(usage.megabytes, redis))} if redis else {}),
        LARGEST: max(usage.megabytes(each) for each in family if each not in redis),
        ALL: usage.proportional_megabytes(*pids),
    }


def trial(options, clusters, subject, nodes, bound):
    case = f"{nodes:,} nodes, {bound:,} pods"
    return Trial(case, subject, partial(run, options, clusters, subject, nodes, bound))


def trials(options, clusters):
    return [
        trial(options, clusters, subject, options.nodes, options.bound) for subject in schedulers(options)
    ]


def targets(results):
    for case in results.cases:
        for figure in (READY, FIRST_POD):  # Berth is ready before its workers' snapshots need be
            times = results.against(KUBE_SCHEDULER, figure, case)
            yield Target(f"{figure.removesuffix(', s')}: times kube-scheduler's", times, at_most=1.5)
        yield Target(REDIS, results.median(REDIS, case), at_most=300)
        yield Target(LARGEST, results.median(LARGEST, case), at_most=400)
        yield against_release(results, FIRST_POD, case, at_most=1.2)
        yield against_release(results, ALL, case, at_most=2)


def growth_trials(options, clusters):
    nodes, bound = options.nodes, options.bound
    sizes = [(max(nodes // 10, 1), bound // 10), (nodes, bound // 10), (nodes, bound)]
    return [trial(options, clusters, BERTH, *size) for size in sizes]


def growth_targets(results):
    if len(cases := results.cases) == 3:
        for grown, before, after in (("nodes", *cases[:2]), ("bound pods", *cases[1:])):
            for figure in (READY, POD_TIME, REDIS, LARGEST):
                growth = ratio(results.median(figure, after), results.median(figure, before))
                yield Target(f"ten times the {grown}: growth of {figure}", growth, at_most=10)


MEASURE = Measure("start to ready on a full cluster, and memory at that size", trials, targets)
GROWTH = Measure("the same, with ten times the nodes and then the bound pods", growth_trials, growth_targets)
