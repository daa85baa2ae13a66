"""VM agents against one replica. Each call opens a connection, and each growth is followed by its resize."""

import asyncio
import itertools
import statistics
import time
from functools import partial

import aiohttp
import orjson

from benchmarks import load, usage
from benchmarks.measure import Measure, Target, Trial
from benchmarks.subjects import BERTH, berth
from berth.model.vm import ANNOTATIONS
from berth_cli.sandbox import objects
from berth_cli.sandbox.agent import CALL_SECONDS, Agent, CallFailed, Size

RATE = 200
VMS_A_NODE = 20
PACED, FLAT_OUT, UNCHANGED = (
    f"{RATE}/s, 1 in 10 growing",
    "flat out, 1 in 10 growing",
    "flat out, none growing",
)
P99, CALLS, WRITTEN = "99th percentile, ms", "calls/s", "VMs written"
SMALLEST, STEP = Size(0.25), 0.25


class Fleet:
    def __init__(self, session, agents):
        self.session = session
        self.seconds = []
        self._idle = asyncio.Queue()  # an agent makes one call at a time
        for agent in agents:
            self._idle.put_nowait(agent)

    async def call(self, *, growing=False, since=None):
        agent = await self._idle.get()
        since = since or time.perf_counter()
        held = agent.permit or SMALLEST
        wanted = held._replace(cpus=held.cpus + STEP * growing)
        async with self.session.post(agent.url, data=orjson.dumps(agent.message(wanted))) as response:
            body = await response.read()
        self.seconds.append(time.perf_counter() - since)
        if response.status != 200:
            raise CallFailed(response.status, body.decode())
        agent.permit = Size.read(orjson.loads(body)["permit"])
        assert agent.permit == wanted, f"{agent.permit} was granted for {wanted}, with room to spare"
        if growing:
            await asyncio.to_thread(agent.resize, agent.permit)
        self._idle.put_nowait(agent)

    async def paced(self, seconds):
        """Calls start on time whatever became of earlier ones, and are timed from when they were due."""
        started = time.perf_counter()
        async with asyncio.TaskGroup() as calls:
            for number in range(RATE * seconds):
                due = started + number / RATE
                await asyncio.sleep(due - time.perf_counter())
                calls.create_task(self.call(growing=number % 10 == 0, since=due))

    async def flat_out(self, seconds, *, growing):
        deadline = time.perf_counter() + seconds
        numbers = itertools.takewhile(lambda _: time.perf_counter() < deadline, itertools.count())
        await load.from_clients(lambda number: self.call(growing=growing and number % 10 == 0), numbers)


CASES = {
    PACED: Fleet.paced,
    FLAT_OUT: partial(Fleet.flat_out, growing=True),
    UNCHANGED: partial(Fleet.flat_out, growing=False),
}


def populate(client, count):
    nodes = -(-count // VMS_A_NODE)
    load.create(client, (objects.node(f"host-{number}", 512, "512Gi") for number in range(nodes)))
    size = {"cpu": SMALLEST.cpu_quantity, "max_cpu": 64, "autoscaling": True}
    size["annotations"] = {ANNOTATIONS["permit"]: orjson.dumps(SMALLEST.wire).decode()}
    load.create(client, (objects.vm(f"vm-{number:05}", **size) for number in range(count)))
    machines = enumerate(client.list("VirtualMachine"))
    runners = [objects.runner_pod(each, node=f"host-{number % nodes}") for number, each in machines]
    load.create(client, runners)
    return runners


def run(options, clusters, case):
    async def play():
        connector = aiohttp.TCPConnector(force_close=True, limit=0)
        timeout = aiohttp.ClientTimeout(total=CALL_SECONDS)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
            fleet = Fleet(session, agents)
            await load.from_clients(lambda _: fleet.call(), agents)
            usage.settle(*running.pids)
            before = client.list("VirtualMachine")
            fleet.seconds.clear()
            cpu, started = usage.cpu_seconds(*running.pids), time.perf_counter()
            await CASES[case](fleet, options.seconds)
            return (
                fleet.seconds,
                time.perf_counter() - started,
                usage.cpu_seconds(*running.pids) - cpu,
                before,
            )

    with clusters.fresh(1) as sandbox:
        client = sandbox.client
        runners = populate(client, options.vms)
        with berth(sandbox, options) as running:
            agents = [Agent(client, running.replica.url, runner) for runner in runners]
            seconds, elapsed, cpu, before = asyncio.run(play())
        after = client.list("VirtualMachine")
    recorded = [
        Size.read(orjson.loads(each["metadata"]["annotations"][ANNOTATIONS["permit"]])) for each in after
    ]
    assert recorded == [agent.permit for agent in agents], "a permit that an agent holds is not in its VM"
    percentiles = statistics.quantiles(seconds, n=100, method="inclusive")
    return {
        CALLS: len(seconds) / elapsed,
        "median, ms": percentiles[49] * 1000,
        "90th percentile, ms": percentiles[89] * 1000,
        P99: percentiles[98] * 1000,
        "CPU a call, ms": cpu / len(seconds) * 1000,
        WRITTEN: sum(old != new for old, new in zip(before, after, strict=True)),
    }


def trials(options, clusters):
    return [Trial(case, BERTH, partial(run, options, clusters, case)) for case in CASES]


def targets(results):
    yield Target(f"{PACED}: {P99}", results.median(P99, PACED), at_most=100)
    yield Target(f"{UNCHANGED}: {WRITTEN}", results.median(WRITTEN, UNCHANGED), at_most=0)


MEASURE = Measure("calls of VM agents: latency, and how many a second", trials, targets)
