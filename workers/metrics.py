"""What `/metrics` serves. A collector that reads the ledger gives the same figures on every replica."""

from prometheus_client import CollectorRegistry

from tasks.runtime import Host
from workers.ledger_metrics import LedgerMetrics
from workers.neon_gauges import NeonGauges


def make_registry(host: Host) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(NeonGauges(host))
    registry.register(LedgerMetrics(host))
    return registry
