from functools import partial

import orjson
import pytest

from berth.model.kinds import FAILED_PODS, POD_GROUPS, PODS, SUCCEEDED_PODS, VOLCANO_GROUPS
from state.connection import connect
from tasks.gangs.group_status import admit_groups, write_group_statuses
from tasks.refusals import write_refusals
from tests.gangs.objects import VOLCANO
from tests.requests.office import Office


class GangOffice(Office):
    group_writes = 0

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

    def set_phase(self, phase, *pods):
        kind = {"Succeeded": SUCCEEDED_PODS, "Failed": FAILED_PODS}.get(phase, PODS)
        for name in pods:
            raw = self.api.objects[kind.name, name] = self.api.objects[PODS.name, name]
            raw["status"] = {"phase": phase}
            self.api.events[kind].append(raw)
        return self.run() if kind is PODS else self.delete(*pods)

    def succeed(self, *pods):
        return self.set_phase("Succeeded", *pods)

    def schedule(self):
        admit_groups(self.runtime)
        return super().schedule()

    def tell(self):
        """Writes the messages that are queued for pods."""
        self.desk.store.redis.delete(self.desk.store.key("binding-now"))
        write_refusals(self.runtime)
        return self.run()

    def status(self, version, group):
        """The PodGroup's, once all pauses are over."""
        store, kind = self.desk.store, VOLCANO_GROUPS if version == VOLCANO else POD_GROUPS
        store.redis.delete(store.key("binding-now"), store.key("queue:podgroups:backoff"))
        self._wake("podgroups")
        write_group_statuses(self.runtime)
        self.group_writes += len(self.api.events[kind])
        return self.run().api.objects[kind.name, group].get("status", {})

    def wake_gangs(self):
        """As if their timers had run out."""
        return self._wake("gangs")

    def _wake(self, queue):
        redis, timers = self.desk.store.redis, self.desk.store.key(f"queue:{queue}:timers")
        for key in redis.zrange(timers, 0, -1):
            redis.zadd(timers, {key: 0})
        return self.run()


@pytest.fixture
def office(redis_url, monkeypatch):
    """`office(*manifests, **settings)`, in which an incomplete gang is told so at its first decision."""
    monkeypatch.setattr("tasks.gangs.judging.QUIET_SECONDS", 0)
    with connect(redis_url, "berth") as redis:
        yield partial(GangOffice, redis)
