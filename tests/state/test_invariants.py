"""Any sequence of transitions keeps totals equal to the sum of holds, and any script may be run twice."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from berth.model.hold import HoldState
from berth.model.kinds import NODES, PODS, VMS
from berth.model.quantity import total
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from state import feeds, ledger, queue
from state.changes import _load
from state.queue import POD_QUEUE, Backoff, Outcome, Park
from state.status import read_status
from state.store import Store
from tests.support.desk import Desk, ids, stored

NAMES = ["a", "b"]
nodes, pods, cpus = st.sampled_from(NAMES), st.sampled_from("pqrs"), st.integers(1, 3)
# Counters, and what only the clock moves.
INCIDENTAL = ("counts", "bells", "binding-now", "review-pause", "turn", "taken-by", "progress", "deciding")
READERS = {
    "hash": lambda redis, key: redis.hgetall(key),
    "set": lambda redis, key: redis.smembers(key),
    "stream": lambda redis, key: redis.xlen(key),
    "string": lambda redis, key: redis.get(key),
    "type": lambda redis, key: redis.type(key),
    "zset": lambda redis, key: redis.zrange(key, 0, -1),
}


class RepeatingStore(Store):
    """Runs each script twice, as if the reply was lost, and checks that the second run changes nothing."""

    repeating = False

    def run(self, script, /, *attached, **fields):
        result = super().run(script, *attached, **fields)
        if self.repeating and script != "status":
            once = self._contents()
            super().run(script, *attached, **fields)
            assert self._contents() == once, f"{script}.lua is not safe to run twice"
        return result

    def _contents(self):
        keys = [key for key in self.redis.keys("*") if not any(part in key for part in INCIDENTAL)]
        keys = [key for key in keys if ":feed:" not in key or key.endswith(("nodes", "pods", "machines"))]
        types = self._ask_all(keys, ["type"] * len(keys))
        return dict(zip(keys, self._ask_all(keys, types), strict=True))

    def _ask_all(self, keys, readers):
        pipeline = self.redis.pipeline(transaction=False)
        for key, reader in zip(keys, readers, strict=True):
            READERS[reader](pipeline, key)
        return pipeline.execute()


class Ledger(RuleBasedStateMachine):
    def __init__(self, redis):
        super().__init__()
        redis.flushall()
        self.desk = Desk(redis, RepeatingStore).open_gate()
        self.desk.see(NODES, *(node(name, cpu=3) for name in NAMES))
        self.desk.store.repeating = True
        self.batches = []

    @rule(name=nodes, cpu=st.none() | cpus)
    def node_changes(self, name, cpu):
        self.desk.see(NODES, node(name, cpu)) if cpu else self.desk.lose(NODES, name)

    @rule(name=pods, cpu=cpus, on=st.none() | nodes)
    def pod_changes(self, name, cpu, on):
        self.desk.see(PODS, runner_pod(vm("db"), name, node=on) if name == "s" else pod(name, cpu, node=on))

    @rule(name=pods)
    def pod_goes(self, name):
        self.desk.lose(PODS, name)

    @rule(cpu=st.none() | cpus)
    def vm_changes(self, cpu):
        self.desk.see(VMS, stored(vm("db", cpu), "uid-db")) if cpu else self.desk.lose(VMS, "default/db")

    @rule(name=pods, on=nodes)
    def pods_are_listed(self, name, on):
        feeds.want_list(self.desk.store, PODS, self.desk.feeds[PODS].lists_begun)
        self.desk.list(PODS, pod(name, node=on))

    @rule(name=pods, cpu=cpus, on=nodes, coupled=st.booleans(), stalls=st.booleans())
    def worker_takes_and_commits(self, name, cpu, on, coupled, stalls):
        self.desk.see(PODS, pod(name, cpu))
        batch = self.desk.take(limit=2, lease=0 if stalls else 600)
        self.batches.append(batch)
        if self.desk.commit(batch, dict.fromkeys(ids(batch), on), coupled=coupled):
            assert self.desk.used(on)["cpu"] <= self.desk.snapshot().objects(NODES)[on].allocatable["cpu"]

    @rule(newer=st.sampled_from(["", "newer"]))
    def worker_rebinds(self, newer):
        for batch in self.batches[-1:]:
            for hold in filter(None, map(self.desk.snapshot().holds.get, ids(batch))):
                if newer:
                    ledger.move_version(self.desk.store, batch.owner, hold, newer)
                else:
                    ledger.release(self.desk.store, batch.owner, hold)

    @rule(how=st.sampled_from(["done", "again", "park", "backoff"]))
    def worker_settles(self, how):
        park = Park("group", frozenset({"released"}), self.desk.snapshot().position, "why")
        fields = {"again": {"again": True}, "park": {"park": park}, "backoff": {"backoff": Backoff(600, 600)}}
        if self.batches:
            batch = self.batches.pop()
            self.desk.settle(batch, *(Outcome(uid, **fields.get(how, {})) for uid in ids(batch)))

    @rule()
    def ticker_ticks_and_a_worker_reviews(self):
        self.desk.tick()
        queue.review(self.desk.store, POD_QUEUE, {"group": 100})

    @invariant()
    def totals_equal_the_sum_of_holds(self):
        snapshot = self.desk.snapshot()
        assert snapshot.holds == _load(self.desk.store, Settings()).holds
        for name in NAMES:
            held = [each for each in snapshot.holds.values() if each.node == name]
            assert all(each.state is not HoldState.NOMINATED for each in held)
            expected = total(each.amounts for each in held)
            assert self.desk.used(name) == expected
            for resource, value in expected.items():
                assert snapshot.nodes.used[resource][snapshot.nodes.row_of[name]] == value

    @invariant()
    def every_queued_pod_is_in_one_place(self):
        store = self.desk.store
        sizes = read_status(store).queues["pods"]
        timers = store.redis.zcard(store.key("queue:pods:timers"))
        assert sizes.active + sizes.taken + sizes.parked + timers == store.redis.hlen(
            store.key("queue:pods:items")
        )


def test_totals_equal_the_sum_of_holds_and_every_script_is_safe_to_run_twice(redis):
    quick = settings(max_examples=8, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: Ledger(redis), settings=quick)
