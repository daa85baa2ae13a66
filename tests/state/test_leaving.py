"""When a replica that stops may release the Leases, which lets another ledger list at once."""

import pytest

from state import queue as queues
from state.fence import leave
from state.queue import POD_QUEUE, Backoff, Offer, Outcome
from tests.support.waiting import eventually

LONG = 600


def taken(store, queue, lease=LONG):
    queues.offer(store, queue, [Offer("item", "")])
    return queues.take(store, queue, 1, lease).owner


@pytest.mark.parametrize(
    "queue",
    [POD_QUEUE, queues.REQUEST_QUEUE, queues.PERMIT_QUEUE, queues.ALLOCATION_QUEUE, queues.ORDER_QUEUE],
    ids=lambda queue: queue.name,
)
def test_not_while_a_write_that_hands_out_room_is_under_way(desk, queue):
    owner = taken(desk.store, queue)
    assert not leave(desk.store, LONG)
    queues.settle(desk.store, queue, owner, [Outcome("item")], counts={"writes_ok": 1})
    assert leave(desk.store, LONG)


def test_not_while_an_unanswered_write_may_still_land(desk):
    owner = taken(desk.store, POD_QUEUE)
    queues.settle(desk.store, POD_QUEUE, owner, [Outcome("item", again=True)], counts={"writes_unknown": 1})
    assert not leave(desk.store, LONG)
    assert leave(desk.store, doubt=0)


def test_not_just_after_a_batch_was_taken_back_from_a_silent_worker(desk):
    taken(desk.store, POD_QUEUE, lease=0.001)
    eventually(lambda: desk.tick() or not desk.store.redis.exists(desk.store.key("queue:pods:taken")))
    assert not leave(desk.store, LONG)
    assert leave(desk.store, doubt=0)


def test_not_while_a_permit_waits_to_be_written_again(desk):
    owner = taken(desk.store, queues.PERMIT_QUEUE)
    retry = Outcome("item", wake_at=desk.store.now() + LONG)
    queues.settle(desk.store, queues.PERMIT_QUEUE, owner, [retry])
    assert not leave(desk.store, LONG)
    queues.offer(desk.store, queues.PERMIT_QUEUE, woken=["item"])
    assert not leave(desk.store, LONG)


def test_a_request_that_waits_for_room_is_no_reason_to_keep_them(desk):
    owner = taken(desk.store, queues.REQUEST_QUEUE)
    queues.settle(desk.store, queues.REQUEST_QUEUE, owner, [Outcome("item", backoff=Backoff(LONG, LONG))])
    assert leave(desk.store, LONG)


def test_nor_is_an_event_under_way(desk):
    taken(desk.store, queues.EVENT_QUEUE)
    assert desk.store.redis.zcard(desk.store.key("queue:events:taken")) == 1
    assert leave(desk.store, LONG)
