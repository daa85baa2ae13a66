"""The real ledger and tasks with an API server in memory, so that a test sets the order of every step."""

import copy
import itertools
import time
from collections import Counter
from concurrent.futures import Future
from types import SimpleNamespace

import orjson

from berth.kube.messages import NO_ANSWER, Reply
from berth.model.base import timestamp
from berth.model.hold import HoldState
from berth.model.kinds import KINDS, PODS, REQUESTS
from berth.model.requests.record import read_record
from berth.model.requests.request import Request
from berth.settings import Settings
from berth_cli.sandbox.objects import pod_template, request
from state.bookings import advance_bookings
from state.feeds import Change, last_change
from state.store import Store
from tasks.binding import bind_pods
from tasks.gangs.cycle import start_costly_gangs, start_gangs
from tasks.requests.cycle import answer_costly_requests, answer_requests, write_requests
from tasks.runtime import Runtime
from tasks.schedule import schedule, schedule_costly
from tests.support.desk import Desk

REQUEST_JOBS = (answer_requests, answer_costly_requests, write_requests)
_KINDS = {kind.resource[:2]: kind for kind in KINDS.values()}
_OPEN_FENCE = SimpleNamespace(refresh_if_due=lambda: None, refresh=lambda: None)


class MemoryApi:
    """Stores objects by plural and name, and queues their events until they are delivered.

    `faults` decides the fate of the next writes: "lost" is never carried out, "unanswered" is carried out
    with no reply, and "late" gets no reply and lands at `land_late`.
    """

    def __init__(self):
        self.objects = {}
        self.events = {kind: [] for kind in KINDS.values()}
        self.faults = []
        self.late = []
        self._versions = itertools.count(1)

    def put(self, manifest):
        kind, version = _KINDS[manifest["apiVersion"], manifest["kind"]], next(self._versions)
        given = {"uid": f"{version:012d}", "creationTimestamp": timestamp(time.time())}
        raw = manifest | {"metadata": given | manifest["metadata"] | {"resourceVersion": str(version)}}
        self.objects[kind.name, raw["metadata"]["name"]] = raw
        self.events[kind].append(raw)
        return raw

    def delete(self, kind, name):
        self.events[kind].append(last_change(kind, self.objects.pop((kind.name, name))))

    def all(self, kind):
        return [raw for (plural, _), raw in self.objects.items() if plural == kind.name]

    def land_late(self):
        while self.late:
            self._carry_out(self.late.pop())

    def take_counts(self):
        return Counter()

    def get(self, path):
        reply = self._carry_out(SimpleNamespace(method="GET", path=path))
        return reply.json() if reply.ok else None

    def send_all(self, calls):
        return [self.send(call) for call in calls]

    def begin_read(self, path, params, wait):
        read = Future()
        read.set_result(self._carry_out(SimpleNamespace(method="GET", path=path)))
        return read

    def send(self, call):
        fault = self.faults.pop(0) if self.faults and call.method != "GET" else None
        if fault == "late":
            self.late.append(call)
        reply = self._carry_out(call) if fault in (None, "unanswered") else None
        return Reply(NO_ANSWER) if fault else reply

    def _carry_out(self, call):
        if call.path == PODS.resource.path():
            bound = [raw for raw in self.all(PODS) if raw["spec"].get("nodeName")]
            return Reply(200, orjson.dumps({"items": bound, "metadata": {"resourceVersion": "1"}}))
        if "/namespaces/default/" not in call.path:
            return Reply(404)
        plural, name, *part = call.path.split("/namespaces/default/")[1].split("/")
        plural += ".volcano" if "volcano.sh/" in call.path else ""
        raw = copy.deepcopy(self.objects.get((plural, name)))
        if raw is None:
            return Reply(404)
        if call.method == "DELETE":
            if not (call.body or {}).get("dryRun"):
                self.delete(KINDS[plural], name)
        elif call.method != "GET":
            if call.body["metadata"]["resourceVersion"] != raw["metadata"]["resourceVersion"]:
                return Reply(409)
            if part == ["binding"]:
                raw["spec"]["nodeName"] = call.body["target"]["name"]
            else:
                raw["status"] = _merged(raw.get("status", {}), call.body["status"])
            raw = self.put(raw)
        return Reply(200, orjson.dumps(raw))


