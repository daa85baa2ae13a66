"""Every recipe of docs/kueue.md, run as written on the nodes of examples/nodes.yaml."""

import pytest
import yaml

from tests.kueue.guide import EXAMPLES, recipes
from tests.support.waiting import eventually


def a_job(site):
    site.runs("finetune", 2)
    assert site.request("finetune")["spec"]["parameters"].keys() == {"BookingSeconds", "ValidUntilSeconds"}


def a_pod_group(site):
    site.runs("mpi", 3)
    assert sum(each["count"] for each in site.request("mpi")["spec"]["podSets"]) == 3


def priorities(site):
    site.runs("hotfix", 2)
    assert site.workload("hotfix")["spec"]["priority"] == 1000


def retries(site):
    eventually(lambda: site.request("sweep")["metadata"]["name"].endswith("-2"))
    assert site.workload("sweep")["spec"]["active"]


def one_rack(site):
    assert len(site.racks(site.runs("pretrain", 2).values())) == 1


OUTCOMES = {
    "A Job": a_job,
    "A pod group": a_pod_group,
    "Priorities": priorities,
    "Retries": retries,
    "One rack": one_rack,
}


@pytest.mark.parametrize("title", [each for each in recipes() if each != "Setup"])
def test_a_recipe_of_the_guide(site, title):
    site.cluster.create_all(yaml.safe_load_all((EXAMPLES.parent / "nodes.yaml").read_text()))
    site.run(recipes()["Setup"] + recipes()[title])
    OUTCOMES[title](site)
