"""Random histories, against a model that walks the line in order and gives each waiter room if it fits.

Each waiter selects one pool, and a pool has at most one node. So the order alone settles who gets what.
"""

import itertools
import random
import time
from typing import NamedTuple

import pytest

from berth.model.base import timestamp
from berth.model.kinds import PODS, REQUESTS
from berth_cli.sandbox.objects import node, pod, pod_template, request
from tests.line.test_order import NEVER, REAL_REDIS, bound
from tests.requests.office import Office
from tests.support.constraints import avoiding, term

POOLS = ("x", "y")
HIGH = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "high"},
    "value": 5,
}
TAINT = {"key": "closed", "effect": "NoSchedule"}


class Work(NamedTuple):
    name: str
    priority: int
    created: int
    pool: str
    cpu: int
    count: int
    """Of a request's pods, or 0 for a pod."""
    app: str
    shuns: str

    @property
    def size(self):
        return self.cpu * (self.count or 1)


class History:
    def __init__(self, redis, seed):
        self.random = random.Random(seed)
        self.office = Office(redis, HIGH, keep_room_for=0)
        self.room, self.waiting, self.served = {}, [], []
        now = int(time.time())
        self._births = self.random.sample(range(now - 500, now), 500)
        self._numbers = itertools.count()

    def node_changes(self):
        pool, is_closed = self.random.choice(POOLS), self.random.random() < 0.2
        if is_closed and any(each.count and each.pool == pool for each in self.served):
            return  # that would damage a booking
        cpu = max(self.random.randint(2, 5), self._used(pool))
        self.room[pool] = 0 if is_closed else cpu
        manifest = node(pool, cpu, labels={"pool": pool}, taints=[TAINT] * is_closed)
        manifest["metadata"]["uid"] = pool
        self.office.api.put(manifest)

    def work_comes(self):
        choice, name = self.random.choice, f"w{next(self._numbers)}"
        count = choice([0, 0, 0, 0, 1, 2])
        app, shuns = ("", "") if count else (choice("ab"), choice(["", "", "", "a"]))
        priority, pool, cpu = choice([0, 0, 5]), choice(POOLS), choice([1, 1, 2, 3])
        work = Work(name, priority, self._births.pop(), pool, cpu, count, app, shuns)
        spec = {"priority": priority, "nodeSelector": {"pool": pool}, **NEVER}
        if count:
            self.office.api.put(pod_template(name, cpu, priorityClassName="high" if priority else "", **spec))
            manifest = request(name, {name: count})
        else:
            spec |= avoiding(term(shuns)) if shuns else {}
            manifest = pod(name, cpu, labels={"app": app, "index": name}, **spec)
        manifest["metadata"]["creationTimestamp"] = timestamp(work.created)
        self.office.api.put(manifest)
        self.waiting.append(work)

    def work_ends(self):
        self._delete_one(self.served)

    def waiter_leaves(self):
        self._delete_one(self.waiting)

    def step(self):
        """Several things happen, and Berth hears of them all before it decides anything."""
        events = [self.node_changes, self.work_comes, self.work_ends, self.waiter_leaves]
        for happen in self.random.choices(events, [2, 8, 4, 1], k=self.random.randint(1, 6)):
            happen()
        office = self.office
        office.rebuild() if self.random.random() < 0.1 else office.deliver()
        self.random.choice([office.provision, office.schedule])()
        office.run()

        for work in sorted(self.waiting, key=lambda each: (-each.priority, each.created)):
            if self._fits(work):
                self.waiting.remove(work)
                self.served.append(work)
        booked = {each.name for each in self.waiting + self.served if each.count and office.state(each.name)}
        assert bound(office) | booked == {each.name for each in self.served}

    def _delete_one(self, among):
        if among:
            work = among.pop(self.random.randrange(len(among)))
            self.office.api.delete(REQUESTS if work.count else PODS, work.name)

    def _used(self, pool):
        return sum(each.size for each in self.served if each.pool == pool)

    def _fits(self, work):
        neighbours = [each for each in self.served if each.pool == work.pool and each.app and work.app]
        is_repelled = any(each.shuns == work.app or work.shuns == each.app for each in neighbours)
        return not is_repelled and self._used(work.pool) + work.size <= self.room.get(work.pool, 0)


@REAL_REDIS
@pytest.mark.parametrize("seed", range(3))
def test_room_goes_to_whom_a_walk_down_the_line_gives_it(redis, seed):
    history = History(redis, seed)
    for _ in range(12):
        history.step()
