from dataclasses import replace
from functools import partial

from benchmarks import load
from benchmarks.burst import RATE_WITH_EVENTS, burst
from benchmarks.measure import Measure, Target, Trial
from benchmarks.scenarios import SCENARIOS
from benchmarks.subjects import BERTH, KUBE_SCHEDULER, scheduler


def run(options, clusters, name, subject):
    scenario = SCENARIOS[name](options.nodes, max(options.pods // 3, 1))
    options = replace(options, settings={**scenario.settings, **options.settings})
    with clusters.fresh(scenario.nodes, node=scenario.node) as sandbox:
        client = sandbox.client
        load.create(client, scenario.existing)
        with scheduler(subject, sandbox, options) as running:
            figures = burst(sandbox, running, scenario.pods, scenario.churn)
        nodes = {node["metadata"]["name"]: node for node in client.list("Node", resourceVersion="0")}
        timed = client.list("Pod", labelSelector="timed")
        node_of = {pod["metadata"]["name"]: nodes[pod["spec"]["nodeName"]] for pod in timed}
        wrong = list(scenario.faults(client, node_of))
        assert not wrong, f"{len(wrong)} wrong placements, such as: {wrong[0]}"
        return figures


def trials(options, clusters):
    for name in options.scenarios:
        for subject in options.subjects:
            if subject in (BERTH, KUBE_SCHEDULER):
                yield Trial(name, subject, partial(run, options, clusters, name, subject))


def targets(results):
    for case in results.cases:
        times = results.against(KUBE_SCHEDULER, RATE_WITH_EVENTS, case)
        yield Target(f"{case}: times kube-scheduler, to the last Event", times, at_least=1)


MEASURE = Measure(
    "a third of the pods, with Services, volumes, devices, GPUs, victims or churn", trials, targets
)
