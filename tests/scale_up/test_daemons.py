"""A DaemonSet's pod comes only after its node is Ready, so a booking made at that moment leaves it room."""

import pytest

from berth_cli.sandbox.objects import node, pod, pod_template
from tests.requests.helpers import answer, conditions, recorded
from tests.scale_up.helpers import ask, at_rest, told
from tests.support.waiting import eventually

AGENT = {"app": "agent"}


@pytest.mark.parametrize("provider", ["cluster-api", "placeholders"])
def test_new_nodes_are_booked_around_daemons_whether_or_not_they_have_come(cluster, berth, capi, provider):
    template = pod_template("agent", "1500m", labels=AGENT)["template"]
    template["spec"]["restartPolicy"] = "Always"
    spec = {"selector": {"matchLabels": AGENT}, "template": template}
    cluster.create(
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}
    )
    capi.group("workers")
    berth.start(provider=provider)
    ask(cluster, "train", 2, cpu=2)
    told(cluster, "train", "Waiting until")
    at_rest(berth)

    cluster.create(node("first"))
    eventually(lambda: "first" in berth.snapshot().nodes.row_of)
    at_rest(berth)
    assert conditions(cluster, "train")["Provisioned"] == "False"

    cluster.create(pod("agent-1", "1500m", labels=AGENT, node="first", scheduler="default-scheduler"))
    cluster.create(node("second"))
    answer(cluster, "train")
    assert recorded(cluster, "train") == {"first": 1, "second": 1}
