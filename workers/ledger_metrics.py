"""Berth's own metrics. They are read from Redis, so they cover all workers and every replica gives the same.

Each series is there from the start, at zero, so that its first increase is seen.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from berth.kube.api import WRITE_RESULTS
from berth.placement.shadowing import Finding
from berth.scheduler_config import DEFAULT_SCHEDULER
from state.connection import LEDGER_ERRORS
from state.gang_figures import GangState, GangWait, read_waits
from state.status import Status, read_status
from state.timings import Timing, read_timings
from tasks.runtime import Runtimes

COUNTS = {
    "pods_bound": "Pods that Berth bound.",
    "preemptions": "Preemptions begun.",
    "gangs_started": "Gangs whose minimum was placed.",
    "gang_members_replaced": "Pods that were placed to make up a running gang's minimum.",
    "gang_binding_failures": "Attempts that failed to bind a member whose gang has other members placed.",
    "bookings_made": "Requests for which room was booked.",
    "request_misses": "Attempts in which a request found no room.",
    "slots_consumed": "Booked slots that a pod used.",
    "slots_moved": "Slots that moved for a pinned consumer, or to make way for a lost slot.",
    "commits_lost": "Choices that another change overtook, and that were made again.",
    "lists": "Lists of a whole kind sent to the API server.",
    "relists_asked": "Lists asked for because an object was missing.",
    "relists_saved": "Such needs that a list already asked for met.",
    "apply_fallbacks": "Updates that met a conflict and were sent as a server-side apply.",
    "sweep_rescues": "Pods placed only because the safety sweep woke them. Each is a bug.",
}
LATENCIES = {
    "pod_placement": "From a pod's arrival in the queue until it has a node, any wait for room included.",
    "pod_binding": "From the choice of a node until the pod is seen bound.",
    "gang_placement": "From the arrival of the last pod that a gang needs until its minimum has nodes.",
    "request_booking": "From a request's arrival in the queue until its room is booked.",
}
_BOUNDS = (*(2**power / 1000 for power in range(1, 23)), math.inf)  # up to 70 minutes
_BATCH_BOUNDS = (*_BOUNDS[1:16:2], math.inf)


class LedgerMetrics(Collector):
    def __init__(self, runtimes: Runtimes) -> None:
        self._runtimes = runtimes

    def collect(self) -> Iterable[Metric]:
        try:
            store = self._runtimes.store()
            status, timings = read_status(store), read_timings(store)
            gangs = list(_gang_gauges(read_waits(store), store.now()))
        except LEDGER_ERRORS:
            return [_redis_up(False)]
        metrics = [
            _redis_up(True),
            *_gauges(status),
            *gangs,
            *_counters(status),
            *_histograms(status, timings),
        ]
        if self._runtimes.settings.shadow:
            findings = {each.value: status.counts.get(f"shadow_{each}", 0) for each in Finding}
            metrics.append(_counter("shadow_findings", "What shadow mode found.", "finding", findings))
        return metrics


def _redis_up(is_up: bool) -> Metric:
    return GaugeMetricFamily("berth_redis_up", "Whether this replica can read the ledger.", is_up)


def _gauges(status: Status) -> Iterator[Metric]:
    for name, value, meaning in (
        ("gate_open", status.gate_open, "Whether the ledger is complete, so that room is handed out."),
        ("lease_held", status.may_write, "Whether the Lease is freshly renewed."),
        ("standing_back", DEFAULT_SCHEDULER in status.troubles, "Whether kube-scheduler keeps its pods."),
        ("replicas", len(status.replicas), "Replicas that were at work in the last seconds."),
        ("holds", status.holds, "Bound pods, pods being bound, slots and nominations."),
        ("unreadable_objects", status.unreadable, "Objects that Berth cannot read."),
    ):
        yield GaugeMetricFamily(f"berth_{name}", meaning, value)
    lag = GaugeMetricFamily("berth_stream_lag", "Batches of events not yet applied.", labels=["kind"])
    healthy = GaugeMetricFamily("berth_watch_up", "Whether the kind is followed.", labels=["kind"])
    for kind, feed in status.feeds.items():
        lag.add_metric([kind], feed.lag)
        healthy.add_metric([kind], bool(feed.watcher) and kind not in status.troubles)
    items = GaugeMetricFamily("berth_queue_items", "Work that waits.", labels=["queue", "state"])
    for queue, sizes in status.queues.items():
        for state, size in sizes:
            items.add_metric([queue, state], size)
    yield from (lag, healthy, items)
    for name, meaning in (
        ("backlog", "Work that waits for one of the lane's processes."),
        ("oldest_seconds", "For how long the oldest of that work has waited."),
        ("still_seconds", "For how long the lane has had work and done none."),
    ):
        family = GaugeMetricFamily(f"berth_lane_{name}", meaning, labels=["lane"])
        for lane, figures in status.lanes.items():
            family.add_metric([lane], getattr(figures, name))
        yield family


def _gang_gauges(waits: Sequence[GangWait], now: float) -> Iterator[Metric]:
    counts = GaugeMetricFamily("berth_gangs_waiting", "Gangs whose pods wait.", labels=["state"])
    oldest = GaugeMetricFamily(
        "berth_gang_oldest_seconds", "The age of the oldest such pod.", labels=["state"]
    )
    for state in GangState:
        ages = [now - each.since for each in waits if each.state is state]
        counts.add_metric([state], len(ages))
        oldest.add_metric([state], max([0, *ages]))
    yield from (counts, oldest)


def _counters(status: Status) -> Iterator[Metric]:
    for name, meaning in COUNTS.items():
        yield CounterMetricFamily(f"berth_{name}", meaning, status.counts.get(name, 0))
    for name, meaning, label, values in (
        ("attempts", "Items that a worker took and put down.", "queue", status.queues),
        ("backoffs", "Delays begun after a miss or a failed write.", "queue", status.queues),
        ("writes", "The workers' writes to the API server.", "result", WRITE_RESULTS),
    ):
        yield _counter(
            name, meaning, label, {each: status.counts.get(f"{name}_{each}", 0) for each in values}
        )


def _counter(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"berth_{name}", meaning, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family


def _histograms(status: Status, timings: Mapping[str, Timing]) -> Iterator[Metric]:
    for name, meaning in LATENCIES.items():
        timing = timings[name]
        yield HistogramMetricFamily(
            f"berth_{name}_seconds", meaning, _buckets(timing, _BOUNDS), timing.seconds
        )
    batches = HistogramMetricFamily("berth_batch_seconds", "The time that a batch took.", labels=["queue"])
    for queue in status.queues:
        timing = timings[f"batch_{queue}"]
        batches.add_metric([queue], _buckets(timing, _BATCH_BOUNDS), timing.seconds)
    yield batches


def _buckets(timing: Timing, bounds: Iterable[float]) -> list[tuple[str, float]]:
    return [(floatToGoString(bound), timing.up_to(bound)) for bound in bounds]  # type: ignore[no-untyped-call]
