"""The cluster page on a large cluster: how soon each view opens, and what open pages cost scheduling."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks import load, usage, workloads
from benchmarks.burst import RATE, await_refusals
from benchmarks.measure import Measure, Target, Trial, ratio
from benchmarks.subjects import BERTH, berth

CASE = "many run, many wait"
FIRST, SLOWEST = "first view, which loads the ledger, s", "slowest later view, s"
OPEN_RATE, SLOWING = "pods/s with ten pages open", "slowed by, %"
_REFRESH_SECONDS = 2  # as in page.js
_WARM_UP = 1000
_ORDER = (False, True, True, False, True, False, False, True)  # so that a drift favours neither


def views():
    """Ten different ones, since pages with one address share their answers."""
    return {
        "room": "",
        "zones": "?by=topology.kubernetes.io/zone&resource=memory",
        "nodes": "/nodes",
        "namespaces": "/namespaces",
        "holders": "/holders",
        "line": "/line",
        "search": "/search?q=1",
        "node": f"/node/{workloads.node(0)['metadata']['name']}",
        "why": f"/pod/default/{workloads.oversized_pod(0)['metadata']['name']}",
        "history": "/history",
    }


def opened(url, **headers):
    """Seconds until all its HTML has come."""
    began = time.perf_counter()
    with build_opener(ProxyHandler({})).open(Request(url, headers=headers), timeout=120) as reply:
        assert b'data-status="200"' in reply.read(), f"{url} has no figures"
    return time.perf_counter() - began


@contextlib.contextmanager
def open_pages(urls):
    closing = threading.Event()

    def refresh(url):
        while not closing.is_set():
            opened(url, **{"Berth-Refresh": "1"})
            closing.wait(_REFRESH_SECONDS)

    with ThreadPoolExecutor(len(urls) or 1) as threads:
        pages = [threads.submit(refresh, url) for url in urls]
        try:
            yield
        finally:
            closing.set()
        for page in pages:
            page.result()


def run(options, clusters):
    with clusters.fresh(options.nodes, options.bound) as sandbox, berth(sandbox, options) as running:
        await_refusals(sandbox, map(workloads.oversized_pod, range(options.parked)))
        urls = {name: f"{running.replica.flower_url}/cluster{path}" for name, path in views().items()}
        pods = [workloads.plain(number) for number in range(options.pods)]
        load.time_pods(sandbox.client, pods[:_WARM_UP], churn=True)
        busy = *running.pids, sandbox.api_server.process.pid
        usage.settle(*busy)
        running.replica.wait_until(lambda: opened(urls["history"]), 60)  # it loads no ledger
        first = opened(f"{urls['room']}?page=1")
        each = {f"{name}, s": opened(url) for name, url in urls.items()}
        seconds = {False: [], True: []}
        for are_open in _ORDER if len(pods) >= _WARM_UP else _ORDER[:2]:
            usage.settle(*busy)
            with open_pages(list(urls.values()) if are_open else []):
                seconds[are_open].append(load.time_pods(sandbox.client, pods, churn=True))
    closed, shown = (len(pods) * len(times) / sum(times) for times in seconds.values())
    rates = {RATE: closed, OPEN_RATE: shown, SLOWING: 100 * (1 - ratio(shown, closed))}
    return {FIRST: first, SLOWEST: max(each.values()), **rates, **each}


def trials(options, clusters):
    yield Trial(CASE, BERTH, partial(run, options, clusters))


def targets(results):
    for figure, most in ((FIRST, 2), (SLOWEST, 2), (SLOWING, 5)):
        yield Target(figure, results.median(figure, CASE), at_most=most)


MEASURE = Measure("the cluster page's views, and pods that come and go while ten are open", trials, targets)
