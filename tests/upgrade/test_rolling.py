"""The last release itself is replaced under load, and then put back, as docs/upgrading.md says."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from berth_cli.sandbox.agent import Size
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, namespace, pod
from state.connection import plain_client
from tests.deploy.helm import CHART, helm
from tests.support.waiting import eventually
from tests.upgrade.release import with_its_roles
from tests.upgrade.scene import SETTINGS, Scene, inside

ACCOUNT = "system:serviceaccount:kube-system:berth"
NODES, NODE_CPUS, WAITING = 2, 4, 4


class Load:
    """Keeps more pods than fit, and ends bound ones. It frees no room before it has looked for an excess."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._numbers = itertools.count()
        self._adds = True
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)
        self._ended = 0

    def __enter__(self):
        self._running = self._thread.submit(self._run)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.shutdown()
        self._running.result()

    def see_progress(self):
        """Waits for more pods than can have been bound by now."""
        goal = self._ended + NODES * NODE_CPUS + 1
        eventually(lambda: self._ended >= goal or self._running.done())

    def drain(self):
        """Only bound pods are ended, so one that Berth has lost would stay."""
        self._adds = False
        eventually(self._running.done)

    def _run(self):
        while not self._stopping.wait(0.05):
            pods = self._cluster.list("Pod", labelSelector="load")
            if not (pods or self._adds):
                return
            bound = [each for each in pods if each["spec"].get("nodeName")]
            used = Counter(each["spec"]["nodeName"] for each in bound)
            assert max(used.values(), default=0) <= NODE_CPUS, used
            for each in bound[:1]:
                self._cluster.delete("Pod", each["metadata"]["name"])
                self._ended += 1
            for _ in range(NODES * NODE_CPUS + WAITING - len(pods) if self._adds else 0):
                name = f"load-{next(self._numbers):05}"
                self._cluster.create(pod(name, 1, labels={"load": ""}, **inside("load")))


def test_nothing_is_lost_or_doubled_on_the_way_up_or_back(
    last_release, cluster, replicas, redis_url, live, tmp_path
):
    short_lease = {"lease_duration": 3, "write_timeout": 2}
    settings = SETTINGS | short_lease | {"kubeconfig": with_its_roles(cluster, tmp_path)}
    old = [replicas.start(source=last_release, **settings) for _ in range(2)]
    old[1].wait_ready()
    scene = Scene(cluster, old[0].wait_ready())
    eventually(lambda: len(scene.stored()[0].slots) == 6)
    booking, order = scene.stored()
    scene.add_nodes("load", NODES, NODE_CPUS)

    def still_waiting():
        return {"stranger", "squeezer"} - cluster.placements().keys()

    # The new commands leave the old ledger alone.
    assert "another release's" in live("status", "--redis-url", redis_url).err
    assert "resourceclaims" in live("doctor", "--as", ACCOUNT, "--redis-url", redis_url).out

    with Load(cluster) as load:
        load.see_progress()
        new = []
        for leaving in old:
            new.append(replicas.start(**settings).wait_ready())
            status, cause = leaving.get("/readyz")
            assert (status, "upgrade this replica" in cause) == (503, True)
            assert leaving.stop() == 0
            load.see_progress()

        assert still_waiting() == {"stranger", "squeezer"}
        assert scene.stored() == (booking, order)
        scene.consume("booked", 3)
        scene.deliver()
        assert (scene.stored()[1], scene.ordered()) == (order, 2)
        scene.consume("ordered", 1, cpu=4, request_class=ATOMIC_SCALE_UP)
        scene.agent.url = new[0].url
        eventually(lambda: scene.agent.ask(Size(7)) == Size(7))
        scene.book("later", 4)
        scene.refuse("latecomer", 1, "later")

        assert [each.stop() for each in new] == [0, 0]
        with plain_client(redis_url) as redis:
            assert redis.delete("berth:epoch")
        scene.agent.url = replicas.start(source=last_release, **settings).wait_ready().url
        load.see_progress()
        load.drain()

    scene.consume("booked", 3)
    scene.consume("ordered", 1, cpu=4, request_class=ATOMIC_SCALE_UP)
    scene.consume("later", 4)
    assert (still_waiting(), cluster.node_of("latecomer"), scene.ordered()) == (
        {"stranger", "squeezer"},
        None,
        2,
    )
    used = Counter(cluster.placements().values())
    assert used == {"booked-0": 4, "booked-1": 4, "ordered-0": 1, "ordered-1": 1, "later-0": 4, "vms-0": 1}

    eventually(lambda: scene.agent.ask(Size(1)) == Size(1))
    cluster.delete("Pod", "consumer-0")
    eventually(lambda: not still_waiting())
    assert not [each for each in new if "Traceback" in each.output()]


def test_its_chart_is_upgraded_and_rolled_back(last_release, cluster):
    def images():
        pods = (each["spec"]["template"]["spec"] for each in cluster.list("Deployment", "berth"))
        return sorted(each["containers"][0]["image"] for each in pods)

    def may_read_jobs():
        return any("jobs" in rule["resources"] for rule in cluster.get("ClusterRole", "berth:berth")["rules"])

    cluster.create(namespace("berth"))
    target = ("--namespace", "berth", "--kubeconfig", cluster.kubeconfig)
    helm(
        "install",
        "berth",
        last_release / "deploy/helm/berth",
        *target,
        image={"repository": "old"},
        replicas=3,
    )
    before, login = images(), cluster.get("Secret", "berth-redis", "berth")["data"]["url"]

    helm("upgrade", "berth", CHART, *target, "--reset-then-reuse-values", image={"repository": "new"})
    assert [each.partition(":")[0] for each in images()] == ["new", "redis"]
    assert (cluster.get("Deployment", "berth", "berth")["spec"]["replicas"], may_read_jobs()) == (3, True)
    assert cluster.get("Secret", "berth-redis", "berth")["data"]["url"] == login

    for each in cluster.list("Deployment", "berth", labelSelector="app.kubernetes.io/instance=berth"):
        cluster.delete("Deployment", each["metadata"]["name"], "berth")
    helm("rollback", "berth", *target)
    assert (images(), may_read_jobs()) == (before, False)
