"""A Celery pool with processes for each lane, so that one worker serves them all and none blocks another."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from celery.concurrency.asynpool import AsynPool, Worker
from celery.concurrency.base import BasePool
from celery.concurrency.prefork import TaskPool

from berth.settings import Lane, Settings


def processes_by_lane(settings: Settings) -> dict[Lane, int]:
    if Lane.DECIDE in settings.lanes:
        return dict.fromkeys(settings.lanes, 1) | {Lane.DECIDE: settings.workers}
    return dict.fromkeys(settings.lanes, settings.workers)


class _Process(Worker):  # type: ignore[misc]
    def on_loop_start(self, pid: int) -> None:
        """With this counter, an ending process waits up to 30 s for its results to be read.

        As Celery stops, it forgets the tasks that it has sent and not seen begin, and never reads theirs.
        """
        self.on_ready_counter = None
        super().on_loop_start(pid)


class _Processes(AsynPool):  # type: ignore[misc]
    Worker = _Process


class LanePool(BasePool):  # type: ignore[misc]
    """One prefork pool a lane. Subclass it with `of`, since Celery makes the instance."""

    sizes: Mapping[Lane, int]
    lane_of: Mapping[str, Lane]
    on_fork: Callable[[Lane], None]

    @classmethod
    def of(
        cls, sizes: Mapping[Lane, int], lane_of: Mapping[str, Lane], on_fork: Callable[[Lane], None]
    ) -> type["LanePool"]:
        """`lane_of` is by task name."""
        return type(
            cls.__name__, (cls,), {"sizes": sizes, "lane_of": lane_of, "on_fork": staticmethod(on_fork)}
        )

    def on_start(self) -> None:
        self._pools: dict[Lane, Any] = {}
        for lane, size in self.sizes.items():
            pool = self._pools[lane] = TaskPool(size, self.putlocks, app=self.app, **self.options)
            pool.Pool = partial(self._processes, lane)
            pool.start()

    def apply_async(self, target: Any, args: Any = None, kwargs: Any = None, **options: Any) -> Any:
        return self._pools[self.lane_of[args[0]]].apply_async(target, args, kwargs, **options)

    def register_with_event_loop(self, hub: Any) -> None:
        """The hub has one callback for the processes that can be written to, and each pool sets its own."""
        writers = []
        for pool in self._pools.values():
            pool.register_with_event_loop(hub)
            writers.append((pool._pool._fileno_to_inq, hub.consolidate_callback))

        def write(ready: list[int]) -> None:
            for own, callback in writers:
                if descriptors := [each for each in ready if each in own]:
                    callback(descriptors)
            for gone in set(ready).difference(*(own for own, _ in writers)):
                hub.remove_writer(gone)

        hub.consolidate_callback = write

    def did_start_ok(self) -> bool:
        return all(pool.did_start_ok() for pool in self._pools.values())

    def flush(self) -> None:
        for pool in self._pools.values():
            pool.flush()

    def terminate_job(self, pid: int, signal: Any = None) -> None:
        for pool in self._pools.values():
            pool.terminate_job(pid, signal)

    def on_close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def on_stop(self) -> None:
        """All at once: a lane's processes are told to end only when its pool is joined.

        `TaskPool.stop` is not for several threads, as each call fires the hub's timers.
        """
        self.on_close()
        with ThreadPoolExecutor() as threads:
            joins = [threads.submit(pool._pool.join) for pool in self._pools.values() if pool._pool]
        for join in joins:
            join.result()

    def on_terminate(self) -> None:
        for pool in self._pools.values():
            pool.terminate()

    def _get_info(self) -> dict[str, Any]:
        pids = {lane.value: pool.info["processes"] for lane, pool in self._pools.items()}
        return {
            **super()._get_info(),
            "processes": [pid for own in pids.values() for pid in own],
            "lanes": pids,
        }

    def _processes(self, lane: Lane, initializer: Callable[..., None], **options: Any) -> Any:
        def initialize(*arguments: Any) -> None:
            initializer(*arguments)
            self.on_fork(lane)

        return _Processes(initializer=initialize, **options)
