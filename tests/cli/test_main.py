import socket
import sys

import pytest

from berth import __version__
from berth_cli.main import main
from berth_cli.sandbox.process import free_port
from tests.support.stub_api import StubApi, answer, write_kubeconfig
from tests.support.waiting import eventually


@pytest.fixture
def fails(monkeypatch, capsys, tmp_path):
    """Runs a command that must end with status 2, and returns its one line."""

    def run(*arguments, **settings):
        defaults = {"http_port": free_port(), "flower_port": free_port(), "kubeconfig": tmp_path / "absent"}
        for name, value in (defaults | settings).items():
            monkeypatch.setenv(f"BERTH_{name.upper()}", str(value))
        monkeypatch.setattr(sys, "argv", ["berth", *arguments])
        with pytest.raises(SystemExit, match="2"):
            main()
        (line,) = capsys.readouterr().err.splitlines()
        assert "hunter2" not in line
        return line

    return run


@pytest.fixture
def api_server(tmp_path):
    with StubApi() as stub:
        stub.kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", stub.url)
        yield stub


def test_version_and_help_load_nothing_heavy(launch):
    for flag, shown in (("--version", f"berth {__version__}"), ("--help", "Run every role")):
        process = launch(flag, program=("-X", "importtime", "-m", "berth_cli"))
        eventually(lambda process=process: process.exit_code == 0)
        assert shown in process.output()
        loaded = {
            line.rpartition(" ")[2] for line in process.output().splitlines() if line.startswith("import")
        }
        assert "typer" in loaded
        assert not loaded & {"aiohttp", "celery", "kubernetes", "numpy", "pydantic", "redis"}


@pytest.mark.parametrize(
    ("arguments", "settings", "named"),
    [
        pytest.param(["up"], {"workers": "many"}, "BERTH_WORKERS='many'", id="a wrong variable"),
        pytest.param(["up", "--http-port", "70000"], {}, "BERTH_HTTP_PORT='70000'", id="a wrong flag"),
        pytest.param(["up"], {"redis_url": "http://:hunter2@db"}, "redis://", id="not a Redis URL"),
        pytest.param(["up", "--kubeconfig", "/no\nwhere"], {}, r"/no\nwhere does not", id="no kubeconfig"),
        pytest.param(["worker"], {}, "BERTH_REDIS_URL is not set", id="a role without Redis"),
        pytest.param(["up"], {"http_address": "a..b"}, "BERTH_HTTP_ADDRESS=a..b", id="no address"),
        pytest.param(["up"], {"flower_address": "0.0.0.0"}, "BERTH_FLOWER_AUTH", id="Flower open to all"),
        pytest.param(["up"], {"flower_auth": "hunter2"}, "user:password", id="half a login"),
        pytest.param(["up"], {"flower_password_file": "/dev/null"}, "/dev/null holds no", id="no password"),
        pytest.param(["up"], {"flower_password_file": "/dev/null/x"}, "/dev/null/x cannot", id="no folder"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(fails, arguments, settings, named):
    assert named in fails(*arguments, **settings)


@pytest.mark.parametrize("setting", ["http_port", "flower_port"])
def test_a_port_in_use_is_named(fails, setting):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = fails("up", **{setting: port})
    assert line == f"berth: port {port} on 127.0.0.1 is in use: free it, or set BERTH_{setting.upper()}"


def test_one_port_for_both_listeners_is_refused(fails):
    port = free_port()
    assert f"both {port}" in fails("up", http_port=port, flower_port=port)


def test_an_unreachable_api_server_is_named(fails, tmp_path):
    url = f"https://127.0.0.1:{free_port()}"
    assert f"{url} cannot be reached" in fails("up", kubeconfig=write_kubeconfig(tmp_path / "config", url))


@pytest.mark.parametrize(("status", "said"), [(401, "refused the credentials"), (404, "answered HTTP 404")])
def test_a_server_that_will_not_do_is_named(fails, api_server, status, said):
    api_server.otherwise = answer(status)
    assert f"{api_server.url} {said}" in fails("up", kubeconfig=api_server.kubeconfig)


@pytest.mark.parametrize("command", ["up", "watcher", "worker", "server", "flower"])
def test_an_unreachable_redis_is_named_without_its_password(fails, api_server, command):
    port = free_port()
    line = fails(
        command, "--redis-url", f"redis://:hunter2@127.0.0.1:{port}", kubeconfig=api_server.kubeconfig
    )
    assert f"127.0.0.1:{port}" in line
