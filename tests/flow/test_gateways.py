"""A gateway that has lost its route to the API server answers 404, which must not read as "there is none"."""

import pytest

from berth.kube.api import Api, ApiError
from berth.model.kinds import NODES, PODS, VMS
from berth_cli.sandbox.objects import pod
from state.connection import connect
from state.feeds import Lead
from state.status import read_status
from tests.support.desk import Desk
from tests.support.stub_api import StubApi, answer, write_kubeconfig
from tests.support.waiting import eventually
from workers.reflector import Reflector


@pytest.fixture
def api(tmp_path):
    with StubApi() as gateway, Api(write_kubeconfig(tmp_path / "kubeconfig", gateway.url)) as api:
        gateway.otherwise = answer(404, b"404 page not found")
        yield api


@pytest.mark.parametrize("kind", [PODS, NODES, VMS], ids=lambda kind: kind.name)
def test_its_404_is_no_empty_list(api, redis_url, kind):
    with connect(redis_url, "berth") as redis:
        desk = Desk(redis).open_gate()
        desk.see(PODS, pod("running", 1, nodeName="n"))
        reflector = Reflector(api, desk.store, kind, Lead(term=1, wanted=0))
        reflector.start()
        try:
            eventually(lambda: desk.ingest(kind) or kind.name in read_status(desk.store).troubles)
        finally:
            reflector.stopping.set()
            reflector.join()
        desk.ingest(kind)
        assert desk.snapshot().lists[kind.name] == 1
        assert desk.used("n")["cpu"] == 1000


def test_its_404_is_no_deleted_pod(api):
    with pytest.raises(ApiError, match="not from the API server"):
        api.get(PODS.resource.path("default", "p"))
