"""One burst of pods through a running scheduler: timed, charged until its Events are written, and checked."""

import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext

import psutil

from benchmarks import checks, load, usage
from benchmarks.measure import Figures
from benchmarks.subjects import Running
from berth_cli.sandbox.client import Manifest
from berth_cli.sandbox.control_plane import Sandbox

RATE = "pods/s"
RATE_WITH_EVENTS = "pods/s to the last Event"
OWN_CPU = "own CPU, ms a pod"
EVENTS = "Events a pod"
_EVENT_PATIENCE = 15
_LULL_SECONDS = 0.3


def burst(
    sandbox: Sandbox,
    scheduler: Running | None,
    pods: Sequence[Manifest],
    churn: Callable[[int], Manifest] | None = None,
) -> Figures:
    """With no scheduler, the load generator binds the pods."""
    client = sandbox.client
    nodes = client.list("Node", resourceVersion="0")
    nodes.sort(key=lambda node: int(node["metadata"]["name"].rpartition("-")[2]))
    bind_to = () if scheduler else checks.round_robin(nodes, pods)
    own = scheduler.pids if scheduler else ()
    servers = [sandbox.api_server.process.pid, sandbox.etcd.process.pid]
    usage.settle(*own, *servers)
    own_before, servers_before = usage.cpu_seconds(*own), usage.cpu_seconds(*servers)
    psutil.cpu_percent()

    with load.churning(client, churn) if churn else nullcontext():
        started = time.perf_counter()
        figures = {RATE: len(pods) / load.time_pods(client, pods, bind_to=bind_to)}
        figures["all cores busy, %"] = psutil.cpu_percent()
        if scheduler:
            events, ended = _await_scheduled(sandbox, len(pods))
    servers_spent = usage.cpu_seconds(*servers) - servers_before
    if scheduler:
        usage.settle(*own)
        figures[OWN_CPU] = (usage.cpu_seconds(*own) - own_before) * 1000 / len(pods)
        assert events >= len(pods) or not scheduler.replica, f"Berth wrote only {events} Events"
        figures = {RATE_WITH_EVENTS: len(pods) / (ended - started), **figures, EVENTS: events / len(pods)}
        figures |= scheduler.figures()
    figures["API server and etcd, ms a pod"] = servers_spent * 1000 / len(pods)
    checks.require_right(nodes, client.list("Pod"))
    return figures


def _await_scheduled(sandbox: Sandbox, pods: int) -> tuple[int, float]:
    """How many pods got their Event, and when the last Event came. Refusals and evictions have some too."""
    wanted = pods
    while True:
        ended = last_rise(lambda: count_events(sandbox), wanted, _EVENT_PATIENCE, _LULL_SECONDS)
        written = count_events(sandbox)
        scheduled = len(sandbox.client.list("Event", fieldSelector="reason=Scheduled"))
        if scheduled >= pods or written < wanted:
            return scheduled, ended
        wanted = written + pods - scheduled


def await_refusals(sandbox: Sandbox, pods: Iterable[Manifest]) -> None:
    """Creates pods that do not fit, and waits until each has its Event."""
    pods = list(pods)
    wanted = count_events(sandbox) + len(pods)
    load.create(sandbox.client, pods)
    last_rise(lambda: count_events(sandbox), wanted, load.STALL_SECONDS)
    assert (missing := wanted - count_events(sandbox)) <= 0, f"{missing} pods were not refused"


def count_events(sandbox: Sandbox) -> int:
    """Counted in etcd, which costs next to nothing."""
    first, end = (b64encode(b"/registry/events/default" + last).decode() for last in (b"/", b"0"))
    return int(
        sandbox.etcd.call("range", {"key": first, "range_end": end, "count_only": True}).get("count", 0)
    )


def last_rise(count: Callable[[], int], wanted: int, patience: float, lull: float = 0) -> float:
    """When the count last rose. It waits `lull` for a further rise, or `patience` while short of `wanted`."""
    seen, rose_at = count(), time.perf_counter()
    while time.perf_counter() - rose_at < (lull if seen >= wanted else patience):
        time.sleep(0.05)
        if (now := count()) > seen:
            seen, rose_at = now, time.perf_counter()
    return rose_at
