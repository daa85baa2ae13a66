"""One order, whoever dies and whoever races."""

from itertools import count

from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, node, pod_template, request
from tasks.jobs import job_for
from tasks.runtime import Runtimes
from tests.requests.helpers import KIND
from tests.scale_up.helpers import ask, order, targets
from tests.support.waiting import eventually


class Killed(BaseException):
    pass


class Mortal:
    """A worker that can die before or after any write. Its lease on its batch then runs out."""

    def __init__(self, berth):
        self.host = Runtimes(berth.settings, lambda bell: None)
        self.chances = 0
        with self.host.runtime() as runtime:
            self.runtime, api = runtime, runtime.api
        send = api.send

        def mortal_send(call, **options):
            self.risk(call)
            reply = send(call, **options)
            self.risk(call)
            return reply

        api.send, api.send_all = mortal_send, lambda calls: list(map(mortal_send, calls))

    def risk(self, call):
        self.chances -= call.method != "GET"
        if self.chances == 0 and call.method != "GET":
            raise Killed

    def work_until(self, is_done, dying_at):
        """Whether it died."""
        self.chances, store = dying_at, self.runtime.store

        def step():
            for bell in ("requests", "requests.search", "requests.write", "orders"):
                try:
                    job_for(bell)[0].run(self.runtime)
                except Killed:
                    taken = store.key(f"queue:{bell.partition('.')[0]}:taken")
                    store.redis.zadd(taken, dict.fromkeys(store.redis.zrange(taken, 0, -1), 0))
            return is_done()

        eventually(step)
        return self.chances <= 0


def test_a_worker_killed_between_any_two_steps_orders_once_and_takes_back_once(cluster, berth, capi):
    capi.group("workers", 3, largest=100)
    cluster.create(node("old"))
    berth.start(provider="cluster-api")
    worker = Mortal(berth)

    def has_size(size, orders):
        journal = capi.journal("workers")
        return (capi.size("workers"), len(journal.get("orders", ())), journal.get("move")) == (
            size,
            orders,
            None,
        )

    with berth.holding("requests", "orders"):
        for step in count(1):
            ask(cluster, f"r{step}", 3)
            died = worker.work_until(lambda: has_size(5, 1), step)
            assert targets(cluster, f"r{step}") == {"workers": 5}
            cluster.delete(KIND, f"r{step}")
            worker.work_until(lambda: has_size(3, 0), step)
            assert capi.resizes("workers") == 2 * step
            if not died:
                break
    worker.host.close()
    # Before and after Accepted, the order, the journal, the size and the journal again. A conflict adds more.
    assert step >= 11


def test_requests_on_two_replicas_share_a_group_exactly_and_respect_its_limit(cluster, replicas, capi):
    capi.group("workers", 1, largest=17)
    cluster.create(pod_template("t", 4))
    for replica in [replicas.start(workers=1, provider="cluster-api", batch_size=1) for _ in range(2)]:
        replica.wait_ready()
    names = [f"r{number}" for number in range(10)]
    cluster.create_all(request(name, {"t": 2}, request_class=ATOMIC_SCALE_UP) for name in names)

    def ordering():
        found = [name for name in names if order(cluster, name).get("state") == "open"]
        return len(found) == 8 and capi.size("workers") == 17 and found

    served = eventually(ordering)
    assert sorted(targets(cluster, name)["workers"] for name in served) == list(range(3, 18, 2))
    assert capi.resizes("workers") == 8

    cluster.create_all(node(f"n{number}") for number in range(16))
    eventually(
        lambda: [cluster.condition(KIND, name, "Provisioned")["status"] for name in served] == ["True"] * 8
    )
    eventually(lambda: not capi.journal("workers"))
    assert (capi.size("workers"), capi.resizes("workers")) == (17, 8)
