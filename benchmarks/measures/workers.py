from functools import partial

from benchmarks.burst import burst
from benchmarks.delay import distant
from benchmarks.measure import Measure, Trial
from benchmarks.subjects import BERTH, berth
from benchmarks.workloads import plain

DELAY_SECONDS = 0.02


def run(options, clusters, workers):
    with (
        clusters.fresh(options.nodes) as sandbox,
        distant(sandbox, DELAY_SECONDS) as kubeconfig,
        berth(sandbox, options, kubeconfig, workers=workers) as running,
    ):
        return burst(sandbox, running, [plain(number) for number in range(options.pods)])


def trials(options, clusters):
    return [
        Trial(f"workers: {count}", BERTH, partial(run, options, clusters, count)) for count in options.workers
    ]


MEASURE = Measure("plain pods, with 20 ms added to each of Berth's API calls", trials)
