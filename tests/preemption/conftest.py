import pytest

from berth_cli.sandbox.client import Refused
from tests.preemption.objects import PRIORITIES, priority_classes, ranked
from tests.support.waiting import eventually


@pytest.fixture
def ranks(cluster):
    """The classes, once admission has heard of them."""

    def is_admitted(rank):
        try:
            return cluster.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", ranked("p", 1, rank))
        except Refused:
            return False

    cluster.create_all(priority_classes())
    eventually(lambda: all(map(is_admitted, PRIORITIES)))
