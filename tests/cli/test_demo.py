import re
import signal
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from berth_cli.demo.scenes import SCENES
from berth_cli.demo.stage import SceneFailed, Stage
from tests.support.processes import descendants, running
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

ONE_SCENE = """
import sys
from berth_cli.demo import scenes, stage
from berth_cli.main import main

def play(_):
    yield stage.Finding("Seen first", "[bold]plain text")
    stage.expect(sys.argv[-1] == "--stay", "it did not happen")

scenes.SCENES = [stage.Scene("only", "The only scene", play)]
main()
"""


def test_the_demo_plays_every_scene_whatever_the_environment_says(launch):
    demo = launch("demo", COLUMNS=1000, BERTH_SCHEDULER_NAMES="other", BERTH_WORKERS="many")
    started = set()
    eventually(lambda: started.update(descendants(demo.pid)) or demo.exit_code is not None, timeout=240)
    output = demo.output()
    assert demo.exit_code == 0, output
    eventually(lambda: not running(started))
    for shown in (
        "200 of 240 one-CPU pods on 25 nodes; the fullest holds 8 of 8 CPUs",
        "10 pods ended, 10 took their place",
        "its guest has 6: only 2 of the node's 8 CPUs",
        "asked for 2 CPUs and got 2, then for 6 and got the 4 that fit",
        "schedplugin-postgres-runner came once another node had room",
        "enough to fill all 24 GPUs and block each other. 0 are bound",
        'llama has 16 of 16 pods bound; gang "whisper": 8 of 16 fit; 8 need nvidia.com/gpu',
        "whisper has 16 of 16 pods bound",
        "4 pods of 8 GPUs: Provisioned=True",
        "Provisioned=False. 0 of 1 pods fit",
        "4 Insufficient nvidia.com/gpu",
        "4 of 4 pods bound",
        "gpu-8x-0, gpu-8x-1, gpu-8x-2 came. Provisioned=True, CapacityIsProvisioned",
    ):
        assert shown in output


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.name)
def test_a_scene_shows_nothing_without_berth(cluster, scene):
    with pytest.raises(SceneFailed, match="waited"):
        next(scene.play(Stage(cluster, scene.name, berth_url="", timeout=0)))


def test_a_scene_that_does_not_happen_fails_the_demo(launch):
    demo = launch("demo", program=("-c", ONE_SCENE))
    eventually(lambda: demo.exit_code is not None)
    assert demo.exit_code == 1
    assert "[bold]plain text" in demo.output()
    assert demo.output().endswith("berth: The only scene failed: it did not happen\n")


def test_it_stays_with_flower_until_ctrl_c(launch):
    demo = launch("demo", "--stay", program=("-c", ONE_SCENE))
    eventually(lambda: "Ctrl-C" in demo.output())
    kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", demo.output())[1])
    assert kubeconfig.exists()
    flower = re.search(r"Flower: +(\S+)", demo.output())[1]
    demo.wait_until(lambda: b"Flower" in build_opener(ProxyHandler({})).open(flower).read())
    interrupt(demo)
    assert not kubeconfig.exists()


def test_ctrl_c_during_the_start_leaves_nothing(launch):
    demo = launch("demo")
    eventually(lambda: "Starting a control plane" in demo.output() and len(descendants(demo.pid)) > 5)
    interrupt(demo)


def interrupt(demo):
    started = descendants(demo.pid)
    demo.signal_group(signal.SIGINT)
    eventually(lambda: demo.exit_code is not None)
    assert demo.exit_code == 0
    assert demo.output().endswith("Nothing is left running.\n")
    eventually(lambda: not running(started))
