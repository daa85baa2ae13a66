"""A short run on Kubernetes 1.30, where a driver allocates the devices."""

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.harness import manifests
from tests.chaos.harness.load import NEGOTIATING
from tests.chaos.harness.stage import QUICK, control_plane, staged
from tests.chaos.rounds import play

NAMES = ("allocation: reply lost", "worker process killed", "5xx")


@pytest.fixture(scope="module")
def sandbox():
    with control_plane(NEGOTIATING) as started:
        yield started


def test_under_faults_every_negotiation_ends(sandbox, tmp_path):
    with staged(sandbox, tmp_path, seed=1, **QUICK) as stage:
        sandbox.client.create_all(manifests.with_two_claims(f"pair-{letter}") for letter in "abcde")
        sandbox.client.create(manifests.job("gang-of-shares", "gang-of-shares", 2, None))
        outcome = play(stage, [FAULTS[name] for name in NAMES], 1, report=print)
    assert outcome.problems == [], f"the replicas' logs are in {tmp_path}"
    assert outcome.struck.keys() == set(NAMES)
    assert stage.checker.seen["negotiations"]
    assert stage.checker.seen["devices"]
