"""A burst of ProvisioningRequests, alone and behind a backlog of requests that cannot fit."""

import asyncio
import time
from collections import Counter
from functools import partial

from benchmarks import load, subjects, usage
from benchmarks.measure import Measure, Target, Trial
from berth.model.requests.record import read_record
from berth_cli.sandbox import objects

KIND = "ProvisioningRequest"
RATE = "requests/s"
MOST_NODES, MOST_REQUESTS, MOST_BACKLOG = 1000, 300, 5000
PODS, CPU, PODS_A_NODE = 8, 8, 4


def run(options, clusters, subject, backlog):
    numbers = range(min(options.pods, MOST_REQUESTS))
    with (
        clusters.fresh(min(options.nodes, MOST_NODES)) as sandbox,
        subjects.scheduler(subject, sandbox, options) as berth,
    ):
        client = sandbox.client
        templates = [objects.pod_template(f"pods-{number}", CPU, "16Gi") for number in numbers]
        load.create(client, [*templates, objects.pod_template("oversized", 33)])
        hopeless = [objects.request(f"waiting-{number}", {"oversized": PODS}) for number in range(backlog)]
        asyncio.run(time_verdicts(client, hopeless, "backlog"))
        usage.settle(*berth.pids, sandbox.api_server.process.pid)
        before = usage.cpu_seconds(*berth.pids)
        requests = [objects.request(f"request-{number}", {f"pods-{number}": PODS}) for number in numbers]
        seconds = asyncio.run(time_verdicts(client, requests, "timed"))
        cpu = (usage.cpu_seconds(*berth.pids) - before) * 1000 / len(requests)
        require_right(client.list(KIND, labelSelector="timed"))
        return {RATE: len(requests) / seconds, "own CPU, ms a request": cpu} | berth.figures()


async def time_verdicts(client, requests, label):
    """Seconds from the first create to the last `Provisioned` condition seen on a watch."""
    path, waiting = client.path(KIND), {each["metadata"]["name"] for each in requests}
    async with load.Load.on(client) as generator:

        async def create(request):
            request["metadata"]["labels"][label] = "true"
            await generator.send("POST", path, request)

        async def follow():
            while waiting:  # the server ends a watch that falls behind
                async for request in generator.watch(f"{path}?labelSelector={label}"):
                    conditions = request.get("status", {}).get("conditions", ())
                    if any(each["type"] == "Provisioned" for each in conditions):
                        waiting.discard(request["metadata"]["name"])
                    if not waiting:
                        break

        started = time.perf_counter()
        await asyncio.gather(follow(), load.from_clients(create, requests))
        return time.perf_counter() - started


def require_right(requests):
    """The cluster has room for them all, so each must be booked whole, and no node beyond its size."""
    slots = Counter()
    for request in requests:
        booking = read_record(request["status"].get("provisioningClassDetails", {}))
        if booking is None or len(booking.slots) != PODS or booking.roomless:
            raise AssertionError(f"{request['metadata']['name']} is not booked whole")
        slots.update(slot.node for slot in booking.slots)
    if over := [node for node, count in slots.items() if count > PODS_A_NODE]:
        raise AssertionError(f"overbooked: {', '.join(over)}")


def trials(options, clusters):
    for case, backlog in (("burst", 0), ("behind a backlog", min(options.parked, MOST_BACKLOG))):
        for subject in subjects.berths(options):
            yield Trial(case, subject, partial(run, options, clusters, subject, backlog))


def targets(results):
    yield Target(f"burst: {RATE}", results.median(RATE, "burst"), at_least=50)
    for case in results.cases:
        yield subjects.against_release(results, RATE, case, at_least=0.9)


MEASURE = Measure(
    "up to 300 requests of 8 pods on up to 1,000 nodes, from the first create to the last verdict",
    trials,
    targets,
)
