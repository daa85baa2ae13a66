import re
import signal

from berth_cli.sandbox.objects import node, pod
from tests.support.waiting import eventually

PROGRAM = """
import os, threading, celery.signals, kombu, berth_cli.main, tasks.watchdog
tasks.watchdog.PATIENCE_SECONDS = 12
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
    """Eight heartbeats outlast the patience, and so do three attempts on a silent Redis."""
    hook = FREEZING_REDIS_UNDER_THE_EIGHTH_HEARTBEAT.format(stop=int(signal.SIGSTOP))
    worker = start(launch, "worker", hook, cluster, redis_url, REDIS=redis_server.process.pid)
    try:
        eventually(lambda: worker.output().count("attempt\n") >= 3 or worker.exit_code is not None)
    finally:
        redis_server.process.signal_group(signal.SIGCONT)
    assert (worker.exit_code, "stood still" in worker.output()) == (None, False)
