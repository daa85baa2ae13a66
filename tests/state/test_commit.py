import pytest

from berth.model.kinds import NODES, PODS
from berth_cli.sandbox.objects import HOST, node, pod
from state import ledger
from state.epochs import StaleEpoch
from tests.support.desk import ids

REPELLING = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, "labelSelector": {}}]
    }
}


@pytest.fixture
def batch(desk):
    """Pods p, q and r of 1 cpu are taken. Node a has room for one, b for all."""
    desk.see(NODES, node("a", cpu=1), node("b", cpu=8))
    desk.see(PODS, pod("p", 1), pod("q", 1), pod("r", 1))
    return desk.take()


def test_a_choice_that_does_not_fit_is_lost_and_the_rest_stand(desk, batch):
    assert desk.commit(batch, {"p": "a", "q": "a", "r": "b"}) == {"p", "r"}
    assert desk.used("a") == {"cpu": 1000, "pods": 1}


def test_a_coupled_batch_commits_only_up_to_its_first_failure(desk, batch):
    assert desk.commit(batch, {"p": "a", "q": "a", "r": "b"}, coupled=True) == {"p"}


@pytest.mark.parametrize(
    ("affinity", "coupled", "stands"),
    [({}, False, True), ({}, True, False), (REPELLING, False, False)],
    ids=["sums alone", "coupled, and anything was placed", "a repelling pod was placed"],
)
def test_a_placement_since_the_snapshot_defeats_only_what_it_could_break(
    desk, batch, affinity, coupled, stands
):
    position = desk.snapshot().position
    desk.see(PODS, pod("stranger", node="b", affinity=affinity))
    assert bool(desk.commit(batch, {"p": "b"}, coupled=coupled, position=position)) == stands


def test_seeing_our_own_binding_land_defeats_nothing(desk, batch):
    desk.commit(batch, {"p": "b"})
    position = desk.snapshot().position
    desk.see(PODS, pod("p", 1, node="b"))
    assert desk.commit(batch, {"q": "b"}, coupled=True, position=position) == {"q"}


def test_a_node_that_changed_or_went_since_the_snapshot_takes_nothing(desk, batch):
    position = desk.snapshot().position
    desk.see(NODES, node("b", cpu=8, unschedulable=True))
    desk.lose(NODES, "a")
    assert desk.commit(batch, {"p": "a", "q": "b"}, position=position) == set()


def test_a_pod_deleted_during_its_attempt_leaves_nothing(desk, batch):
    desk.lose(PODS, "p")
    assert desk.commit(batch, {"p": "a"}) == set()


def test_a_worker_whose_lease_ran_out_can_neither_commit_nor_release(desk):
    desk.see(NODES, node("a"))
    desk.see(PODS, pod("p"), pod("q"))
    stalled = desk.take(lease=0)
    desk.commit(stalled, {"p": "a"})
    desk.tick()

    assert ids(desk.take()) == ["p", "q"]
    assert desk.commit(stalled, {"q": "a"}) == set()
    assert not ledger.release(desk.store, stalled.owner, desk.snapshot().holds["p"])
    assert list(desk.snapshot().holds) == ["p"]


def test_a_hold_is_released_only_at_the_version_that_it_carries(desk, batch):
    desk.commit(batch, {"p": "a"})
    first = desk.snapshot().holds["p"]
    assert ledger.move_version(desk.store, batch.owner, first, "newer")
    assert not ledger.release(desk.store, batch.owner, first)
    assert ledger.release(desk.store, batch.owner, desk.snapshot().holds["p"])
    assert desk.used("a") == {}


def test_the_turn_holds_off_other_commits_and_pod_events_until_its_owner_commits(desk, batch):
    desk.see(PODS, pod("other"))
    rival = desk.take()
    ledger.take_turn(desk.store, batch.owner)
    assert desk.commit(rival, {"other": "b"}) == set()
    desk.see(PODS, *(pod(f"late-{number}", node="c") for number in range(100)))
    desk.see(NODES, node("c"))
    assert (desk.used("c"), "c" in desk.snapshot().objects(NODES)) == ({}, True)

    desk.bells.clear()
    assert desk.commit(batch, {"p": "b"}, coupled=True) == {"p"}
    assert "ingest:pods" in desk.bells
    desk.ingest(PODS)
    assert desk.used("c")["pods"] == 100
    assert desk.commit(rival, {"other": "b"}) == {"other"}


def test_scripts_refuse_an_epoch_that_has_ended(desk, batch):
    desk.store.redis.flushall()
    with pytest.raises(StaleEpoch):
        desk.commit(batch, {"p": "a"})
