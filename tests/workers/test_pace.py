import pytest

from workers.pace import Pace


def steady_pause(pace, flow, seconds=10):
    for tick in range(seconds * flow):
        pause = pace.pause(1, now=tick / flow)
    return pause


@pytest.mark.parametrize(("flow", "pause"), [(10, 0.005), (40, 0.02), (200, 0.1), (400, 0.2), (2000, 0.2)])
def test_the_pause_grows_with_the_flow_up_to_a_fifth_of_a_second(flow, pause):
    assert steady_pause(Pace(), flow) == pytest.approx(pause, abs=0.001)


def test_a_lone_event_after_a_heavy_flow_is_hardly_held_back():
    pace = Pace()
    steady_pause(pace, 2000, seconds=1)
    assert pace.pause(1, now=5) < 0.002
