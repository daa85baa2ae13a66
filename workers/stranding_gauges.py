"""How much of each scarce resource is free, and how much of that is stranded."""

from collections.abc import Iterable

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from berth.placement.stranding.report import scarce_resources, stranded, summed
from state.connection import LEDGER_ERRORS
from state.status import read_status
from tasks.runtime import Runtimes


class StrandingGauges(Collector):
    """Silent while the ledger is away or incomplete. With no scarce resource, it loads no snapshot."""

    def __init__(self, runtimes: Runtimes) -> None:
        self._runtimes = runtimes

    def collect(self) -> Iterable[Metric]:
        try:
            with self._runtimes.runtime() as runtime:
                if not (scarce_resources(runtime.settings) and read_status(runtime.store).gate_open):
                    return []
                found = stranded(runtime.catch_up())
        except LEDGER_ERRORS:
            return []
        free, unusable = (
            GaugeMetricFamily(f"berth_scarce_{name}", meaning, labels=["resource"])
            for name, meaning in (
                ("free", "How much of a scarce resource is free, in devices."),
                ("stranded", "How much of that the cluster's usual pods could not use."),
            )
        )
        for resource, by_node in found.items():
            total = summed(by_node)
            free.add_metric([resource], total.free)
            unusable.add_metric([resource], total.stranded)
        return free, unusable
