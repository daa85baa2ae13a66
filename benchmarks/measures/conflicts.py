"""Three ways to write a PodSchedulingContext's spec, when the driver got there first one time in ten."""

import atexit
import itertools
import time
from functools import cache, partial

from benchmarks import usage
from benchmarks.measure import Measure, Trial
from berth.kube.api import APPLY_PATCH, MERGE_PATCH, Api, Call
from berth.kube.writes import update_or_apply
from berth.model.base import FIELD_MANAGER
from berth.model.kinds import CONTEXTS
from berth_cli.sandbox.control_plane import Sandbox

MOST_WRITES = 500
STALE_EVERY = 10
RESOURCE = CONTEXTS.resource
NODES = [f"node-{number}" for number in range(128)]
FIELDS = {"spec": {"potentialNodes": NODES, "selectedNode": NODES[0]}}
ANSWER = {"resourceClaims": [{"name": "gpu", "unsuitableNodes": NODES[-8:]}]}
_numbers = itertools.count()


def update_only(api, name, uid, version):
    """After a conflict it reads and updates again, which is the least that a new attempt could cost."""
    path = RESOURCE.path("default", name)
    while True:
        patch = FIELDS | {"metadata": {"resourceVersion": version}}
        reply = api.send(Call("PATCH", path, patch, MERGE_PATCH, {"fieldManager": FIELD_MANAGER}))
        if reply.status != 409:
            return reply
        version = api.get(path)["metadata"]["resourceVersion"]


def apply_only(api, name, uid, version):
    params = {"fieldManager": FIELD_MANAGER, "force": "true"}
    return api.send(
        Call("PATCH", RESOURCE.path("default", name), context(name, uid=uid) | FIELDS, APPLY_PATCH, params)
    )


def update_then_apply(api, name, uid, version):
    return update_or_apply(api, RESOURCE, "default", name, uid, version, FIELDS)


def context(name, **metadata):
    return {"apiVersion": RESOURCE.api_version, "kind": RESOURCE.kind, "metadata": {"name": name, **metadata}}


@cache
def old_cluster():
    """One for all trials, which write to objects of their own."""
    flags = [
        "--feature-gates=DynamicResourceAllocation=true",
        f"--runtime-config={RESOURCE.api_version}=true",
    ]
    sandbox = Sandbox("1.30", flags=flags, crds=None).__enter__()
    atexit.register(sandbox.__exit__)
    return sandbox


def run(options, write):
    sandbox, count = old_cluster(), min(options.pods, MOST_WRITES)
    client, servers = sandbox.client, (sandbox.api_server.process.pid, sandbox.etcd.process.pid)
    fresh = [context(f"pod-{next(_numbers)}") | {"spec": {"potentialNodes": NODES}} for _ in range(count)]
    cached = [each["metadata"] for each in client.create_all(fresh)]
    stale = {each["name"] for each in cached[::STALE_EVERY]}
    for name in stale:
        client.patch_status(RESOURCE.kind, name, ANSWER)
    usage.settle(*servers, patience=2)

    with Api(str(sandbox.kubeconfig)) as api:
        api.serves(RESOURCE)  # opens the connection
        cpu, started = usage.cpu_seconds(*servers), time.perf_counter()
        replies = [write(api, each["name"], each["uid"], each["resourceVersion"]) for each in cached]
        seconds, cpu = time.perf_counter() - started, usage.cpu_seconds(*servers) - cpu

    for written in (reply.checked() for reply in replies):
        status = ANSWER if written["metadata"]["name"] in stale else {}
        if (written["spec"], written["status"]) != (FIELDS["spec"], status):
            raise AssertionError(f"a write went wrong: {written}")
    return {"ms a write": seconds / count * 1000, "server CPU, ms a write": cpu / count * 1000}


def trials(options, clusters):
    ways = {"update only": update_only, "apply only": apply_only, "update, then apply": update_then_apply}
    return [Trial(case, "berth", partial(run, options, write)) for case, write in ways.items()]


MEASURE = Measure("ways to write a PodSchedulingContext at 10% conflicts, on Kubernetes 1.30", trials)
