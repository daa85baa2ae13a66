import pytest

from workers.reflector import Pace


def steady_pause(pace, flow, seconds=10):
    for tick in range(seconds * flow):
        pause = pace.pause(1, now=tick / flow)
    return pause


@pytest.mark.parametrize(("flow", "pause"), [(10, 0.007), (30, 0.053), (60, 0.2), (2000, 0.2)])
def test_the_pause_grows_with_the_flow_up_to_a_fifth_of_a_second(flow, pause):
    assert steady_pause(Pace(), flow) == pytest.approx(pause, abs=0.001)


def test_a_lone_event_after_a_heavy_flow_is_hardly_held_back():
    pace = Pace()
    steady_pause(pace, 2000, seconds=1)
    assert pace.pause(1, now=5) < 0.002


@pytest.mark.parametrize("flow", [20, 26, 40, 80, 400])
def test_no_steady_flow_causes_more_than_25_appends_a_second(flow):
    assert min(flow, 1 / steady_pause(Pace(), flow)) <= 25
