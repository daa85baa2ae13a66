"""The replicas of a run, and the processes that they are made of. No other process is ever signalled."""

import re
import threading
from contextlib import contextmanager, suppress

import psutil
from kombu.exceptions import OperationalError
from redis import RedisError

from berth.settings import Settings
from berth_cli.sandbox.process import free_port
from berth_cli.sandbox.replica import Replica
from tasks.app import make_app
from tests.support.processes import descendants, running
from tests.support.waiting import eventually

PARTS = ("worker process", "worker", "watcher", "server", "replica")


class Fleet:
    def __init__(self, kubeconfig, logs, size, **options):
        self._kubeconfig = kubeconfig
        self._logs = logs
        self._options = options
        self._ports = [free_port() for _ in range(size)]
        self.replicas = [None] * size
        self._reviving = threading.Lock()

    def __enter__(self):
        for index in range(len(self.replicas)):
            self._start(index)
        return self

    def __exit__(self, *_):
        for replica in self.replicas:
            replica.kill()

    def _start(self, index):
        if self.replicas[index]:
            self.replicas[index].kill()
        log = self._logs / f"replica-{index}.log"
        self.replicas[index] = Replica(self._kubeconfig, log, http_port=self._ports[index], **self._options)

    def revive(self):
        """Starts each replica that has ended, as Kubernetes would."""
        with self._reviving:
            for index, replica in enumerate(self.replicas):
                if replica.exit_code is not None:
                    self._start(index)

    def ready(self, index):
        def if_ready():
            self.revive()
            return self.replicas[index].get("/readyz")[0] == 200 and self.replicas[index]

        return eventually(if_ready)

    def processes(self, index, part):
        """The ids of that part's processes, or none while it is being started."""
        replica = self.replicas[index]
        own = descendants(replica.pid) if replica.exit_code is None else set()
        if part == "replica":
            return own and own | {replica.pid}
        started = re.findall(rf"started {part.split()[0]} as process (\d+)", replica.output())
        role = {int(pid) for pid in started[-1:]} & own
        children = {child for pid in role for child in descendants(pid)}
        return set(sorted(children)[:1]) if part == "worker process" else role | children

    def lane(self, lane):
        """The ids of the lane's processes, in the replicas that answer."""
        settings, workers = Settings.model_construct(redis_url=self._options["redis_url"]), {}
        with suppress(OperationalError, RedisError), make_app(settings) as app:
            workers = app.control.inspect(timeout=2, limit=len(self.replicas)).stats() or {}
        own = {pid for index in range(len(self.replicas)) for pid in self.processes(index, "worker")}
        return own & {pid for each in workers.values() for pid in each["pool"]["lanes"][lane]}

    def sender(self, port):
        """The index of the replica, and the id of the process, whose connection comes from this port."""
        for index in range(len(self.replicas)):
            for pid in self.processes(index, "replica"):
                with suppress(psutil.Error):
                    if any(each.laddr.port == port for each in psutil.Process(pid).net_connections("tcp")):
                        return index, pid
        return None, None


def kill(pids):
    for process in _each(pids):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def frozen(pids):
    processes = _each(pids)  # psutil will not signal another process that has come by one's id
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def _each(pids):
    processes = []
    for pid in sorted(running(pids)):
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))
    return processes
