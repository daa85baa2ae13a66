import pytest

from workers.pace import Pace


def test_a_trickle_is_never_held_back():
    pace = Pace()
    assert {pace.pause(2, now=tenth / 10) for tenth in range(100)} == {0}


def test_a_heavy_flow_gathers_for_a_fifth_of_a_second_and_the_next_lone_event_does_not():
    pace = Pace()
    assert [pace.pause(100, now=fifth / 5) for fifth in range(3)] == pytest.approx([0.2] * 3)
    assert pace.pause(1, now=1) == 0
