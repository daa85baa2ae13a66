"""`make containers`: builds the images, runs docker-compose.yml, checks it, and removes the containers."""

import argparse
import shutil
import signal
import subprocess
import sys

from berth.errors import UserError
from berth_cli.sandbox.process import LOOPBACK, require_port
from tests.containers import stack
from tests.containers.checks import FLOWER, SERVER, check_services

WORKERS = 4


def main():
    parser = argparse.ArgumentParser("make containers", description=__doc__)
    parser.add_argument("--engine", choices=("docker", "podman"), default="docker")
    engine = parser.parse_args().engine
    if not shutil.which(engine):
        parser.error(f"{engine} is not on PATH; install it, or choose with ENGINE=docker or ENGINE=podman")
    for port in (SERVER, FLOWER):
        try:
            require_port(LOOPBACK, port)
        except UserError:
            parser.error(f"port {port} is in use; stop the `berth up` or the Compose stack that has it")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stack.build(engine)
    with stack.running(engine, WORKERS) as compose:
        for seen in check_services(compose, WORKERS):
            print(f"ok: {seen}", flush=True)
    print(f"The containers work under {engine}.")


if __name__ == "__main__":
    try:
        main()
    except (UserError, subprocess.CalledProcessError) as error:
        sys.exit(f"make containers: {error}")
