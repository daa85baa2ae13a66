"""docker-compose.yml in containers, as a project of its own, which leaves a user's volumes alone."""

import os
import subprocess
import threading
from contextlib import ExitStack, contextmanager

from berth_cli.sandbox import programs
from berth_cli.sandbox.process import Process, private_directory
from tests.containers.checks import FLOWER, SERVER
from tests.support.compose import read_services
from tests.support.processes import ROOT

PROJECT = "berth-check"


class Stack:
    def __init__(self, environment):
        self.ports = {port: port for port in (SERVER, FLOWER)}
        self._command = [programs.install("docker-compose") / "docker-compose", "--project-name", PROJECT]
        self._options = {"cwd": ROOT, "env": os.environ | environment, "text": True}

    def compose(self, *arguments, check=True):
        subprocess.run([*self._command, *arguments], check=check, **self._options)

    def exec(self, name, *command, text=None):
        arguments = [*self._command, "exec", "--no-TTY", name, *command]
        return subprocess.run(arguments, input=text or "", capture_output=True, **self._options)


def build(engine):
    """By the engine itself, since Compose builds with BuildKit, which podman does not have."""
    tags = {}
    for name, service in read_services().items():
        if "build" in service:
            # The name that Compose looks for. Podman would put a short one under localhost.
            tags.setdefault(service["build"]["target"], []).append(
                f"--tag=docker.io/library/{PROJECT}-{name}"
            )
    for target, own in tags.items():
        subprocess.run([engine, "build", f"--target={target}", *own, ROOT], check=True)


@contextmanager
def running(engine, workers):
    """It shows the containers' logs if the block fails, and removes them and their volumes in any case."""
    with ExitStack() as cleanup:
        stack = Stack(cleanup.enter_context(_podman_as_docker()) if engine == "podman" else {})
        cleanup.callback(stack.compose, "down", "--volumes", check=False)
        try:
            stack.compose("up", "--detach", "--no-build", f"--scale=worker={workers}")
            yield stack
        except Exception:
            stack.compose("logs", "--tail=30", check=False)
            raise


@contextmanager
def _podman_as_docker():
    """Serves Docker's API on a private socket, and gives the variable that leads Compose there."""
    stopping = threading.Event()
    with private_directory() as directory, ExitStack() as cleanup:
        socket = directory / "podman.sock"
        service = Process(
            ["podman", "system", "service", "--time=0", f"unix://{socket}"], directory / "podman.log"
        )
        cleanup.callback(service.stop)
        service.wait_until(socket.exists)
        checker = threading.Thread(target=_run_health_checks, args=[stopping])
        checker.start()
        cleanup.callback(checker.join)
        cleanup.callback(stopping.set)
        yield {"DOCKER_HOST": f"unix://{socket}"}


def _run_health_checks(stopping):
    """Podman leaves them to systemd, which a machine may not run."""
    starting = ["--filter=health=starting", f"--filter=label=com.docker.compose.project={PROJECT}"]
    while not stopping.wait(3):
        listed = subprocess.run(["podman", "ps", "--quiet", *starting], capture_output=True, text=True)
        for container in listed.stdout.split():
            subprocess.run(["podman", "healthcheck", "run", container], capture_output=True)
