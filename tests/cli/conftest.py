import sys

import pytest

from berth_cli.sandbox.process import Process, free_port
from berth_cli.sandbox.replica import clean_environment
from tests.support.processes import ROOT


@pytest.fixture
def launch(tmp_path):
    """Starts `berth` with free ports, no kubeconfig, and the given variables."""
    started = []

    def start(*arguments, program=("-m", "berth_cli"), **variables):
        ports = {"BERTH_HTTP_PORT": free_port(), "BERTH_FLOWER_PORT": free_port()}
        env = clean_environment() | {"KUBECONFIG": tmp_path / "absent"} | ports | variables
        env = {name: str(value) for name, value in env.items()}
        log = tmp_path / f"berth-{len(started)}.log"
        started.append(Process([sys.executable, *program, *arguments], log, env=env, cwd=ROOT))
        return started[-1]

    yield start
    for process in started:
        process.kill()
