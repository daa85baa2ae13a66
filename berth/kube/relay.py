"""Runs coroutines on the transport's loop for tasks of another loop, and hands results back together.

Waking another thread costs about as much as a small write does, so while others are under way an answer
waits a moment for them.
"""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_GATHER_SECONDS = 0.005


class Relay:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._running: dict[asyncio.Future[Any], asyncio.Task[Any]] = {}
        self._ended: list[tuple[asyncio.Future[Any], asyncio.Task[Any]]] = []

    def begin(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Call it on the other loop. Follow it with `abandon` if the answer is no longer wanted."""
        answer = asyncio.get_running_loop().create_future()
        self._loop.call_soon_threadsafe(self._start, work, answer)
        return answer

    def abandon(self, answer: asyncio.Future[Any]) -> None:
        self._loop.call_soon_threadsafe(self._cancel, answer)

    def _start(self, work: Coroutine[Any, Any, T], answer: asyncio.Future[T]) -> None:
        task = self._running[answer] = self._loop.create_task(work)
        task.add_done_callback(partial(self._end, answer))

    def _cancel(self, answer: asyncio.Future[Any]) -> None:
        if task := self._running.get(answer):
            task.cancel()

    def _end(self, answer: asyncio.Future[T], task: asyncio.Task[T]) -> None:
        del self._running[answer]
        self._ended.append((answer, task))
        if not self._running:
            self._hand_back()
        elif len(self._ended) == 1:
            self._loop.call_later(_GATHER_SECONDS, self._hand_back)

    def _hand_back(self) -> None:
        ended, self._ended = self._ended, []
        for answer, task in ended:
            if not answer.done():
                answer.get_loop().call_soon_threadsafe(_conclude, answer, task)


def _conclude(answer: asyncio.Future[T], task: asyncio.Task[T]) -> None:
    if answer.done() or task.cancelled():
        answer.cancel()
    elif error := task.exception():
        answer.set_exception(error)
    else:
        answer.set_result(task.result())
