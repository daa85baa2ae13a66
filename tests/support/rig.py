"""Berth in the process of the test, on real servers: the real watcher and tasks, with no Celery."""

import queue
import threading
from contextlib import contextmanager, suppress

from berth.model.kinds import REQUESTS
from berth.placement.snapshot import Snapshot
from berth.settings import Lane, Settings
from state.changes import catch_up
from state.epochs import StaleEpoch
from state.status import read_status
from tasks.app import answer
from tasks.jobs import JOBS, job_for
from tasks.pool import processes_by_lane
from tasks.runtime import Runtimes
from tests.support.waiting import eventually
from workers.watcher import Watcher

DEFAULTS = {"sweep_interval": 0, "pod_initial_backoff": 0.2, "pod_max_backoff": 1}
IDLE = "nothing to do"


def _with_its_lanes(bell):
    return [bell, *(each for each in JOBS if each.startswith(f"{bell}."))]


class Rig:
    """`berth.start(**settings)` returns once the gate is open. The safety sweep is off."""

    def __init__(self, kubeconfig, redis_url):
        self._base = DEFAULTS | {"kubeconfig": str(kubeconfig), "redis_url": redis_url}
        self._bells = {lane: queue.Queue() for lane in Lane}
        self._stopping = threading.Event()
        self._threads = []
        self._held = set()
        self._busy = []
        self._failures = []
        self.host = None

    def start(self, *, wait=True, **settings):
        self.settings = Settings(**self._base | settings)
        self.host = Runtimes(self.settings, self._ring)
        self._stopping = threading.Event()
        # It leaves all ingest to the bells, which a test can hold back.
        self._spawn(Watcher(self.settings, self._ring, ingests=False).run, self._stopping)
        for lane, size in processes_by_lane(self.settings).items():
            for _ in range(size):
                self._spawn(self._work, lane, self._stopping)
        return self.wait_ready() if wait else self

    def stop(self):
        """Stops it, leaving Redis as it is. Raises what any of its threads raised."""
        self._stopping.set()
        while self._threads:
            self._threads.pop().join()
        if self.host:
            self.host.close()
        if self._failures:
            raise self._failures.pop(0)

    def wait_ready(self):
        eventually(lambda: self.status().gate_open)
        return self

    def status(self):
        while True:
            with suppress(StaleEpoch):  # it ended between opening the store and reading
                return read_status(self.host.store())

    def wait_idle(self, *queues):
        """Waits until these queues have no work, and no request has an event still on its way."""

        def is_idle():
            # In this order, so that a write made meanwhile shows in the list.
            store = self.host.store()
            sent = int(store.redis.hget(store.key(f"feed:{REQUESTS.name}"), "version") or 0)
            now = self.status()
            with self.host.shared() as runtime:
                requests = runtime.api.get(REQUESTS.resource.path())["items"]
            return (
                not any(now.queues[name].active or now.queues[name].taken for name in queues)
                and not any(feed.lag for feed in now.feeds.values())
                and all(int(each["metadata"]["resourceVersion"]) <= sent for each in requests)
            )

        eventually(is_idle)

    def snapshot(self):
        """The ledger as it is now."""
        return catch_up(self.host.store(), Snapshot(self.settings))

    def used(self, node, resource="cpu"):
        store = self.host.store()
        return int(store.redis.hget(store.key(f"used:{node}"), resource) or 0)

    def lose_redis(self):
        """Empties Redis and waits for the rebuild, which `lease_duration=2, write_timeout=1` shorten."""
        self.host.store().redis.flushall()
        return self.wait_ready()

    @contextmanager
    def holding(self, *bells):
        """Leaves these bells unanswered meanwhile, such as "pods" or "ingest:nodes". `answer` runs one.

        A queue's name stands for all its lanes, and "pods.write" for one.
        """
        bells = [each for bell in bells for each in _with_its_lanes(bell)]
        self._held.update(bells)
        eventually(lambda: not set(self._busy) & set(bells) and not self._is_writing(bells))
        try:
            yield
        finally:
            self._held.difference_update(bells)
            for bell in bells:
                self._ring(bell)

    def answer(self, bell, host=None):
        """Runs the bell's task to its end, in each of its lanes in turn."""
        jobs = [job_for(each) for each in _with_its_lanes(bell)]
        said = [answer(host or self.host, job, *arguments) for job, arguments in jobs]
        return ", ".join(each for each in said if each != IDLE) or IDLE

    def _ring(self, bell):
        self._bells[job_for(bell)[0].lane].put(bell)

    def _is_writing(self, bells):
        with suppress(AttributeError):
            flights = list(self._writing._runtime.writer._flights.items())
            return any(queue.bell in bells and not flight.settling.done() for queue, flight in flights)
        return False

    def _work(self, lane, stopping):
        host = Runtimes(self.settings, self._ring, lane)
        if lane is Lane.WRITE:
            self._writing = host
        while not stopping.is_set():
            try:
                bell = self._bells[lane].get(timeout=0.05)
            except queue.Empty:
                continue
            self._busy.append(bell)
            try:
                if bell not in self._held:
                    job, arguments = job_for(bell)
                    answer(host, job, *arguments)
            finally:
                self._busy.remove(bell)
        host.close(grace=5)

    def _spawn(self, target, *arguments):
        def run():
            try:
                target(*arguments)
            except BaseException as error:
                self._failures.append(error)

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()
