"""Every measure, by the name that selects it."""

from benchmarks.measures import (
    churn,
    conflicts,
    deciding,
    idle,
    latency,
    neighbours,
    packing,
    parked,
    requests,
    scenarios,
    startup,
    throughput,
    urgent,
    vms,
    workers,
)

MEASURES = {
    "throughput": throughput.MEASURE,
    "scenarios": scenarios.MEASURE,
    "deciding": deciding.MEASURE,
    "latency": latency.MEASURE,
    "startup": startup.MEASURE,
    "growth": startup.GROWTH,
    "parked": parked.MEASURE,
    "urgent": urgent.MEASURE,
    "requests": requests.MEASURE,
    "neighbours": neighbours.MEASURE,
    "workers": workers.MEASURE,
    "vms": vms.MEASURE,
    "idle": idle.MEASURE,
    "conflicts": conflicts.MEASURE,
    "churn": churn.MEASURE,
    "packing": packing.MEASURE,
    "packing-live": packing.LIVE,
}
