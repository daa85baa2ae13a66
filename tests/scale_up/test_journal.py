"""What may be taken back, and the stored formats."""

import pytest

from berth.kube.providers import annotations
from berth.model.node_group import Member
from berth.model.requests.order import ORDER, order_in, with_order
from berth.model.requests.request import Request
from berth.policy.scale_up.journal import Entry, Journal, to_take_back

BUSY, IDLE, ABSENT = Member("busy", "busy"), Member("idle", "idle"), Member("absent")
TAKEN_BACK = {
    "with no Machines, only the count falls": (2, 5, [], (2, [])),
    "those that never came go first": (1, 3, [BUSY, IDLE, ABSENT], (1, ["absent"])),
    "then those that were never made": (2, 4, [BUSY, IDLE, ABSENT], (2, ["absent"])),
    "then idle ones": (2, 3, [BUSY, IDLE, ABSENT], (2, ["absent", "idle"])),
    "a node in use stays": (2, 2, [BUSY, IDLE], (1, ["idle"])),
    "someone has shrunk the group already": (-1, 2, [IDLE, ABSENT], (0, [])),
}


@pytest.mark.parametrize(("most", "size", "members", "expected"), TAKEN_BACK.values(), ids=TAKEN_BACK)
def test_what_is_taken_back(most, size, members, expected):
    def retire(nodes, count):
        return [each for each in nodes if each == "idle"][:count]

    assert to_take_back(most, size, members, retire) == expected


def test_an_order_is_forgotten_if_someone_else_resized_the_group_first():
    journal = Journal().ordering("ns/name/uid/1", Entry(nodes=2, created=1), 3)
    assert [len(journal.moved(size).orders) for size in (4, 5)] == [0, 1]


def test_a_groups_backoff_doubles_up_to_six_times_the_first():
    journal, delays = Journal(), []
    for _ in range(5):
        journal = journal.failing(-1, 300)
        delays.append(journal.backoff)
    assert delays == [300, 600, 1200, 1800, 1800]


def test_the_first_format_of_an_order_is_read_and_written_unchanged():
    text = (
        '{"version":1,"id":"7","state":"open","created":10,"deadline":910,"groups":[{"group":"g","size":1,'
        '"target":3,"labels":{"pool":"a"},"allocatable":{"cpu":4000},"late":false,"unused":0}]}'
    )
    orders = [
        order_in(Request(uid="u", namespace="n", name="r", details={ORDER: each}))
        for each in (text, text.replace('"version":1', '"version":2'), "{")
    ]
    assert (with_order({}, orders[0]), orders[1:]) == ({ORDER: text}, [None, None])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({annotations.LARGEST: "-1"}, "max-size is '-1'"),
        ({annotations.LARGEST: "2", annotations.SMALLEST: "3"}, "below its min-size"),
        ({f"{annotations.CAPACITY}cpu": "four"}, "'four' is not a quantity"),
        ({f"{annotations.CAPACITY}taints": "a=b"}, "taint 'a=b'"),
    ],
)
def test_a_bad_annotation_is_named(given, cause):
    with pytest.raises(ValueError, match=cause):
        annotations.limits(given), annotations.template(given, {"cpu": "1", "memory": "1"}, {})
