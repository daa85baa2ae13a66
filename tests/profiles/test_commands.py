"""`plan`, `why` and shadow mode use the profile of a pod's `schedulerName`."""

import json

import pytest

from berth_cli.sandbox.objects import node, pod
from state.shadow import latest_differences
from tests.profiles.configs import written
from tests.profiles.test_placement import CARELESS, LICENCE, fenced
from tests.requests.helpers import refused
from tests.support.waiting import eventually

ENFORCED = "didn't match scheduler-enforced node affinity"


@pytest.mark.parametrize(
    ("scheduler", "resources", "code"),
    [("berth", {}, 0), ("fenced", {}, 1), ("berth", {LICENCE: 1}, 1), ("careless", {LICENCE: 1}, 0)],
)
def test_a_plan_goes_by_the_file(plan, tmp_path, monkeypatch, scheduler, resources, code):
    monkeypatch.setenv("BERTH_SCHEDULER_CONFIG", str(written(tmp_path, fenced("west"), CARELESS)))
    assert plan([node("a", zone="east")], [pod("p", scheduler=scheduler, resources=resources)]).code == code


def test_commands_take_the_profiles_from_the_running_berth(cluster, berth, live, tmp_path, monkeypatch):
    cluster.create_all([node("a", zone="east"), pod("p", scheduler="fenced")])
    berth.start(scheduler_config=written(tmp_path, fenced("west")))
    refused(cluster, "p")
    monkeypatch.setenv("BERTH_REDIS_URL", berth.settings.redis_url)
    said = " ".join(live("why", "pod/p").out.split())
    assert ENFORCED in said
    assert "not for Berth" not in said
    manifest = json.dumps(pod("q", scheduler="fenced")).encode()
    assert live("plan", "-f", "-", stdin=manifest).code == 1
    monkeypatch.setenv("BERTH_SCHEDULER_CONFIG", str(written(tmp_path, fenced("east"))))
    assert live("plan", "-f", "-", stdin=manifest).code == 0


def test_a_shadow_judges_a_binding_by_the_pods_profile(cluster, berth, tmp_path):
    cluster.create(node("a", zone="east"))
    berth.start(shadow=True, shadow_grace=0.2, scheduler_config=written(tmp_path, fenced("west")))
    cluster.create(pod("p", scheduler="fenced"))
    cluster.bind("p", "a")
    (said,) = eventually(lambda: latest_differences(berth.host.store()))
    assert ENFORCED in said
