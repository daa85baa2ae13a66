"""The Celery app. A message is only a doorbell, so one that is lost, late or doubled does no harm."""

import logging
import threading
import time
import warnings
from functools import partial
from typing import Any

from celery import Celery, signals
from celery.apps.worker import install_worker_term_handler
from celery.exceptions import SecurityWarning
from kombu.exceptions import OperationalError

from berth.settings import Lane, Settings, masked
from state.connection import LEDGER_ERRORS
from state.epochs import SCHEMA
from state.presence import Presence
from state.store import REPLICA, Ring
from tasks.broker import broker_settings
from tasks.jobs import JOBS, Job, job_for
from tasks.pool import LanePool, processes_by_lane
from tasks.runtime import Runtimes
from tasks.watchdog import watchdog

log = logging.getLogger(__name__)

_FOLLOW_SECONDS, _QUIET_FOLLOW_SECONDS = 0.5, 2.0
_LONGEST_TASK_SECONDS = 300
_WRITES_GRACE_SECONDS = 7


def make_app(settings: Settings) -> Celery:
    app = Celery("berth", set_as_current=False)
    app.conf.update(
        accept_content=["json"],
        task_default_queue=_queue(Lane.DECIDE),
        task_routes={job.task: {"queue": _queue(job.lane)} for job in JOBS.values()},
        task_ignore_result=True,
        task_publish_retry=False,
        task_time_limit=_LONGEST_TASK_SECONDS,
        worker_prefetch_multiplier=0,  # under a limit, a busy lane's bells would keep the others' out
        worker_send_task_events=True,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        **broker_settings(settings.redis_url or "", _broker_prefix(settings)),
    )
    return app


def broker_keys(settings: Settings) -> dict[Lane, str]:
    return {lane: _broker_prefix(settings) + _queue(lane) for lane in Lane}


def doorbell(app: Celery) -> Ring:
    def ring(bell: str) -> None:
        job, arguments = job_for(bell)
        try:
            app.send_task(job.task, arguments)
        except (OperationalError, OSError, *LEDGER_ERRORS) as error:
            log.debug("the ticker will ring %s again: %s", bell, masked(str(error)))

    return ring


def run_worker(settings: Settings) -> None:
    """Answers the bells of `settings.lanes`, until SIGTERM."""
    app, sizes = make_app(settings), processes_by_lane(settings)
    runtimes: Runtimes

    def on_fork(lane: Lane) -> None:
        nonlocal runtimes
        runtimes = Runtimes(settings, doorbell(app), lane)
        if lane is not Lane.INGEST:
            threading.Thread(target=keep_warm, args=(runtimes, lane), name="snapshot", daemon=True).start()
        if lane is Lane.WRITE:
            signals.worker_process_shutdown.connect(
                lambda **_: runtimes.close(_WRITES_GRACE_SECONDS), weak=False
            )

    def register(job: Job) -> None:
        def task(*arguments: str) -> str:
            return answer(runtimes, job, *arguments)

        app.task(name=job.task, shared=False)(task)

    for job in JOBS.values():
        register(job)
    signals.setup_logging.connect(_keep_our_logging)
    signals.heartbeat_sent.connect(watchdog.reassure)
    presence = Presence(settings, "worker", {lane.value: size for lane, size in sizes.items()})
    signals.worker_ready.connect(presence.start)  # once the pools have forked
    # Celery stops its heartbeat before it waits for the last tasks.
    signals.worker_shutting_down.connect(partial(watchdog.wait_longer, _LONGEST_TASK_SECONDS), weak=False)
    app.set_current()
    warnings.simplefilter("ignore", SecurityWarning)  # about root; its cure is a flag that we lack
    worker = app.Worker(
        hostname=f"worker@{REPLICA}",
        queues=[_queue(lane) for lane in sizes],
        concurrency=sum(sizes.values()),
        pool_cls=LanePool.of(sizes, {job.task: job.lane for job in JOBS.values()}, on_fork),
        without_gossip=True,
        without_mingle=True,
        quiet=True,
    )
    worker.install_platform_tweaks = _stop_on_sigterm
    watchdog.start()
    worker.start()
    presence.withdraw()
    if worker.exitcode:  # Celery logs a fatal error and returns
        raise SystemExit(worker.exitcode)


def answer(runtimes: Runtimes, job: Job, *arguments: str) -> str:
    try:
        with runtimes.runtime() as runtime:
            return runtime.call(partial(job.run, runtime, *arguments))
    except LEDGER_ERRORS as error:
        log.warning("%s was interrupted: %s", job.task, masked(str(error)))
        return f"interrupted, to be redone: {masked(str(error))}"


def keep_warm(runtimes: Runtimes, lane: Lane) -> None:
    """Follows the change log while the process is idle, so that its next task need not reload the ledger.

    Many clusters never need the search lane, so there it begins only once a task has read the ledger.
    """
    is_quiet = False
    while True:
        time.sleep(_QUIET_FOLLOW_SECONDS if is_quiet else _FOLLOW_SECONDS)
        try:
            with runtimes.runtime() as runtime:
                before = runtime.snapshot.position
                if is_following := before or lane is not Lane.SEARCH:
                    runtime.call(runtime.catch_up)
                # While tasks follow the log, or it stands still, there is little to do here.
                is_quiet = not is_following or (before > 0 and before == runtime.snapshot.position)
        except LEDGER_ERRORS:
            continue


def _stop_on_sigterm(worker: Any) -> None:
    """In place of Celery's handlers, which print amid the log, fail on Ctrl-C and restart on SIGHUP."""
    install_worker_term_handler(worker, verbose=False)


def _keep_our_logging(**_: Any) -> None:
    """With any receiver of its signal, Celery leaves logging alone. A line for each task is Flower's job."""
    for name in ("celery.app.trace", "celery.worker.strategy"):
        logging.getLogger(name).setLevel(logging.WARNING)


def _queue(lane: Lane) -> str:
    return f"{lane}-{SCHEMA}"  # in an upgrade, fenced workers would otherwise swallow the new ones' bells


def _broker_prefix(settings: Settings) -> str:
    return f"{settings.key_prefix}:celery:"
