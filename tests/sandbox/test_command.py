import socket
import subprocess
import sys

import pytest

from berth_cli.sandbox.control_plane import kubernetes_programs
from berth_cli.sandbox.process import Process
from tests.support.processes import ROOT, descendants, running

COMMAND = [sys.executable, "-m", "berth_cli", "sandbox"]


@pytest.mark.cluster
def test_the_sandbox_serves_kubectl_until_stopped_and_leaves_nothing(tmp_path):
    kubeconfig = tmp_path / "a folder" / "config"
    kubeconfig.parent.mkdir()
    options = ["--nodes=2", "--host=localhost", f"--write-kubeconfig={kubeconfig}"]
    process = Process([*COMMAND, *options], tmp_path / "sandbox.log", cwd=ROOT)
    try:
        process.wait_until(lambda: "alias kubectl" in process.output())
        kubectl = [kubernetes_programs() / "kubectl", "--kubeconfig", kubeconfig, "--cache-dir", tmp_path]
        listed = subprocess.check_output([*kubectl, "get", "nodes,provreq,neonvm", "-o", "name"], text=True)
        assert listed.split() == ["node/node-0", "node/node-1"]
        assert f"export KUBECONFIG='{kubeconfig}'" in process.output()
        assert "https://localhost:" in kubeconfig.read_text()
        assert kubeconfig.stat().st_mode & 0o777 == 0o600
        family = descendants(process.pid)
    finally:
        exit_code = process.stop()
    assert (exit_code, running(family), kubeconfig.exists()) == (0, set(), False)


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--kubernetes-version=latest", "'latest' is no Kubernetes version"),
        ("--address=my laptop", "'my laptop' is no IP address"),
        ("--host=a,b", "'a,b' is no host name"),
        ("--port={port}", "port {port} (Address already in use)"),
        ("--write-kubeconfig={folder}/missing/config", "cannot write {folder}/missing/config"),
        ("--write-kubeconfig={folder}/config", "{folder}/config exists and is no sandbox's"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(tmp_path, option, named):
    precious = "clusters: [{name: berth-sandbox}, {name: production}]"
    (tmp_path / "config").write_text(precious)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        values = {"folder": tmp_path, "port": taken.getsockname()[1]}
        done = subprocess.run(
            [*COMMAND, option.format(**values)], cwd=ROOT, capture_output=True, text=True, timeout=120
        )
    assert done.returncode == 2
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("Installing")]
    assert named.format(**values) in line
    assert (tmp_path / "config").read_text() == precious
