"""Neon's node gauges, under its names. Each scrape is one moment of the ledger, so none misses a node."""

from collections.abc import Iterable

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from berth.policy.accounting import node_loads
from state.connection import LEDGER_ERRORS
from state.permits import serves_vms
from tasks.runtime import Runtimes

_GAUGES = {"cpu": ("cpu", "cores", 1000), "memory": ("mem", "bytes", 1)}


class NeonGauges(Collector):
    """Silent on a cluster without NeonVM, and while the ledger is away or incomplete."""

    def __init__(self, runtimes: Runtimes) -> None:
        self._runtimes = runtimes

    def collect(self) -> Iterable[Metric]:
        exported = dict(self._runtimes.settings.node_metric_labels)
        try:
            with self._runtimes.runtime() as runtime:
                if not serves_vms(runtime.store):
                    return []
                loads = list(node_loads(runtime.catch_up(), runtime.settings))
        except LEDGER_ERRORS:
            return []
        gauges = {
            resource: GaugeMetricFamily(
                f"autoscaling_plugin_node_{name}_resources_current",
                f"A node's {resource}, in {unit}.",
                labels=["node", *exported, "field"],
            )
            for resource, (name, unit, _) in _GAUGES.items()
        }
        for node, resource, load in loads:
            labels = [node.name, *(node.labels.get(key, "") for key in exported.values())]
            for field, value in load._asdict().items():
                gauges[resource].add_metric([*labels, field.title()], value / _GAUGES[resource][2])
        return gauges.values()