def _merged(old, patch):
    new = old | {
        key: _merged(old.get(key, {}), each) if isinstance(each, dict) else each
        for key, each in patch.items()
    }
    return {key: value for key, value in new.items() if value is not None}


class Office:
    def __init__(self, redis, *manifests, store=Store, **settings):
        self.api = MemoryApi()
        self._redis, self._store = redis, store
        at_once = {"request_wait": 0, "booking_record_delay": 0}
        self.settings = Settings(pod_initial_backoff=0.001, pod_max_backoff=0.001, **at_once | settings)
        for manifest in manifests:
            self.api.put(manifest)
        self.rebuild()

    def rebuild(self, order=()):
        """A new epoch, which lists the kinds in `order` last."""
        self._redis.flushall()
        self.api.late.clear()  # a new epoch waits until the last one's writes can no longer land
        self.desk = Desk(self._redis, self._store)
        self.desk.settings = self.settings
        self.runtime = Runtime(self.settings, self.desk.store, self.api, _OPEN_FENCE)
        for kind in [kind for kind in KINDS.values() if kind not in order] + list(order):
            self.api.events[kind].clear()
            self.desk.list(kind, *self.api.all(kind))

    def ask(self, name, count, cpu=1, *, template=None, age=0, **options):
        self.api.put(pod_template(f"{name}-pods", cpu, **(template or {})))
        asked = request(name, {f"{name}-pods": count}, **options)
        asked["metadata"]["creationTimestamp"] = timestamp(time.time() - age)
        self.api.put(asked)

    def deliver(self, *kinds, most=None):
        for kind in kinds or KINDS.values():
            events = self.api.events[kind]
            for _ in range(min(most or len(events), len(events))):
                event = events.pop(0)
                if isinstance(event, Change):
                    self.desk.feeds[kind].append([event])
                    self.desk.ingest(kind)
                else:
                    self.desk.see(kind, event)

    def provision(self):
        """Runs the lanes of requests in turn until none has work, and gives what they said."""
        said = []
        while news := [each for job in REQUEST_JOBS if (each := job(self.runtime)) != "nothing to do"]:
            said += news
        return ", ".join(said) or "nothing to do"

    def schedule(self):
        said = [
            job(self.runtime)
            for job in (start_gangs, start_costly_gangs, schedule, schedule_costly, bind_pods)
        ]
        return ", ".join(each for each in said if each != "nothing to do") or "nothing to do"

    def run(self, *manifests):
        """Stores the manifests, then lets everything happen until nothing is left to do."""
        for manifest in manifests:
            self.api.put(manifest)
        for _ in range(100):
            self.deliver()
            self._relist(REQUESTS)
            time.sleep(0.002)  # the backoff after a failed write
            self.desk.store.redis.delete(
                *(
                    self.desk.store.key(f"queue:{q}:{lane}:review-pause")
                    for q in ("pods", "requests", "gangs")
                    for lane in ("decide", "search")
                )
            )
            self.desk.tick()
            advance_bookings(self.desk.store)
            is_idle = {self.provision(), self.schedule()} == {"nothing to do"} and not self.has_transitions()
            if is_idle and not any(self.api.events.values()):
                return self
        raise AssertionError("it never comes to rest")

    def _relist(self, kind):
        wanted = self.desk.store.redis.hget(self.desk.store.key(f"feed:{kind.name}"), "wanted")
        if int(wanted or 0) > self.desk.feeds[kind].lists_begun:
            self.desk.list(kind, *self.api.all(kind))

    def has_transitions(self):
        return bool(self.desk.store.redis.exists(self.desk.store.key("transitions")))

    def request(self, name):
        return Request.cut(self.api.objects[REQUESTS.name, name])

    def state(self, name):
        """The reasons of its true conditions, past `Accepted`."""
        return [
            each.reason
            for each in self.request(name).conditions
            if each.status == "True" and each.type != "Accepted"
        ]

    def recorded(self, name):
        booking = read_record(self.request(name).details)
        return Counter(slot.node for slot in booking.slots) if booking else Counter()

    def slots(self):
        holds = self.desk.snapshot().holds.values()
        return Counter(hold.node for hold in holds if hold.state is HoldState.SLOT)

    def cpu(self, node):
        return self.desk.used(node).get("cpu", 0) / 1000

    def node_of(self, pod):
        return self.api.objects[PODS.name, pod]["spec"].get("nodeName")
