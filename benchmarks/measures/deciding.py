"""The steps of the schedule task but for the Binding, each timed, in this one process."""

import contextlib
import gc
import time
from collections import Counter
from functools import partial

from benchmarks import checks, workloads
from benchmarks.burst import RATE
from benchmarks.ledger import filled_ledger
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import BERTH
from berth.model.kinds import NODES, PODS
from berth.model.pod import Pod
from berth.placement.placer import Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.settings import Settings
from state import ledger, queue
from state.changes import catch_up
from workers import collector


class Stopwatch(Counter):
    @contextlib.contextmanager
    def on(self, step):
        started = time.perf_counter()
        yield
        self[step] += time.perf_counter() - started


@contextlib.contextmanager
def collecting_as_a_worker():
    """Otherwise the collector's scans of the benchmark's own manifests would be timed too."""
    thresholds = gc.get_threshold()
    collector.collect_seldom()
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def run(options, workload):
    settings = Settings(**options.settings)
    nodes = [workloads.node(number) for number in range(options.nodes)]
    pods = [workloads.WORKLOADS[workload](number) for number in range(options.pods)]
    with filled_ledger(settings, {NODES: nodes, PODS: pods}) as store:
        with collecting_as_a_worker():
            seconds = place_all(store, settings)
        held = {hold.pod.name: hold.node for hold in catch_up(store, Snapshot()).holds.values()}
    for pod in pods:
        pod["spec"]["nodeName"] = held.get(pod["metadata"]["name"])
    checks.require_right(nodes, pods)
    steps = {f"{step}, µs a pod": spent * 1e6 / len(pods) for step, spent in seconds.items()}
    return {RATE: len(pods) / seconds.total(), **steps}


def place_all(store, settings):
    snapshot, watch = catch_up(store, Snapshot(settings)), Stopwatch()
    while True:
        with watch.on("take"):
            batch = queue.take(store, queue.POD_QUEUE, settings.batch_size, settings.lease_duration)
            pods = [Pod.decode(item.body) for item in batch.items]
        with watch.on("catch up"):
            snapshot = catch_up(store, snapshot)
        if not pods:
            return watch
        with watch.on("decide"), snapshot.what_if():
            decisions = Placer(snapshot, settings, seed=1).place(pods)
        with watch.on("commit"):
            placements = [decision for _, decision in decisions if isinstance(decision, Placement)]
            ledger.commit(store, batch.owner, snapshot.position, placements)
        with watch.on("settle"):
            queue.settle(store, queue.POD_QUEUE, batch.owner, [queue.Outcome(pod.uid) for pod in pods])


def trials(options, _):
    return [Trial(workload, BERTH, partial(run, options, workload)) for workload in options.workloads]


def targets(results):
    yield Target(f"plain: {RATE}", results.median(RATE, "plain"), at_least=10_000)


MEASURE = Measure("decide and commit, with one worker and no API server", trials, targets)
