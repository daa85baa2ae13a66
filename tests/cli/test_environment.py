"""What was meant for another program on the same machine does not steer Berth."""

import json
import sys

from berth_cli.sandbox.process import LOOPBACK, Process, free_port
from berth_cli.sandbox.redis_server import RedisServer
from berth_cli.sandbox.replica import clean_environment
from state.connection import plain_client
from tests.cli.test_up import fetch, schedules
from tests.support.processes import ROOT
from tests.support.waiting import eventually

MODULES = ("celeryconfig", "flowerconfig", "other_project")


def test_no_librarys_variable_or_config_file_outranks_a_setting(cluster, redis_url, tmp_path):
    (folder := tmp_path / "other").mkdir()
    for module in MODULES:
        (folder / f"{module}.py").write_text(f"open('{module}-was-read', 'w')\nbroker_url = 'memory://'\n")
    port = free_port()
    ours = {"KUBECONFIG": cluster.kubeconfig, "BERTH_REDIS_URL": redis_url, "BERTH_WORKERS": 1}
    ours |= {"BERTH_HTTP_PORT": free_port(), "BERTH_FLOWER_PORT": port, "PYTHONDONTWRITEBYTECODE": 1}
    with RedisServer() as other, plain_client(other.url) as unrelated:
        urls = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
        theirs = {f"CELERY_{name}": other.url for name in urls} | {
            "CELERY_CONFIG_MODULE": "celeryconfig",
            "CELERY_LOADER": "other_project:Loader",
            "DJANGO_SETTINGS_MODULE": "other_project",
            "FLOWER_PORT": f"tcp://{LOOPBACK}:{other.port}",
            "FLOWER_UNAUTHENTICATED_API": "true",
            "FORKED_BY_MULTIPROCESSING": 1,
            "PROMETHEUS_MULTIPROC_DIR": folder,
            "REMAP_SIGTERM": "SIGQUIT",
        }
        env = {name: str(value) for name, value in (clean_environment() | ours | theirs).items()}
        command = [sys.executable, "-m", "berth_cli", "up"]
        up = Process(command, tmp_path / "log", env=env | {"PYTHONPATH": str(ROOT)}, cwd=folder)
        try:
            assert schedules(cluster, "p")
            assert eventually(lambda: json.loads(fetch(port, "/workers?json=1")[1])["data"])
            assert fetch(port, "/api/workers")[0] == 401
            assert len(unrelated.client_list()) == 1
            assert unrelated.keys() == []
            assert up.stop() == 0
        finally:
            up.kill()
    assert {path.name for path in folder.iterdir()} == {f"{module}.py" for module in MODULES}
