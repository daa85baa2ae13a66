"""Pods that differ only in a label that nothing reads wait as one group, until something reads it."""

import pytest

from berth.model.kinds import PODS
from berth_cli.sandbox.objects import HOST, node, pod
from tests.line.test_order import bound, free, running
from tests.requests.office import Office
from tests.support.constraints import avoiding


def groups(office):
    return office.desk.store.redis.hlen(office.desk.store.key("queue:pods:groups"))


@pytest.mark.parametrize("shunned", range(3))
def test_a_selector_that_comes_later_keeps_out_only_the_member_that_it_names(redis, shunned):
    office = Office(redis, node("a", 4), running("leaving", 4))
    office.run(*(pod(f"p{index}", 1, labels={"index": str(index)}) for index in range(3)))
    assert groups(office) == 1
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"index": str(shunned)}}}
    office.run(pod("picky", None, node="a", priority=2000, **avoiding(term)))
    free(office, "leaving")
    everyone = {raw["metadata"]["name"] for raw in office.api.all(PODS)}
    assert bound(office.run()) == everyone - {f"p{shunned}"}
    free(office, "picky")
    assert bound(office.run()) == {"p0", "p1", "p2"}
