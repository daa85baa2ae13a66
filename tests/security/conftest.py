"""One `berth up`, with Flower, on a Redis that admits it only over TLS and by the manual's ACL rule."""

import re
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from berth_cli.sandbox.credentials import make_certificate
from berth_cli.sandbox.process import LOOPBACK, free_port
from berth_cli.sandbox.redis_server import RedisServer
from berth_cli.sandbox.replica import Replica
from state.connection import plain_client
from tests.support.processes import ROOT

PASSWORD_CORE = "hunter2"
PASSWORD = f"a@{PASSWORD_CORE}/;b"
DATABASE = "/1"  # unlike 0, it has to be selected
LOGIN = f"me:{PASSWORD_CORE}"


def documented_rule():
    manual = (ROOT / "docs" / "reliability.md").read_text()
    return re.search(r"^user berth .*?(?=```)", manual, re.S | re.M)[0].replace("/0", DATABASE).split()[2:]


@pytest.fixture(scope="module")
def guarded(sandbox, tmp_path_factory):
    """`admin` is the test's own way in, and `url(...)` Berth's."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    for name in ("right", "wrong"):
        make_certificate(sandbox.bin / "openssl", folder / f"{name}.key", folder / name, [LOOPBACK])
    config = [
        f"tls-port {port}",
        f"tls-cert-file {folder}/right",
        f"tls-key-file {folder}/right.key",
        "tls-auth-clients no",
        " ".join(["user berth", *documented_rule()]).replace("PASSWORD", PASSWORD),
    ]

    def url(password=PASSWORD, authority="right", host=LOOPBACK):
        trusted = f"?ssl_ca_certs={folder / authority}" if authority else ""
        return f"rediss://berth:{quote(password, safe='')}@{host}:{port}{DATABASE}{trusted}"

    with RedisServer(config) as server, plain_client(server.url.removesuffix("/0") + DATABASE) as admin:
        yield SimpleNamespace(url=url, admin=admin, admin_url=server.url)


@pytest.fixture(scope="module")
def running(guarded, session_cluster, tmp_path_factory):
    """`traffic()` is every command that Redis has run, those of scripts and Celery's messages included."""
    with ExitStack() as stack:
        stack.callback(session_cluster.wipe)
        monitor = stack.enter_context(stack.enter_context(plain_client(guarded.admin_url)).monitor())
        log = tmp_path_factory.mktemp("up") / "log"
        settings = {"redis_url": guarded.url(), "workers": 1, "log_level": "debug", "flower_auth": LOGIN}
        replica = Replica(session_cluster.kubeconfig, log, flower=True, **settings)
        stack.callback(replica.kill)
        commands = []

        def traffic():
            guarded.admin.echo("caught-up")
            while "caught-up" not in (command := monitor.connection.read_response()):
                commands.append(command)
            return "\n".join(commands)

        yield SimpleNamespace(replica=replica.wait_ready(), cluster=session_cluster, traffic=traffic)
