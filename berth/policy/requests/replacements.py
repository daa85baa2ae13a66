"""Decides for which of a booking's kept slots a replacement is due."""

from collections import Counter
from collections.abc import Iterator

from berth.model.job import Job
from berth.model.kinds import KINDS, KUEUE_WORKLOADS, UNSERVED
from berth.model.requests.booking import Booking, Kept, Slot
from berth.model.requests.request import Request
from berth.model.workload import Workload
from berth.placement.bookings.pod_sets import workload_of
from berth.placement.snapshot import Snapshot
from berth.settings import Settings

_IDLE_SECONDS = 86400
"""A request with nothing to wait for would leave its queue, and then no pod's end could wake it."""


def demand_of(snapshot: Snapshot, job: str) -> Job | None:
    """What a pod's controller wants. None if it has none, or Berth does not or may not watch its kind."""
    kind, _, key = job.partition("/")
    if kind not in KINDS or kind in snapshot.objects(UNSERVED):
        return None
    found = snapshot.objects(KINDS[kind]).get(key)
    if isinstance(found, Workload):
        return Job(most=found.replicas, wanted=found.replicas, has_successors=True)
    return found if isinstance(found, Job) else Job()


def unwanted(snapshot: Snapshot, request: Request, booking: Booking, kept_since: float) -> list[Slot]:
    """The kept slots to free. The time of those from before `kept_since` is over."""
    if not _workload_goes_on(snapshot, request):
        return booking.kept
    running = Counter(seat.job for seat in booking.running)
    spare, found = booking.size - len(booking.running) - len(booking.unused), []
    kept = [(slot.kept, slot) for slot in booking.slots if slot.kept]
    for each, slot in sorted(
        kept, key=lambda pair: (pair[0].fate != "failed", not pair[1].node, -pair[0].since)
    ):
        job = demand_of(snapshot, each.job)
        is_due = _is_due(each, job, running[each.job], has_workload=bool(request.workload))
        if is_due and spare > 0 and each.since / 1000 > kept_since:
            running[each.job] += 1
            spare -= 1
        else:
            found.append(slot)
    return found


def is_abandoned(snapshot: Snapshot, booking: Booking) -> bool:
    """Whether the Jobs that used the booking have all ended, been suspended or gone, and so have their pods.

    A pod set of which no pod has come may be meant for a later Job, so it keeps the booking.
    """
    if not booking.jobs or booking.running or booking.kept:
        return False
    unused = Counter(slot.set for slot in booking.unused)
    jobs = (demand_of(snapshot, job) for job in booking.jobs)
    return all(job is not None and not job.most for job in jobs) and all(
        unused[index] < each.size for index, each in enumerate(booking.sets)
    )


def next_looks(settings: Settings, booking: Booking, now: float) -> Iterator[float]:
    """The times at which a booking must be checked although nothing has changed."""
    yield from (kept.since / 1000 + settings.replacement_wait for _, kept in booking.vacant)
    if booking.running or booking.vacant:
        yield now + _IDLE_SECONDS


def _workload_goes_on(snapshot: Snapshot, request: Request) -> bool:
    """Kueue deletes the request of a Workload that stops, so Berth need not be able to read those."""
    if not request.workload or KUEUE_WORKLOADS.name in snapshot.objects(UNSERVED):
        return True
    workload = workload_of(snapshot, request)
    return workload is not None and workload.goes_on


def _is_due(kept: Kept, job: Job | None, running: int, *, has_workload: bool) -> bool:
    if job is None:
        return kept.fate != "succeeded"
    if kept.fate == "failed":
        # A Workload outlasts its Jobs, which a JobSet deletes to restart them.
        return running < job.most or (has_workload and not job.most)
    return running < job.wanted and (kept.fate != "succeeded" or job.has_successors)
