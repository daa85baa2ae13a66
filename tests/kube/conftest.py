import pytest

from berth.kube.api import Api
from tests.support.stub_api import StubApi, write_kubeconfig


@pytest.fixture
def stub():
    with StubApi() as server:
        yield server


@pytest.fixture
def stub_kubeconfig(stub, tmp_path):
    return write_kubeconfig(tmp_path / "kubeconfig", stub.url)


@pytest.fixture
def stub_client(stub_kubeconfig):
    with Api(stub_kubeconfig) as client:
        yield client


@pytest.fixture
def client(cluster):
    with Api(str(cluster.kubeconfig)) as client:
        yield client
