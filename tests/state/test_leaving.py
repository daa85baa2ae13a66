"""When a replica that stops may release the Leases, which lets another ledger list at once."""

import pytest

from state import queue as queues
from state.fence import leave
from state.queue import Backoff, Offer, Outcome


def taken(store, queue):
    queues.offer(store, queue, [Offer("item", "")])
    return queues.take(store, queue, 1, lease=600).owner


@pytest.mark.parametrize(
    "queue",
    [
        queues.POD_QUEUE,
        queues.REQUEST_QUEUE,
        queues.PERMIT_QUEUE,
        queues.ALLOCATION_QUEUE,
        queues.ORDER_QUEUE,
    ],
    ids=lambda queue: queue.name,
)
def test_not_while_a_write_that_hands_out_room_is_in_doubt(desk, queue):
    owner = taken(desk.store, queue)
    assert not leave(desk.store)
    queues.settle(desk.store, queue, owner, [Outcome("item", backoff=Backoff(600, 600))])
    assert not leave(desk.store)
    queues.offer(desk.store, queue, withdrawn=["item"])
    assert leave(desk.store)


def test_not_while_a_permit_waits_to_be_written_again(desk):
    owner = taken(desk.store, queues.PERMIT_QUEUE)
    queues.settle(desk.store, queues.PERMIT_QUEUE, owner, [Outcome("item", wake_at=desk.store.now() + 600)])
    assert not leave(desk.store)
    queues.offer(desk.store, queues.PERMIT_QUEUE, woken=["item"])
    assert not leave(desk.store)


def test_an_event_in_doubt_is_no_reason_to_keep_them(desk):
    taken(desk.store, queues.EVENT_QUEUE)
    assert desk.store.redis.zcard(desk.store.key("queue:events:taken")) == 1
    assert leave(desk.store)
