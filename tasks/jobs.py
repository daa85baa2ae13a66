"""Which task answers which bell, and in which lane."""

from collections.abc import Callable
from typing import NamedTuple

from berth.settings import Lane
from state import queue
from state.queue import Queue
from tasks import binding, schedule
from tasks.devices.deallocation import deallocate
from tasks.devices.in_flight import confirm_allocations
from tasks.devices.negotiation.contexts import write_contexts
from tasks.drain import ingest
from tasks.events import write_events
from tasks.gangs.cycle import start_costly_gangs, start_gangs
from tasks.gangs.group_status import admit_groups, write_group_statuses
from tasks.gangs.ordering import write_gang_requests
from tasks.preemption import preempt
from tasks.refusals import write_refusals
from tasks.requests.cycle import answer_costly_requests, answer_requests, write_requests
from tasks.scale_up.orders import reconcile_orders
from tasks.shadow import compare_decisions
from tasks.vms.growth import grant_growth
from tasks.vms.migrations import list_migrations, migrate, write_migrations
from tasks.vms.problems import report_vm_problems


class Job(NamedTuple):
    task: str
    """Celery's name for it, which Flower shows."""
    lane: Lane
    run: Callable[..., str]
    """Takes the runtime and the bell's argument, if it has one. Gives a summary for Flower."""


_BY_QUEUE: dict[Queue, tuple[str, Callable[..., str]]] = {
    queue.POD_QUEUE: ("schedule_pods", schedule.schedule),
    queue.SLOW_POD_QUEUE: ("schedule_costly_pods", schedule.schedule_costly),
    queue.BINDING_QUEUE: ("bind_pods", binding.bind_pods),
    queue.PREEMPTION_QUEUE: ("preempt_pods", preempt),
    queue.REQUEST_QUEUE: ("answer_requests", answer_requests),
    queue.SLOW_REQUEST_QUEUE: ("answer_costly_requests", answer_costly_requests),
    queue.REQUEST_WRITE_QUEUE: ("write_requests", write_requests),
    queue.GANG_QUEUE: ("start_gangs", start_gangs),
    queue.SLOW_GANG_QUEUE: ("start_costly_gangs", start_costly_gangs),
    queue.POD_GROUP_QUEUE: ("write_pod_groups", write_group_statuses),
    queue.ADMISSION_QUEUE: ("admit_pod_groups", admit_groups),
    queue.GANG_ORDER_QUEUE: ("order_for_gangs", write_gang_requests),
    queue.ORDER_QUEUE: ("tend_scale_ups", reconcile_orders),
    queue.REFUSAL_QUEUE: ("write_refusals", write_refusals),
    queue.PERMIT_QUEUE: ("grant_vm_growth", grant_growth),
    queue.MIGRATION_QUEUE: ("migrate_vms", migrate),
    queue.MIGRATION_LIST_QUEUE: ("list_migrations", list_migrations),
    queue.MIGRATION_WRITE_QUEUE: ("write_migrations", write_migrations),
    queue.VM_PROBLEM_QUEUE: ("report_vm_problems", report_vm_problems),
    queue.EVENT_QUEUE: ("write_events", write_events),
    queue.ALLOCATION_QUEUE: ("confirm_devices", confirm_allocations),
    queue.DEALLOCATION_QUEUE: ("free_devices", deallocate),
    queue.CONTEXT_QUEUE: ("negotiate_devices", write_contexts),
    queue.SHADOW_QUEUE: ("compare_decisions", compare_decisions),
}

JOBS: dict[str, Job] = {"ingest": Job("berth.follow_cluster", Lane.INGEST, ingest)} | {
    each.bell: Job(f"berth.{name}", each.lane, run) for each, (name, run) in _BY_QUEUE.items()
}


def job_for(bell: str) -> tuple[Job, list[str]]:
    name, *arguments = bell.split(":")
    return JOBS[name], arguments
