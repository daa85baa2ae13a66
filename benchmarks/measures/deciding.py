"""The schedule task on a real Redis, with no API server. It is timed by CPU: the worker's and Redis's."""

import json
import os
import subprocess
import sys
from functools import partial

from benchmarks import checks, releases, workloads
from benchmarks.burst import RATE
from benchmarks.measure import Measure, Trial
from benchmarks.subjects import RELEASE, against_release, berths
from berth.kube.api import Api
from state.fence import Fence
from tasks.runtime import Runtime
from tasks.schedule import schedule

_PROGRAM = releases.REPOSITORY / "benchmarks" / "decide_all.py"


class NoApi(Api):
    """Deciding makes no call, and so counts none."""

    def __init__(self):
        pass

    def take_counts(self):
        return {}


def place_all(store, settings):
    """Up to the hand-over to the write lane. The release's also stops short of the Binding."""
    runtime = Runtime(settings, store, NoApi(), Fence(store, settings.write_timeout))
    runtime.catch_up()
    while schedule(runtime) != "nothing to do":
        pass
    runtime.catch_up()


def run(options, workload, subject):
    source = releases.exported(options.release) if subject == RELEASE else releases.REPOSITORY
    nodes = [workloads.node(number) for number in range(options.nodes)]
    pods = [workloads.WORKLOADS[workload](number) for number in range(options.pods)]
    output = subprocess.check_output(
        [sys.executable, "-P", _PROGRAM],
        input=json.dumps({"settings": options.settings, "nodes": nodes, "pods": pods}).encode(),
        env=os.environ | {"PYTHONPATH": str(source)},
    )
    result = json.loads(output)
    for pod in pods:
        pod["spec"]["nodeName"] = result["held"].get(pod["metadata"]["name"])
    checks.require_right(nodes, pods)
    shares = {f"{who}, µs a pod": seconds * 1e6 / len(pods) for who, seconds in result["spent"].items()}
    return {RATE: len(pods) / sum(result["spent"].values()), **shares}


def trials(options, _):
    return [
        Trial(workload, subject, partial(run, options, workload, subject))
        for workload in options.workloads
        for subject in berths(options)
    ]


def targets(results):
    yield against_release(results, RATE, "plain", at_least=2)


MEASURE = Measure("decide and commit, with one worker and no API server", trials, targets)
