import pytest

from tests.scale_up.capi import Capi


@pytest.fixture
def capi(cluster):
    return Capi(cluster)
