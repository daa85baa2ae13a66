"""docker-compose.yml as Compose itself reads it, and its services as local processes."""

import json
import os
import re
import secrets
import subprocess
import sys
from graphlib import TopologicalSorter

from berth_cli.sandbox import programs
from berth_cli.sandbox.control_plane import kubernetes_programs
from berth_cli.sandbox.process import LOOPBACK, Process, free_port
from berth_cli.sandbox.redis_server import redis_program
from berth_cli.sandbox.replica import clean_environment
from tests.support.processes import ROOT


def read_services():
    """The services, resolved with no variable set. A warning counts as a failure."""
    command = [programs.install("docker-compose") / "docker-compose", "--env-file", os.devnull, "config"]
    done = subprocess.run([*command, "--format", "json"], cwd=ROOT, env={}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


class LocalCompose:
    """Runs services on loopback and free ports, with a folder for each volume."""

    def __init__(self, services, directory):
        self.services = services
        self.directory = directory
        self.processes = []
        self.ports = {port: free_port() for port in (6443, 6379, 10299, 5555)}
        self._password = secrets.token_hex(16)
        (directory / "redis.conf").write_text(f"bind {LOOPBACK}\nrequirepass {self._password}\n")

    def up(self, **scale):
        """Start every service after those it depends on are healthy."""
        for name in TopologicalSorter(
            {n: s.get("depends_on", ()) for n, s in self.services.items()}
        ).static_order():
            for _ in range(scale.get(name, self.services[name].get("deploy", {}).get("replicas", 1))):
                self._start(name)

    def down(self):
        """Stop the services, last first, and return their exit codes."""
        return [process.stop() for process in reversed(self.processes)]

    def exec(self, name, *command, text=None):
        service = self.services[name]
        command = [self._localised(service, word) for word in command]
        environment = self._environment(service)
        # With its kubeconfig missing, kubectl would try a default port, which is not ours.
        if "KUBECONFIG" in environment and not os.path.exists(environment["KUBECONFIG"]):
            raise FileNotFoundError(environment["KUBECONFIG"])
        return subprocess.run(command, env=environment, input=text, capture_output=True, text=True)

    def output(self):
        return "\n".join(f"--- {process.log.stem}\n{process.output()}" for process in self.processes)

    def _start(self, name):
        service = self.services[name]
        command = [self._localised(service, word) for word in service["command"]]
        if "build" in service:
            command = [sys.executable, "-m", "berth_cli", *command]  # the image's entry point
        else:
            command.insert(1, self.directory / "redis.conf")
        log = self.directory / f"{name}-{len(self.processes)}.log"
        process = Process(command, log, env=self._environment(service), cwd=ROOT)
        self.processes.append(process)
        if "healthcheck" in service:
            process.wait_until(lambda: self.exec(name, *service["healthcheck"]["test"][1:]).returncode == 0)

    def _environment(self, service):
        tools = [str(kubernetes_programs()), str(redis_program().parent), os.environ["PATH"]]
        own = {
            name: self._localised(service, value) for name, value in service.get("environment", {}).items()
        }
        local = {"PATH": os.pathsep.join(tools), "REDISCLI_AUTH": self._password}
        return clean_environment() | local | {"KUBECACHEDIR": str(self.directory / "kubectl")} | own

    def _localised(self, service, text):
        text = re.sub(r"\b\d{4,5}\b", lambda number: str(self.ports.get(int(number[0]), number[0])), text)
        text = text.replace("0.0.0.0", LOOPBACK).replace("--host=sandbox", "--host=localhost")
        text = text.replace("//redis:", f"//:{self._password}@{LOOPBACK}:")
        for volume in service.get("volumes", ()):
            folder = self.directory / volume["source"]
            folder.mkdir(exist_ok=True)
            text = text.replace(volume["target"], str(folder))
        assert not re.search(r"(^|=)/(var|data)\b", text), f"{text} is on no volume of this service"
        return text
