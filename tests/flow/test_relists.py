from berth.kube.api import Api
from berth.model.kinds import PODS, VMS
from berth_cli.sandbox.objects import node, runner_pod, vm
from state.connection import connect
from tasks.runtime import Runtime
from tasks.schedule import schedule
from tests.flow.steps import refusal
from tests.support.desk import Desk
from tests.support.waiting import eventually


def test_a_hundred_runners_of_vms_that_are_gone_cost_one_list_across_workers(cluster, berth, replicas):
    cluster.create(node("a"))
    store = berth.start().host.store()

    def refused():
        # An unanswered bell is rung again by the first ticker to come, which may always be the holder's.
        store.redis.hdel(store.key("bells"), "pods")
        return sum("message" in str(each["status"]) for each in cluster.list("Pod"))

    with berth.holding("pods"):
        cluster.create_all(runner_pod(vm(f"gone{index}")) for index in range(100))
        eventually(lambda: berth.status().queues["pods"].active == 100)
        before = cluster.requests("LIST", "virtualmachines")
        for _ in range(2):
            replicas.start(workers=2, batch_size=3)
        eventually(lambda: refused() == 100)

    assert refusal(cluster, "gone7-runner") == 'VirtualMachine "default/gone7" not found'
    assert cluster.requests("LIST", "virtualmachines") - before == 1

    cluster.create(vm("gone7"))
    assert eventually(lambda: cluster.node_of("gone7-runner")) == "a"


def test_a_list_under_way_when_the_event_arrived_does_not_count_for_it(cluster, redis_url, request):
    desk = Desk(connect(redis_url, "berth")).open_gate()
    runtime = Runtime(desk.settings, desk.store, Api(str(cluster.kubeconfig)), fence=None)
    request.addfinalizer(runtime.close)

    def wanted():
        return int(desk.store.redis.hget(desk.store.key("feed:virtualmachines"), "wanted"))

    desk.feeds[VMS].begin_list()
    desk.see(PODS, runner_pod(vm("db")))
    desk.end_list(VMS)
    assert schedule(runtime) == "1 waiting for a list of VMs"
    assert wanted() == desk.feeds[VMS].lists_begun + 1
    assert not desk.store.redis.exists(desk.store.key("queue:refusals:items"))

    desk.list(VMS)
    assert schedule(runtime).endswith("1 refused")
