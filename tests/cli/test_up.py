import base64
import http.client
import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
from redis import Redis

from berth_cli.sandbox import objects
from berth_cli.sandbox.process import free_port
from tests.support.processes import descendants, running
from tests.support.waiting import eventually


def fetch(port, path, login=None, method="GET"):
    headers = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()} if login else {}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def schedules(cluster, pod):
    if not cluster.find("Node", "n"):
        cluster.create(objects.node("n"))
    cluster.create(objects.pod(pod))
    return eventually(lambda: cluster.node_of(pod)) == "n"


def test_up_with_its_own_redis_mends_itself_and_leaves_nothing_when_killed(cluster, launch):
    up = launch(
        "up", "--no-flower", KUBECONFIG=cluster.kubeconfig, BERTH_LEASE_DURATION=3, BERTH_WRITE_TIMEOUT=1
    )
    assert schedules(cluster, "first")
    started = descendants(up.pid)
    roles = [int(pid) for pid in re.findall(r"started \w+ as process (\d+)", up.output())]
    (redis,) = (pid for pid in started if "redis" in psutil.Process(pid).name())
    assert len(roles) == 3
    for pid in (*roles, redis):
        os.kill(pid, signal.SIGKILL)
    assert schedules(cluster, "second")

    started |= descendants(up.pid)
    os.kill(up.pid, signal.SIGKILL)
    eventually(lambda: not running(started))


def test_ctrl_c_stops_up_cleanly_and_gives_up_the_lease(cluster, launch, redis_url, redis_server):
    variables = {"KUBECONFIG": cluster.kubeconfig, "BERTH_REDIS_URL": redis_url, "BERTH_LOG_FORMAT": "json"}
    flower_port = free_port()
    up = launch("up", BERTH_FLOWER_PORT=flower_port, **variables)
    assert eventually(lambda: fetch(flower_port, "/"))[0] == 200
    assert schedules(cluster, "p")
    started = descendants(up.pid)
    up.signal_group(signal.SIGINT)
    eventually(lambda: up.exit_code == 0)
    assert not running(started)
    records = [json.loads(line) for line in up.output().splitlines()]
    assert [record for record in records if record["level"] == "error"] == []
    assert redis_server.password not in up.output()
    (lease,) = (each for each in cluster.list("Lease") if "berth" in each["metadata"]["name"])
    assert not lease["spec"].get("holderIdentity"), up.output()


def test_a_second_stop_signal_does_not_cut_off_the_servers_last_answers(cluster, launch, redis_url):
    """Under `berth up`, a signal to the process group reaches a role, and then the supervisor's does."""
    port = free_port()
    server = launch("server", KUBECONFIG=cluster.kubeconfig, BERTH_REDIS_URL=redis_url, BERTH_HTTP_PORT=port)
    eventually(lambda: fetch(port, "/readyz"))
    with Redis.from_url(redis_url) as redis, ThreadPoolExecutor() as threads:
        redis.client_pause(600_000, all=False)
        try:
            answer = threads.submit(fetch, port, "/readyz")
            eventually(lambda: redis.info("clients")["blocked_clients"])
            os.kill(server.pid, signal.SIGINT)
            eventually(lambda: not is_listening(port))
            os.kill(server.pid, signal.SIGTERM)
        finally:
            redis.client_unpause()
        assert answer.result()[0] == 503
    eventually(lambda: server.exit_code is not None)
    assert server.exit_code == 0


def test_a_worker_that_meets_a_fatal_error_exits_with_1(cluster, launch, redis_url):
    broken = "import tasks.broker, berth_cli.main; tasks.broker.Consumer.start = None; berth_cli.main.main()"
    worker = launch(
        "worker", program=("-c", broken), KUBECONFIG=cluster.kubeconfig, BERTH_REDIS_URL=redis_url
    )
    eventually(lambda: worker.exit_code is not None)
    assert (worker.exit_code, "Unrecoverable error" in worker.output()) == (1, True)


def test_roles_run_apart_and_flower_shows_workers_and_tasks_by_name(
    cluster, launch, redis_url, redis_server, tmp_path
):
    http_port, port, password_file = free_port(), free_port(), tmp_path / "flower" / "password"
    variables = {
        "KUBECONFIG": cluster.kubeconfig,
        "BERTH_REDIS_URL": redis_url,
        "BERTH_HTTP_PORT": http_port,
        "BERTH_FLOWER_PORT": port,
        "BERTH_FLOWER_PASSWORD_FILE": password_file,
    }
    roles = {role: launch(role, **variables) for role in ("flower", "watcher", "worker", "server")}
    assert eventually(lambda: fetch(port, "/"))[0] == 401
    password = password_file.read_text().strip()
    assert password in roles["flower"].output()
    assert password_file.stat().st_mode & 0o777 == 0o600
    login = f"berth:{password}"
    eventually(lambda: fetch(http_port, "/readyz")[0] == 200)

    (worker,) = eventually(lambda: json.loads(fetch(port, "/api/workers?refresh=1", login)[1]))
    assert schedules(cluster, "p")

    def scheduling_shown():
        tasks = json.loads(fetch(port, "/api/tasks?state=SUCCESS", login)[1]).values()
        return [task for task in tasks if "schedule" in (task["name"] or "")]

    assert eventually(scheduling_shown)[0]["worker"] == worker

    def opened(page):
        status, text = fetch(port, page, login)
        if status != 200:  # Flower gives a worker only a second to describe itself
            fetch(port, "/api/workers?refresh=1", login)
        return status == 200 and text

    for page in ("/workers?json=1", f"/worker/{worker}", "/broker"):
        assert redis_server.password not in eventually(lambda page=page: opened(page))
    assert fetch(port, f"/api/worker/shutdown/{worker}", login, "POST")[0] == 403

    assert {role: process.stop() for role, process in roles.items()} == dict.fromkeys(roles, 0)
