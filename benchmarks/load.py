"""The load generator. It shares the cores with what it measures, so it does as little as it can."""

import asyncio
import contextlib
import itertools
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import orjson

from berth_cli.sandbox.client import JSON, Client, Manifest, Refused

CLIENTS = 16
STALL_SECONDS = 120
_CHURNED_A_SECOND = 10
_PODS = "/api/v1/namespaces/default/pods"
_TIMED_AND_BOUND = "watch=true&labelSelector=timed&fieldSelector=spec.nodeName!%3D"
_METADATA_ONLY = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class Load:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    @classmethod
    @contextlib.asynccontextmanager
    async def on(cls, client: Client) -> AsyncIterator["Load"]:
        async with aiohttp.ClientSession(
            client.url,
            connector=aiohttp.TCPConnector(ssl=client.tls),
            headers=client.headers | {"Content-Type": JSON},
            timeout=aiohttp.ClientTimeout(sock_read=STALL_SECONDS),
        ) as session:
            yield cls(session)

    async def send(self, method: str, path: str, body: object) -> None:
        async with self._session.request(method, path, data=orjson.dumps(body)) as response:
            reply = await response.read()
        if response.status >= 400:
            raise Refused(response.status, reply.decode())

    async def watch(self, query: str) -> AsyncIterator[Manifest]:
        """Every object that a list's path and query select, then each change, until the server hangs up."""
        async with self._session.get(
            f"{query}&watch=true&resourceVersion=0", raise_for_status=True
        ) as response:
            async for line in response.content:
                if (event := orjson.loads(line))["type"] != "ERROR":
                    yield event["object"]

    @contextlib.asynccontextmanager
    async def bindings(self) -> AsyncIterator[Callable[[], Awaitable[str]]]:
        """Gives a function that waits for the next timed pod to be bound, and returns its name."""
        version = "0"

        async def connect() -> aiohttp.ClientResponse:
            url = f"{_PODS}?{_TIMED_AND_BOUND}&resourceVersion={version}"
            return await self._session.get(url, headers={"Accept": _METADATA_ONLY}, raise_for_status=True)

        async def next_bound() -> str:
            nonlocal version, watch
            while True:
                line = await watch.content.readline()
                if not line:  # the server ends a watch that falls behind in a burst
                    watch = await connect()
                    continue
                event = orjson.loads(line)
                if event["type"] == "ERROR":
                    raise ConnectionError(event["object"]["message"])
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] == "ADDED":
                    return event["object"]["metadata"]["name"]

        watch = await connect()
        try:
            yield next_bound
        finally:
            watch.close()


async def from_clients(work: Callable[..., Awaitable[None]], items: Iterable[object]) -> None:
    """Do the work for each item, in order, from `CLIENTS` clients that each wait for their answer."""
    remaining = iter(items)

    async def client() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


def create(client: Client, manifests: Iterable[Manifest]) -> None:
    async def run() -> None:
        async with Load.on(client) as load:
            await from_clients(lambda each: load.send("POST", client.path(each["kind"]), each), manifests)

    asyncio.run(run())


@contextlib.contextmanager
def churning(client: Client, make: Callable[[int], Manifest]) -> Iterator[None]:
    """Meanwhile pods are created, reported as running and deleted, at the same pace for any subject."""
    stopping = threading.Event()

    def run() -> None:
        started = time.monotonic()
        for number in itertools.count():
            name = client.create(make(number))["metadata"]["name"]
            client.patch_status("Pod", name, {"phase": "Running"})
            client.delete("Pod", name)
            if stopping.wait(started + (number + 1) / _CHURNED_A_SECOND - time.monotonic()):
                return

    with ThreadPoolExecutor(1) as thread:
        churn = thread.submit(run)
        try:
            yield
        finally:
            stopping.set()
        churn.result()


def time_pods(
    client: Client, pods: Sequence[Manifest], *, bind_to: Sequence[str] = (), churn: bool = False
) -> float:
    """Seconds from the first create to the last Binding seen on a watch.

    With `bind_to` it posts each pod's Binding itself. With `churn` it deletes each pod once that is bound.
    """

    async def run() -> float:
        async with Load.on(client) as load, load.bindings() as next_bound:
            deletions = []

            async def submit(number: int) -> None:
                await load.send("POST", _PODS, pods[number])
                if bind_to:
                    name = pods[number]["metadata"]["name"]
                    binding = {"metadata": {"name": name}, "target": {"name": bind_to[number]}}
                    await load.send("POST", f"{_PODS}/{name}/binding", binding)

            async def follow() -> float:
                unbound = {pod["metadata"]["name"] for pod in pods}
                while unbound:
                    unbound.discard(name := await next_bound())
                    if churn:
                        deletion = load.send("DELETE", f"{_PODS}/{name}", {"gracePeriodSeconds": 0})
                        deletions.append(asyncio.create_task(deletion))
                return time.perf_counter()

            started = time.perf_counter()
            ended, _ = await asyncio.gather(follow(), from_clients(submit, range(len(pods))))
            await asyncio.gather(*deletions)
            return ended - started

    return asyncio.run(run())


def time_succession(client: Client, leaving: str, waiting: str) -> float:
    """Seconds from the deletion of one pod to the Binding of another, which is timed."""

    async def run() -> float:
        async with Load.on(client) as load, load.bindings() as next_bound, asyncio.timeout(STALL_SECONDS):
            started = time.perf_counter()
            await load.send("DELETE", f"{_PODS}/{leaving}", {"gracePeriodSeconds": 0})
            while await next_bound() != waiting:
                pass
            return time.perf_counter() - started

    return asyncio.run(run())


def time_each(client: Client, pods: Sequence[Manifest], pause: float) -> list[float]:
    """Seconds from create to bound for each pod, sent alone after a pause."""

    async def run() -> list[float]:
        seconds = []
        async with Load.on(client) as load, load.bindings() as next_bound:
            for pod in pods:
                await asyncio.sleep(pause)
                started = time.perf_counter()
                await load.send("POST", _PODS, pod)
                await next_bound()
                seconds.append(time.perf_counter() - started)
        return seconds

    return asyncio.run(run())
