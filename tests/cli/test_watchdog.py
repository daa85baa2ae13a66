import re
import signal
import subprocess
import sys
from pathlib import Path

from berth_cli.sandbox.objects import node, pod
from tests.support.processes import ROOT
from tests.support.waiting import eventually

PROGRAM = """
import os, threading, celery.signals, kombu, berth_cli.main, tasks.watchdog
tasks.watchdog.TIMEOUT_SECONDS = 12
{hook}
berth_cli.main.main()
"""

HANGING_ONCE = """
@celery.signals.task_received.connect
def hang(**_):
    if not os.path.exists(os.environ["HUNG"]):
        os.mkdir(os.environ["HUNG"])
        threading.Event().wait()
"""

FREEZING_REDIS_UNDER_THE_EIGHTH_HEARTBEAT = """
beats, connect = [], kombu.Connection._establish_connection

@celery.signals.heartbeat_sent.connect
def beat(**_):
    beats.append(1)
    if len(beats) == 8:
        os.kill(int(os.environ["REDIS"]), {stop})

def counted(connection):
    if len(beats) >= 8:
        print("attempt", flush=True)
    return connect(connection)

kombu.Connection._establish_connection = counted
"""

STOPPING_AMID_A_LONG_TASK = """
import signal, time, tasks.app

def outlast_the_timeout(*_):
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(tasks.watchdog.TIMEOUT_SECONDS + 4)
    print("finished", flush=True)

@celery.signals.worker_ready.connect
def ring(sender, **_):
    tasks.app.doorbell(sender.app)("ingest:pods")

tasks.app.answer = outlast_the_timeout
"""

WATCHED = """
import os, signal, sys, tasks.watchdog
tasks.watchdog.TIMEOUT_SECONDS = {timeout}
tasks.watchdog.watchdog.start()
{then}
"""


def start(launch, role, hook, cluster, redis_url, **variables):
    program = ("-c", PROGRAM.format(hook=hook))
    return launch(
        role, program=program, KUBECONFIG=cluster.kubeconfig, BERTH_REDIS_URL=redis_url, **variables
    )


def test_a_worker_whose_event_loop_hangs_says_where_and_is_started_again(
    cluster, launch, redis_url, tmp_path
):
    cluster.create_all([node("n"), pod("p")])
    up = start(launch, "up", HANGING_ONCE, cluster, redis_url, HUNG=tmp_path / "hung")
    eventually(lambda: cluster.node_of("p"))
    assert re.search(r"stood still.* in hang\n.*worker exited with status 1", up.output(), re.DOTALL)


def test_a_worker_that_is_idle_or_waits_for_redis_is_left_alone(cluster, launch, redis_url, redis_server):
    """Eight heartbeats outlast the timeout, and so do three attempts on a silent Redis."""
    hook = FREEZING_REDIS_UNDER_THE_EIGHTH_HEARTBEAT.format(stop=int(signal.SIGSTOP))
    worker = start(launch, "worker", hook, cluster, redis_url, REDIS=redis_server.process.pid)
    try:
        eventually(lambda: worker.output().count("attempt\n") >= 3 or worker.exit_code is not None)
    finally:
        redis_server.process.signal_group(signal.SIGCONT)
    assert (worker.exit_code, "stood still" in worker.output()) == (None, False)


def test_a_worker_that_was_told_to_stop_may_finish_a_long_task(cluster, launch, redis_url):
    worker = start(launch, "worker", STOPPING_AMID_A_LONG_TASK, cluster, redis_url, BERTH_WORKERS=1)
    eventually(lambda: worker.exit_code is not None)
    assert (worker.exit_code, "finished" in worker.output()) == (0, True)


def test_time_for_which_the_process_was_stopped_is_not_held_against_it(launch):
    program = WATCHED.format(timeout=6, then="os.kill(os.getpid(), signal.SIGSTOP)")
    process = launch(program=("-c", program))

    def is_alarm_pending():
        pending = re.search(r"ShdPnd:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
        return int(pending, 16) >> (signal.SIGALRM - 1) & 1

    eventually(is_alarm_pending)
    process.signal_group(signal.SIGCONT)
    eventually(lambda: process.exit_code is not None)
    assert (process.exit_code, process.output()) == (0, "")


def test_a_process_that_hangs_in_its_log_is_ended_too():
    program = WATCHED.format(timeout=3, then="while True: os.write(2, b'.')")
    with subprocess.Popen([sys.executable, "-u", "-c", program], stderr=subprocess.PIPE, cwd=ROOT) as process:
        try:
            eventually(lambda: process.poll() is not None)
        finally:
            process.kill()
    assert process.returncode == 1
