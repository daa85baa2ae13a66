"""A slow write for one order delays no other."""

from contextlib import ExitStack

from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, namespace, node, pod_template, request
from tests.requests.helpers import KIND
from tests.scale_up.helpers import ask
from tests.support.waiting import eventually
from tests.support.webhook import Webhook


def pods(cluster, role):
    found = cluster.list("Pod", labelSelector=f"berth/placeholder={role}")
    return {each["metadata"]["ownerReferences"][0]["name"] for each in found}


def test_placeholders_and_guards_behind_a_webhook_delay_no_others(sandbox, cluster, berth):
    cluster.create_all([node("a", 2), namespace("noisy")])
    cluster.create_all(pod_template(f"cpu{cpu}", cpu, namespace="noisy") for cpu in (1, 4))
    berth.start(provider="placeholders")
    with Webhook(sandbox, "noisy", "pods") as hook:
        cluster.create(request("slow-order", {"cpu4": 1}, namespace="noisy", request_class=ATOMIC_SCALE_UP))
        cluster.create(request("slow-guard", {"cpu1": 1}, namespace="noisy"))
        eventually(lambda: {name.split("-")[1] for name in hook.held} == {"placeholder", "guard"})
        ask(cluster, "order", 1)
        ask(cluster, "guard", 1, cpu=1)
        eventually(lambda: (pods(cluster, "pending"), pods(cluster, "guard")) == ({"order"}, {"guard"}))
        assert hook.held
    eventually(lambda: "slow-order" in pods(cluster, "pending") and "slow-guard" in pods(cluster, "guard"))


def test_an_order_whose_status_is_behind_a_webhook_delays_no_other_on_its_group(
    sandbox, cluster, berth, capi
):
    capi.group("workers", 1, largest=10)
    cluster.create_all([namespace("noisy"), pod_template("t", 4, namespace="noisy")])
    berth.start(provider="cluster-api")

    slow = request("slow", {"t": 1}, namespace="noisy", request_class=ATOMIC_SCALE_UP)
    group = cluster.path("MachineDeployment", "workers", api_version=capi.version)
    with ExitStack() as later:
        with berth.holding("orders"):
            cluster.create(slow)
            eventually(
                lambda: (
                    "Waiting" in cluster.condition(KIND, "slow", "Provisioned", "noisy").get("message", "")
                )
            )
            # With another size, the order's target must be rewritten before it is placed.
            cluster.call("PUT", group, capi.get("workers") | {"spec": {"replicas": 2}})
            hook = later.enter_context(Webhook(sandbox, "noisy", "provisioningrequests/status"))
        eventually(lambda: hook.held)
        ask(cluster, "other", 2)
        eventually(lambda: capi.size("workers") == 4)
        assert hook.held
    eventually(lambda: capi.size("workers") == 5)
