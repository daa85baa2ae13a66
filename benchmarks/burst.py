"""One burst of pods through a running scheduler: timed, charged until its Events are written, and checked."""

import time
from base64 import b64encode
from collections.abc import Callable, Sequence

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


def burst(sandbox: Sandbox, scheduler: Running | None, pods: Sequence[Manifest]) -> Figures:
    """With no scheduler, the load generator binds the pods."""
    client = sandbox.client
    nodes = client.list("Node", resourceVersion="0")
    nodes.sort(key=lambda node: int(node["metadata"]["name"].rpartition("-")[2]))
    bind_to = () if scheduler else checks.round_robin(nodes, pods)
    own = scheduler.pids if scheduler else ()
    servers = [sandbox.api_server.process.pid, sandbox.etcd.process.pid]
    usage.settle(*own, *servers)
    own_before, servers_before = usage.cpu_seconds(*own), usage.cpu_seconds(*servers)
    events_before = count_events(sandbox)
    psutil.cpu_percent()

    started = time.perf_counter()
    figures = {RATE: len(pods) / load.time_pods(client, pods, bind_to=bind_to)}

    figures["all cores busy, %"] = psutil.cpu_percent()
    if scheduler:
        events = wait_for_count(lambda: count_events(sandbox) - events_before, len(pods))
        assert events >= len(pods) or not scheduler.replica, f"Berth wrote only {events} Events"
        figures[RATE_WITH_EVENTS] = len(pods) / (time.perf_counter() - started)
        usage.settle(*own)
        figures |= scheduler.figures()
        figures[EVENTS] = events / len(pods)
        figures[OWN_CPU] = (usage.cpu_seconds(*own) - own_before) * 1000 / len(pods)
    figures["API server and etcd, ms a pod"] = (
        (usage.cpu_seconds(*servers) - servers_before) * 1000 / len(pods)
    )
    checks.require_right(nodes, client.list("Pod"))
    return figures


def count_events(sandbox: Sandbox) -> int:
    """Counted in etcd, which costs next to nothing."""
    first, end = (b64encode(b"/registry/events/default" + last).decode() for last in (b"/", b"0"))
    return int(
        sandbox.etcd.call("range", {"key": first, "range_end": end, "count_only": True}).get("count", 0)
    )


def wait_for_count(count: Callable[[], int], wanted: int, patience: float = _EVENT_PATIENCE) -> int:
    """Wait until the count is reached or stops rising, and return it."""
    seen, rose_at = 0, time.monotonic()
    while (now := count()) < wanted and time.monotonic() - rose_at < patience:
        if now > seen:
            seen, rose_at = now, time.monotonic()
        time.sleep(0.1)
    return now
