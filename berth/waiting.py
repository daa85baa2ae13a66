"""Waiting in synchronous code. In the write lane that code is a greenlet, and others run meanwhile."""

import asyncio
import time
from concurrent.futures import Future
from typing import TypeVar

import greenback

T = TypeVar("T")


def wait_for(future: Future[T]) -> T:
    return greenback.await_(asyncio.wrap_future(future)) if greenback.has_portal() else future.result()


def sleep(seconds: float) -> None:
    if greenback.has_portal():
        greenback.await_(asyncio.sleep(seconds))
    else:
        time.sleep(seconds)
