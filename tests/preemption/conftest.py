import pytest

from tests.preemption.objects import priority_classes


@pytest.fixture
def ranks(cluster):
    cluster.create_all(priority_classes())
