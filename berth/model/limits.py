"""The most that one object may ask of Berth. The API server limits few of these. See docs/reliability.md."""

from typing import NamedTuple


class Limit(NamedTuple):
    most: int
    what: str

    def excess(self, count: int) -> str:
        """The cause of a refusal, or nothing."""
        return f"{count:,} {self.what} exceed Berth's limit of {self.most:,}" if count > self.most else ""


# Of one pod or template.
LABELS = Limit(256, "labels")
CONTAINERS = Limit(256, "containers")
RESOURCES = Limit(128, "requested resources")
TOLERATIONS = Limit(256, "tolerations")
NODE_TERMS = Limit(1000, "node affinity terms")
NODE_REQUIREMENTS = Limit(2000, "requirements on nodes")
POD_TERMS = Limit(64, "pod affinity and anti-affinity terms")
POD_REQUIREMENTS = Limit(512, "requirements on pods and namespaces")
SPREAD_CONSTRAINTS = Limit(32, "topology spread constraints")
HOST_PORTS = Limit(2048, "host ports")
VOLUMES = Limit(256, "volume claims and disks")
DEVICE_CLAIMS = Limit(128, "resource claims")
SHAPE_BYTES = Limit(256 * 1024, "bytes of fields that bear on placement")

# Of all of one pod's unallocated claims.
DEVICE_REQUESTS = Limit(1024, "device requests")
SELECTOR_TEXT = Limit(512 * 1024, "characters of CEL selectors")

MOST_SELECTOR_REQUIREMENTS = 512
"""Kept of the selector of a Service, a controller or a PodDisruptionBudget. With fewer, it selects more."""
MOST_BUDGETS = 16
"""Counted for one victim: those that allow the fewest disruptions."""

# Of one gang.
GANG_SIZE = Limit(10_000, "pods in its minimum")
GANG_NAME = Limit(253, "characters in its name")
