from functools import partial

import orjson
import pytest

from berth.model.kinds import PODS, SUCCEEDED_PODS
from state.connection import connect
from tests.requests.office import Office


class GangOffice(Office):
    def bound(self, prefix=""):
        """The node of each bound pod whose name begins so."""
        pods = ((raw["metadata"]["name"], raw["spec"].get("nodeName")) for raw in self.api.all(PODS))
        return {name: node for name, node in pods if node and name.startswith(prefix)}

    def told(self, pod):
        """The message that is queued to be written to the pod."""
        store, uid = self.desk.store, self.api.objects[PODS.name, pod]["metadata"]["uid"]
        body = store.redis.hget(store.key("queue:refusals:bodies"), uid)
        return body and orjson.loads(body)[0]

    def gpus(self):
        """How many the ledger has handed out or keeps."""
        snapshot = self.desk.snapshot()
        holds = (*snapshot.holds.values(), *snapshot.nominations.values())
        return sum(hold.amounts.get("nvidia.com/gpu", 0) for hold in holds)

    def delete(self, *pods):
        for name in pods:
            self.api.delete(PODS, name)
        return self.run()

    def succeed(self, *pods):
        for name in pods:
            raw = self.api.objects[SUCCEEDED_PODS.name, name] = self.api.objects[PODS.name, name]
            raw["status"] = {"phase": "Succeeded"}
            self.api.events[SUCCEEDED_PODS].append(raw)
        return self.delete(*pods)

    def wake_gangs(self):
        """As if their timers had run out."""
        redis, timers = self.desk.store.redis, self.desk.store.key("queue:gangs:timers")
        for key in redis.zrange(timers, 0, -1):
            redis.zadd(timers, {key: 0})
        return self.run()


@pytest.fixture
def office(redis_url, monkeypatch):
    """`office(*manifests, **settings)`, in which an incomplete gang is told so at its first decision."""
    monkeypatch.setattr("tasks.gangs.judging.QUIET_SECONDS", 0)
    with connect(redis_url, "berth") as redis:
        yield partial(GangOffice, redis)
