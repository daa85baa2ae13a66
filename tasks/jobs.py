"""Which task answers which bell."""

from collections.abc import Callable

from state.queue import (
    ALLOCATION_QUEUE,
    CONTEXT_QUEUE,
    DEALLOCATION_QUEUE,
    EVENT_QUEUE,
    MIGRATION_QUEUE,
    ORDER_QUEUE,
    PERMIT_QUEUE,
    POD_QUEUE,
    PREEMPTION_QUEUE,
    REFUSAL_QUEUE,
    REQUEST_QUEUE,
    SHADOW_QUEUE,
    VM_PROBLEM_QUEUE,
)
from tasks.devices.deallocation import deallocate
from tasks.devices.in_flight import confirm_allocations
from tasks.devices.negotiation.contexts import write_contexts
from tasks.events import write_events
from tasks.ingest import ingest
from tasks.preemption import preempt
from tasks.refusals import write_refusals
from tasks.requests.provision import provision
from tasks.scale_up.orders import tend_orders
from tasks.schedule import schedule
from tasks.shadow import compare_decisions
from tasks.vms.growth import grant_growth
from tasks.vms.migrations import migrate
from tasks.vms.problems import report_vm_problems

Job = Callable[..., str]
"""Takes the runtime and the bell's argument, if it has one. Its name and summary are shown in Flower."""

JOBS: dict[str, Job] = {
    "ingest": ingest,
    POD_QUEUE.name: schedule,
    PREEMPTION_QUEUE.name: preempt,
    REQUEST_QUEUE.name: provision,
    ORDER_QUEUE.name: tend_orders,
    REFUSAL_QUEUE.name: write_refusals,
    PERMIT_QUEUE.name: grant_growth,
    MIGRATION_QUEUE.name: migrate,
    VM_PROBLEM_QUEUE.name: report_vm_problems,
    EVENT_QUEUE.name: write_events,
    ALLOCATION_QUEUE.name: confirm_allocations,
    DEALLOCATION_QUEUE.name: deallocate,
    CONTEXT_QUEUE.name: write_contexts,
    SHADOW_QUEUE.name: compare_decisions,
}

TITLES: dict[Job, str] = {
    ingest: "follow_cluster",
    schedule: "schedule_pods",
    preempt: "preempt_pods",
    provision: "answer_requests",
    tend_orders: "tend_scale_ups",
    grant_growth: "grant_vm_growth",
    migrate: "migrate_vms",
    confirm_allocations: "confirm_devices",
    deallocate: "free_devices",
    write_contexts: "negotiate_devices",
}
"""Names for Flower, where a function's own says too little away from its module."""


def job_for(bell: str) -> tuple[Job, list[str]]:
    name, *arguments = bell.split(":")
    return JOBS[name], arguments
