"""VMs, and what Neon's scheduler writes on them."""

import orjson

from berth_cli.sandbox.agent import Size
from berth_cli.sandbox.objects import vm

UNIT = "autoscaling.neon.tech/scaling-unit"
REQUESTED = "internal.autoscaling.neon.tech/resources-requested"
APPROVED = "internal.autoscaling.neon.tech/resources-approved"
ENABLED = "autoscaling.neon.tech/enabled"
MOVABLE = {"autoscaling.neon.tech/auto-migration-enabled": "true"}


def text(*size):
    return orjson.dumps(Size(*size).wire).decode()


def scaling(name, cpu=1, slots=1, *, approved=None, max_cpu=8, annotations=None, **options):
    """An autoscaling VM. `approved` is in CPUs."""
    recorded = {} if approved is None else {APPROVED: text(approved, slots)}
    annotations = recorded | (annotations or {})
    options = {"max_slots": max(slots, 8), "autoscaling": True} | options
    return vm(name, cpu, slots, max_cpu=max_cpu, annotations=annotations, **options)
