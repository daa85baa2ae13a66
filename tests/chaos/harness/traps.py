"""What the proxies share: an event loop on a thread, and traps that hold one message until told."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager

REQUEST, REPLY = "request", "reply"


class Loop:
    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.run(self._end_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def call(self, function):
        async def call():
            return function()

        return self.run(call())

    async def _end_tasks(self):
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


class Trap:
    def __init__(self, stage, names):
        self.stage = stage
        self.names = names
        self.sprung = threading.Event()
        self.port = None
        """The sender's."""
        self.passes = Future()

    def let_go(self):
        self.passes.set_result(True)

    def drop(self):
        """The message goes no further, and its connection is cut."""
        self.passes.set_result(False)


class Traps:
    def __init__(self):
        self._set = []

    @contextmanager
    def set(self, stage, *names):
        """Holds the next request of one of these names, or its reply, at most until the block ends."""
        trap = Trap(stage, names)
        self._set.append(trap)
        try:
            yield trap
        finally:
            self._set.remove(trap)
            if not trap.passes.done():
                trap.let_go()

    async def passes(self, stage, name, port):
        for trap in list(self._set):
            if trap.stage == stage and name in trap.names and not trap.sprung.is_set():
                trap.port = port
                trap.sprung.set()
                return await asyncio.shield(asyncio.wrap_future(trap.passes))
        return True
