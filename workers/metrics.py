"""What `/metrics` serves. A collector that reads the ledger gives the same figures on every replica."""

from prometheus_client import CollectorRegistry

from tasks.runtime import Runtimes
from workers.ledger_metrics import LedgerMetrics
from workers.neon_gauges import NeonGauges


def make_registry(runtimes: Runtimes) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(NeonGauges(runtimes))
    registry.register(LedgerMetrics(runtimes))
    return registry
