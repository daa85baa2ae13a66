"""Pods come and go through the real ingest and tasks, in one process. What memory stays behind?"""

import gc
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import psutil

from benchmarks import workloads
from benchmarks.ledger import filled_ledger, ingest
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import BERTH
from berth.kube.api import Reply
from berth.model.kinds import NODES, PODS
from berth.settings import Lane, Settings
from berth_cli.sandbox import objects
from state import feeds
from state.fence import Fence
from state.queue import EVENT_QUEUE, POD_QUEUE, REFUSAL_QUEUE
from state.status import read_status
from state.upkeep import tick
from tasks.jobs import JOBS
from tasks.runtime import Runtime

CASE = "varied shapes"
_MOST_NODES, _WAVE, _ALIKE = 100, 1000, 10
_TRIMMED_LOG = 600
_QUEUES = (POD_QUEUE.name, REFUSAL_QUEUE.name, EVENT_QUEUE.name)


class AgreeableApi:
    """Stands in for the API server: it accepts every write, and notes the Bindings."""

    def __init__(self):
        self.bound = {}

    def send(self, call):
        if call.path.endswith("/binding"):
            self.bound[call.body["metadata"]["uid"]] = call.body["target"]["name"]
        return Reply(201)

    def send_all(self, calls):
        return list(map(self.send, calls))

    def take_counts(self):
        return {}


def pod(number):
    """Every ten have a shape that no others have. A tenth each are too large, spread, or keep apart."""
    group = number // _ALIKE
    labels = {"job": f"job-{group}"}
    peers = {"labelSelector": {"matchLabels": labels}}
    skew = {"maxSkew": 1, "topologyKey": objects.ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [peers | {"topologyKey": objects.HOST}]}
    sorts = {
        0: {"cpu": 1000},
        1: {"topologySpreadConstraints": [peers | skew]},
        2: {"affinity": {"podAntiAffinity": apart}},
    }
    spec = {"cpu": f"{10 + group % 200}m"} | sorts.get(group % 10, {})
    manifest = objects.pod(f"pod-{number}", labels=labels, **spec)
    manifest["metadata"] |= {"uid": f"uid-{number}", "resourceVersion": "1"}
    return manifest


class Churn:
    def __init__(self, settings, store):
        self.api = AgreeableApi()
        self.runtime = Runtime(settings, store, self.api, Fence(store, settings.write_timeout))
        self.feed = feeds.Feed(store, PODS, feeds.lead(store, "benchmark", 3600)[PODS.name].term)
        self.feed.begin_list()
        self.totals = Counter()

    def wave(self, numbers):
        pods = {each["metadata"]["uid"]: each for each in map(pod, numbers)}
        self._see(pods)
        self._work()
        for uid, node in self.api.bound.items():
            pods[uid]["spec"]["nodeName"] = node
        self._see({uid: pods[uid] for uid in self.api.bound})
        refused = read_status(self.runtime.store).queues[POD_QUEUE.name].parked
        assert len(self.api.bound) + refused == len(pods), "a pod was neither bound nor refused"
        self.totals.update({"pods bound": len(self.api.bound), "pods refused": refused})
        self.api.bound.clear()
        self._see(dict.fromkeys(pods))
        self._work()

    def await_trimming(self):
        deadline = time.monotonic() + 60  # the ticker needs two of its periods
        while self._changes_logged() > _TRIMMED_LOG and time.monotonic() < deadline:
            self._work()
            time.sleep(0.2)

    def memory(self, when):
        self.runtime.catch_up()
        gc.collect()
        redis = self.runtime.store.redis
        return {
            f"Redis {when}, MB": redis.info("memory")["used_memory"] / 1e6,
            f"keys {when}": redis.dbsize(),
            f"process {when}, MB": psutil.Process().memory_info().rss / 1e6,
        }

    def _changes_logged(self):
        store = self.runtime.store
        ((oldest, _),) = store.redis.xrange(store.key("log"), count=1)
        return read_status(store).position - int(oldest.partition("-")[0])

    def _see(self, pods):
        changes = [feeds.Change(uid, raw and PODS.model.cut(raw).encode()) for uid, raw in pods.items()]
        self.feed.append(changes)
        ingest(self.runtime.store, self.runtime.settings, PODS)

    def _work(self):
        store = self.runtime.store
        tick(store, 0, dict.fromkeys(Lane, store.key("no-broker")))
        while waiting := [name for name in _QUEUES if read_status(store).queues[name].active]:
            store.redis.delete(store.key("binding-now"))  # spares the wait for Bindings that will not come
            for bell, job in JOBS.items():
                if bell.partition(".")[0] == waiting[0]:
                    job.run(self.runtime)


def run(options):
    settings = Settings(**{"lease_duration": 600} | options.settings)
    nodes = [workloads.node(number) for number in range(min(options.nodes, _MOST_NODES))]
    with filled_ledger(settings, {NODES: nodes}) as store:
        churn = Churn(settings, store)
        figures = churn.memory("before")
        half = options.churned // 2
        for numbers, when in ((range(half), "halfway"), (range(half, options.churned), "at the end")):
            for start in range(0, len(numbers), _WAVE):
                churn.wave(numbers[start : start + _WAVE])
            figures |= churn.memory(when)
        churn.await_trimming()
        return figures | churn.memory("after") | churn.totals


def run_apart(options):
    """Here, memory that earlier measures have freed would hide any growth."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(run, options).result()


def trials(options, _):
    return [Trial(CASE, BERTH, partial(run_apart, options))]


def targets(results):
    for what, most in (("Redis", 3), ("process", 25)):
        before, after = (results.median(f"{what} {when}, MB", CASE) for when in ("before", "after"))
        yield Target(f"{what}: MB left behind", before and after - before, at_most=most)


MEASURE = Measure("memory after many pods have come and gone, with no API server", trials, targets)
