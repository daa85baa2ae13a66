"""What the real Kueue showed to be wrong in a recipe, checked without it."""

import re
import subprocess
import sys

import pytest

from tests.kueue.guide import EXAMPLES, GUIDE, VERSION, example, parameters_of, recipes
from tests.kueue.guide_scenarios import OUTCOMES
from tests.support.processes import ROOT

FILES = {path.name: example(path.name) for path in sorted(EXAMPLES.iterdir())}
QUEUES = {each["LocalQueue"]["metadata"]["name"]: each for each in FILES.values() if "LocalQueue" in each}
JOBS = {name: each["Job"] for name, each in FILES.items() if "Job" in each}


def test_make_kueue_runs_every_recipe_and_every_example():
    assert recipes().keys() == {"Setup", *OUTCOMES}
    assert set(re.findall(r"-f examples/kueue/(\S+)", "".join(recipes().values()))) == FILES.keys()
    assert f"Kueue {VERSION}" in GUIDE.read_text()


@pytest.mark.parametrize("queue", QUEUES)
def test_a_queue_books_every_pod_set_and_allows_each_parameter_that_the_guide_advises(queue):
    config = QUEUES[queue]["ProvisioningRequestConfig"]["spec"]
    advised = set(re.findall(r'\| `(\w+): "\w+"` \|', GUIDE.read_text()))
    assert advised == {"ValidUntilSeconds", "noRetry", "BookingSeconds"}
    assert all(parameters_of(job).keys() <= advised for job in JOBS.values())
    assert not advised & config.get("parameters", {}).keys()  # Kueue would recreate the request for ever
    assert "managedResources" not in config


@pytest.mark.parametrize("queue", QUEUES)
def test_a_queue_retries_as_the_guide_says_and_not_just_four_times(queue):
    strategy = QUEUES[queue]["ProvisioningRequestConfig"]["spec"]["retryStrategy"]
    stated = re.findall(r"^\| `(backoff\w+)` \| \d+ \| (\d+) \|$", GUIDE.read_text(), re.M)
    assert strategy == {key: int(value) for key, value in stated}
    assert strategy["backoffLimitCount"] > 3


def test_the_rack_job_goes_to_a_flavor_whose_topology_has_that_level():
    job = JOBS["rack-job.yaml"]
    level = job["spec"]["template"]["metadata"]["annotations"]["kueue.x-k8s.io/podset-required-topology"]
    queue = QUEUES[job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]]
    [flavor] = queue["ClusterQueue"]["spec"]["resourceGroups"][0]["flavors"]
    assert flavor["name"] == queue["ResourceFlavor"]["metadata"]["name"]
    assert queue["ResourceFlavor"]["spec"]["topologyName"] == queue["Topology"]["metadata"]["name"]
    assert {"nodeLabel": level} in queue["Topology"]["spec"]["levels"]


def test_make_kueue_says_what_it_needs():
    env = {"KUEUE": "README.md"}
    done = subprocess.run([sys.executable, "-m", "tests.kueue"], cwd=ROOT, env=env, capture_output=True)
    assert done.returncode == 2
    assert re.match(
        rb"KUEUE names \S.*, which is not an executable file.*KUEUE_MANIFESTS=", done.stderr, re.S
    )
