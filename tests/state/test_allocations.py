from berth.model.claims import AllocationInFlight
from berth.model.hold import HoldState, hold_for
from berth.model.kinds import NODES, PODS
from berth.model.pod import Pod
from berth.placement.placer import Placement
from berth_cli.sandbox.objects import node, pod
from state import allocations, ledger, queue
from state.queue import ALLOCATION_QUEUE, Outcome
from tests.support.desk import ids


def test_a_note_that_is_begun_again_as_it_ends_stays_queued(desk):
    """A retry read the claim before the first write landed. Only the queued item can end its note."""
    desk.see(NODES, node("a"))
    desk.see(PODS, pod("p"))
    store, pods = desk.store, desk.take()
    hold = hold_for(Pod.decode(pods.items[0].body), "a", HoldState.BINDING)._replace(takes={"devices": []})
    assert ledger.commit(store, pods.owner, desk.snapshot().position, [Placement(hold, False)]) == {"p"}
    note = AllocationInFlight(hold="p", claim="default/c", uid="c", version="1", grants=())
    assert allocations.begin(store, hold, note)

    ending = queue.take(store, ALLOCATION_QUEUE, 1, lease=600)
    allocations.end(store, ids(ending))
    assert allocations.begin(store, hold, note)
    queue.settle(store, ALLOCATION_QUEUE, ending.owner, [Outcome(note.key)])
    assert ids(queue.take(store, ALLOCATION_QUEUE, 1, lease=600)) == [note.key]
