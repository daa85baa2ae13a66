import io
import json
import sys
import tempfile
from typing import NamedTuple

import pytest
import yaml

from berth_cli.main import main
from tests.gangs.conftest import office as office


class Answer(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)


@pytest.fixture
def ask(monkeypatch, capsys, tmp_path):
    """Runs `berth` in this process, where no other test's Berth can be found."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["berth", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Answer(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def plan(ask, tmp_path):
    """Plans manifests offline, on a cluster of manifests."""

    def run(cluster, workloads, *flags):
        for name, manifests in (("cluster", cluster), ("work", workloads)):
            (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump_all(manifests))
        return ask("plan", "-f", tmp_path / "work.yaml", "--cluster", tmp_path / "cluster.yaml", *flags)

    return run


@pytest.fixture
def live(cluster, ask, monkeypatch):
    """`ask`, with the kubeconfig of `cluster`."""
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    return ask
