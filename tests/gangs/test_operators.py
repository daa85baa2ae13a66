"""Two jobs of each operator, on a cluster that holds one and a half."""

import pytest

from berth_cli.sandbox.objects import node
from tests.gangs.objects import GPU
from tests.gangs.operators import OPERATORS

NAMES = ("berth", "volcano", "scheduler-plugins-scheduler")


def names(pods):
    return {each["metadata"]["name"] for each in pods}


@pytest.mark.parametrize("operator", OPERATORS)
def test_one_job_runs_whole_and_the_other_follows_it(office, operator):
    office = office(*(node(name, 5, "64Gi", resources={GPU: 2}) for name in "abc"), scheduler_names=NAMES)
    x, y = OPERATORS[operator]("x"), OPERATORS[operator]("y")
    for job in (x, y):
        group = [job.group] if job.group else []
        for manifest in [*job.first, *group] if job.group_comes_last else [*group, *job.first]:
            office.run(manifest)
    assert office.bound().keys() == names(x.first)
    assert office.run(*x.later).bound().keys() == names([*x.first, *x.later])

    office.delete(*office.bound())
    assert office.run(*y.later).bound().keys() == names([*y.first, *y.later])
    office.set_phase("Running", *office.bound())
    if y.group:
        status = office.status(y.group["apiVersion"], y.group["metadata"]["name"])
        assert (status["phase"], status["running"]) == ("Running", 3)
