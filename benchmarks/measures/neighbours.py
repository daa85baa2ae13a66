"""How long one namespace's small pods wait while another namespace does its worst."""

import asyncio
import statistics
import time
from contextlib import ExitStack
from functools import partial

from benchmarks import load, tenants, usage, workloads
from benchmarks.measure import Measure, Options, Target, Trial
from benchmarks.subjects import BERTH, KUBE_SCHEDULER, RELEASE, scheduler, schedulers
from berth_cli.sandbox import objects
from state.connection import plain_client

WORST, SCRIPT = "worst wait, s", "longest script, ms"
OF_PODS = {
    "odd name": tenants.odd_name,
    "slow webhook": tenants.slow_webhook,
    "costly selector": tenants.costly_selector,
}
OF_REQUESTS = {"large request, spread": tenants.spread_request, "large request, plain": tenants.plain_request}
CASES = {
    "nothing": [],
    **{case: [noise] for case, noise in (OF_PODS | OF_REQUESTS).items()},
    "all at once": [*OF_PODS.values(), *OF_REQUESTS.values()],
}
PAUSE = 0.5
WEBHOOK_SECONDS = 10
AFTERMATH_SECONDS = 3  # a booking's status comes back through ingest after its tenant has seen it
PATIENCE_SECONDS = 240


def run(options, clusters, case, subject):
    size = tenants.Size(min(options.nodes, tenants.NODES), min(options.seconds, WEBHOOK_SECONDS))
    with clusters.fresh(size.nodes, node=workloads.roomy_node) as sandbox, ExitStack() as stack:
        client = sandbox.client
        client.create(objects.namespace(tenants.NAMESPACE))
        noises = [stack.enter_context(prepare(sandbox, size)) for prepare in CASES[case]]
        running = stack.enter_context(scheduler(subject, sandbox, options))
        redis = stack.enter_context(plain_client(sandbox.redis_url))
        usage.settle(*running.pids)
        redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
        redis.slowlog_reset()

        tenant = partial(make_noise, client, noises, min(options.seconds, AFTERMATH_SECONDS))
        waits, served_after = asyncio.run(time_beside(client, tenant))

        assert served_after is not None, f"the tenant was not served, and others waited {max(waits):.1f} s"
        for noise in noises:
            noise.check()
        figures = {WORST: max(waits), "median wait, s": statistics.median(waits), "pods timed": len(waits)}
        if noises:
            figures["tenant served after, s"] = served_after
        if running.replica:
            figures[SCRIPT] = max((each["duration"] for each in redis.slowlog_get(-1)), default=0) / 1000
        return figures


def make_noise(client, noises, aftermath):
    """Seconds until the tenant had all its outcomes, or None if it never did."""
    started = time.perf_counter()
    for noise in noises:
        for manifest in noise.manifests:
            client.create(manifest)
    while noises := [noise for noise in noises if not noise.is_served()]:
        if time.perf_counter() - started > PATIENCE_SECONDS:
            return None
        time.sleep(PAUSE)
    seconds = time.perf_counter() - started
    time.sleep(aftermath)
    return seconds


async def time_beside(client, work):
    """Each small pod's wait while `work` runs, and its result. No pod waits for the one before it."""
    created, bound = {}, {}
    async with load.Load.on(client) as generator, generator.bindings() as next_bound:
        working = asyncio.create_task(asyncio.to_thread(work))

        async def follow():
            while True:
                name = await next_bound()
                bound[name] = time.perf_counter()

        following = asyncio.create_task(follow())
        while not following.done() and (not working.done() or len(bound) < len(created)):
            if not working.done():
                pod = workloads.plain(len(created))
                created[pod["metadata"]["name"]] = time.perf_counter()
                await generator.send("POST", client.path("Pod"), pod)
            await asyncio.sleep(PAUSE)
        if following.done():
            raise AssertionError(
                f"{len(created) - len(bound)} pods were never bound"
            ) from following.exception()
        following.cancel()
        return [bound[name] - at for name, at in created.items()], await working


def trials(options, clusters):
    for case in CASES:
        for subject in schedulers(options):
            lacks_requests = subject == KUBE_SCHEDULER and set(CASES[case]) & set(OF_REQUESTS.values())
            is_unasked = subject == RELEASE and options.subjects == Options.subjects  # it stalls for minutes
            if not (lacks_requests or is_unasked):
                yield Trial(case, subject, partial(run, options, clusters, case, subject))


def targets(results):
    """Judged on the worst round, unlike other measures."""
    for (case, subject), row in results.rows.items():
        if subject == BERTH:
            yield Target(f"{case}: {WORST}", max(row[WORST]), at_most=2)
            yield Target(f"{case}: {SCRIPT}", max(row[SCRIPT]), at_most=100)


MEASURE = Measure("two small pods a second, from create to bound, beside a noisy tenant", trials, targets)
