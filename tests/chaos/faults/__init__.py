"""Every fault, by name."""

from tests.chaos.faults import api, processes, redis

FAULTS = {fault.name: fault for module in (processes, redis, api) for fault in module.FAULTS}
