"""Which task answers which bell."""

from collections.abc import Callable

from state.queue import EVENT_QUEUE, POD_QUEUE, REFUSAL_QUEUE
from tasks.events import write_events
from tasks.ingest import ingest
from tasks.refusals import write_refusals
from tasks.schedule import schedule

Job = Callable[..., str]
"""Takes the runtime and the bell's argument, if it has one. Its name and summary are shown in Flower."""

JOBS: dict[str, Job] = {
    "ingest": ingest,
    POD_QUEUE.name: schedule,
    REFUSAL_QUEUE.name: write_refusals,
    EVENT_QUEUE.name: write_events,
}


def job_for(bell: str) -> tuple[Job, list[str]]:
    name, *arguments = bell.split(":")
    return JOBS[name], arguments
