"""The loop that the sandbox's stand-ins share: watch objects, and reconcile each one as it changes."""

import contextlib
import heapq
import http.client
import itertools
import queue
import socket
import threading
import time
from abc import ABC, abstractmethod
from typing import Self

import orjson

from berth_cli.sandbox.client import Client, Manifest, Refused

_FAILURES = (OSError, http.client.HTTPException, Refused, orjson.JSONDecodeError)
_RETRY_SECONDS = 0.5


class Controller(ABC):
    """Works on threads for the length of a `with` block, and waits out an outage of the API server."""

    def __init__(self, client: Client, collection: str, field_selector: str = "") -> None:
        self.client = client
        # From the cache as it is: a watch with no version fails if the newest write was to another kind.
        self._path = f"{collection}?watch=true&resourceVersion=0&fieldSelector={field_selector}"
        self._stopping = threading.Event()
        self._socket: socket.socket | None = None
        self._changed = queue.SimpleQueue[Manifest | None]()
        self._threads = [threading.Thread(target=each, daemon=True) for each in (self._follow, self._work)]

    @abstractmethod
    def reconcile(self, item: Manifest) -> float | None:
        """Act on an object, and say in how many seconds to be called again with it, if at all.

        The object may be out of date, so each write must be conditional on its version or its UID.
        """

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._changed.put(None)
        if self._socket is not None:
            with contextlib.suppress(OSError):
                # Not the TLS socket's own method, which would pull its state from under the reader.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()

    def _follow(self) -> None:
        """Each watch begins with every object, so whatever an earlier one missed is made up for."""
        while not self._stopping.is_set():
            with contextlib.suppress(*_FAILURES), contextlib.closing(self.client.connect()) as connection:
                connection.request("GET", self._path, headers=self.client.headers)
                self._socket = connection.sock
                with connection.getresponse() as events:
                    while not self._stopping.is_set() and (line := events.readline()):
                        event = orjson.loads(line)
                        if event.get("type") in ("ADDED", "MODIFIED"):
                            self._changed.put(event["object"])
            self._stopping.wait(0.2)

    def _work(self) -> None:
        timers: list[tuple[float, int, Manifest]] = []
        timed: set[str] = set()  # by resourceVersion, so that a new watch does not double each timer
        order = itertools.count()
        while not self._stopping.is_set():
            item: Manifest | None = None
            wait = min(timers[0][0] - time.monotonic(), 3600) if timers else 3600
            if wait <= 0:
                item = heapq.heappop(timers)[2]
                timed.remove(item["metadata"]["resourceVersion"])
            else:
                with contextlib.suppress(queue.Empty):
                    item = self._changed.get(timeout=wait)
            if item is None or (version := item["metadata"]["resourceVersion"]) in timed:
                continue
            if (delay := self._attempt(item)) is not None:
                heapq.heappush(timers, (time.monotonic() + delay, next(order), item))
                timed.add(version)

    def _attempt(self, item: Manifest) -> float | None:
        try:
            return self.reconcile(item)
        except _FAILURES as error:
            is_outdated = isinstance(error, Refused) and error.status in (404, 409)
            return None if is_outdated else _RETRY_SECONDS
