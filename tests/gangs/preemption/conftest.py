"""An office that also preempts, in which deleted pods terminate until a test stops them."""

import copy
from functools import partial

import orjson
import pytest

from berth.kube.messages import Reply
from berth.model.kinds import CLAIMS, PODS
from state.connection import connect
from tasks.devices.in_flight import confirm_allocations
from tasks.preemption import preempt
from tests.gangs.conftest import GangOffice
from tests.requests.office import MemoryApi


class GracefulApi(MemoryApi):
    """It also serves what the allocation of claims needs."""

    def __init__(self):
        super().__init__()
        self.refusals = {}
        """By method and name, the status with which a call is answered."""

    def put(self, manifest):
        return super().put({"status": {}} | manifest)

    def _carry_out(self, call):
        if call.method == "POST" and call.body["kind"] == "ResourceClaim":
            metadata = call.body["metadata"] | {"namespace": "default"}
            return Reply(201, orjson.dumps(self.put(call.body | {"metadata": metadata})))
        plural, name, *part = [*call.path.rpartition("/namespaces/default/")[2].split("/"), ""]
        is_dry = call.method == "DELETE" and (call.body or {}).get("dryRun")
        if (status := self.refusals.get((call.method, name))) and not is_dry:
            return Reply(status)
        raw = copy.deepcopy(self.objects.get((plural, name)))
        if raw and call.method == "DELETE" and plural == PODS.name and not is_dry:
            raw["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        elif raw and call.method == "PATCH" and not any(part):
            raw["metadata"] |= call.body["metadata"]
        else:
            return super()._carry_out(call)
        return Reply(200, orjson.dumps(self.put(raw)))


class PreemptingOffice(GangOffice):
    def schedule(self):
        """Evictions that work show as events. Those that fail are retried, and not waited for."""
        said = super().schedule()
        confirm_allocations(self.runtime)
        preempt(self.runtime)
        return said

    def victims(self):
        return {
            raw["metadata"]["name"] for raw in self.api.all(PODS) if "deletionTimestamp" in raw["metadata"]
        }

    def marked(self):
        return {
            raw["metadata"]["name"]
            for raw in self.api.all(PODS)
            for each in raw["status"].get("conditions", ())
            if (each["type"], each["status"]) == ("DisruptionTarget", "True")
        }

    def nominated(self):
        waiting = (raw for raw in self.api.all(PODS) if not raw["spec"].get("nodeName"))
        return {
            raw["metadata"]["name"]: node
            for raw in waiting
            if (node := raw["status"].get("nominatedNodeName"))
        }

    def stop(self, *pods):
        """By default, all victims."""
        return self.delete(*pods or self.victims()).clear_claims()

    def clear_claims(self):
        """As kube-controller-manager does once a claim's pods are gone."""
        uids = {raw["metadata"]["uid"] for raw in self.api.all(PODS)}
        for raw in self.api.all(CLAIMS):
            before = raw["status"].get("reservedFor", [])
            if (users := [each for each in before if each["uid"] in uids]) != before:
                self.api.put(raw | {"status": raw["status"] | {"reservedFor": users} if users else {}})
        return self.run()

    def retry_preemptions(self):
        return self._wake("preemptions")


@pytest.fixture
def office(redis_url, monkeypatch):
    monkeypatch.setattr("tasks.gangs.judging.QUIET_SECONDS", 0)
    monkeypatch.setattr("tests.requests.office.MemoryApi", GracefulApi)
    with connect(redis_url, "berth") as redis:
        yield partial(PreemptingOffice, redis)
