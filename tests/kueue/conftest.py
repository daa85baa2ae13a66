"""One control plane, one Kueue and one Berth serve the whole run."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from berth.errors import UserError
from berth_cli.sandbox.controller_manager import controller_manager
from berth_cli.sandbox.kubelet import Kubelet
from tests.kueue.manager import kueue_manager
from tests.kueue.site import Site

LOG_LINES_SHOWN = 25


@pytest.fixture(scope="session")
def session_site(sandbox, session_cluster, tmp_path_factory):
    with ExitStack() as running:
        try:
            paths = Path(os.environ["KUEUE"]), Path(os.environ["KUEUE_MANIFESTS"])
            running.enter_context(kueue_manager(sandbox, *paths))
        except (UserError, OSError) as error:
            pytest.exit(f"Kueue did not start: {error}", 2)
        running.enter_context(controller_manager(sandbox, ["job-controller", "garbage-collector-controller"]))
        running.enter_context(Kubelet(session_cluster))
        site = Site(session_cluster, tmp_path_factory.mktemp("site"))
        running.callback(lambda: site.berth.kill())
        site.start_berth()
        yield site


@pytest.fixture
def site(session_site):
    yield session_site
    overfilled = session_site.overfilled()
    session_site.clear()
    assert not overfilled


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call" and (site := item.funcargs.get("site")):
        report.sections.append(("cluster", site.describe()))
        report.sections.append(("berth", "\n".join(site.berth.output().splitlines()[-LOG_LINES_SHOWN:])))
    return report
