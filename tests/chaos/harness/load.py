"""A mixed load that comes in tides: the cluster fills until work waits, then drains until requests fit."""

import http.client
import itertools
import random
import threading
import time
from contextlib import contextmanager, suppress

from berth_cli.sandbox.client import Refused, UnknownKind
from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import name_of
from tests.chaos.harness import manifests
from tests.chaos.harness.agents import Agents
from tests.chaos.harness.controllers import chores, create_members, delete
from tests.chaos.harness.manifests import CARD, CPUS, JOBS, PODS, POOL, URGENT
from tests.devices.objects import GATES

API_SERVER_FLAGS = ("--disable-admission-plugins=StorageObjectInUseProtection", GATES)

_STEP_SECONDS = 0.25
_PROVOKING_SECONDS = 0.5
_TIDE = (18, 24, 30, 36, 30, 24)  # pods
_STEPS_A_LEVEL = 15
_MOST_VMS, _MOST_REQUESTS, _MOST_URGENT, _MOST_JOBS, _MOST_ORDERS = 4, 3, 2, 4, 2
_BRIEF = "gang-brief"
_MOST_WITHOUT_DELETIONS = 150
_OUTAGES = (Refused, UnknownKind, OSError, http.client.HTTPException)


class Load:
    """Inside a `with` block its controllers work. Users come and go only inside `flowing`."""

    def __init__(self, client, look, fleet, seed, *, deletions=True):
        self._client = client
        self._look = look
        self._deletions = deletions
        self._dice = random.Random(f"load {seed}")
        self._agents = Agents(client, fleet, random.Random(f"agents {seed}"), shrinks=deletions)
        self._provoked = {}
        self._numbers = itertools.count()
        self._tide = itertools.cycle(level for level in _TIDE for _ in range(_STEPS_A_LEVEL))

    def __enter__(self):
        self._client.create_all(manifests.fixtures())
        self._tending = _repeating(self._tend)
        self._tending.__enter__()
        return self

    def __exit__(self, *_):
        self._tending.__exit__(None, None, None)

    def flowing(self):
        return _repeating(self._step, lambda: self._agents.step(self._look()))

    def repeat_unanswered(self, picture):
        """Outside `flowing`, has the agents repeat the calls that they must. Gives how many there were."""
        calls = self._agents.unanswered_shrinks(picture)
        for call in calls:
            with suppress(*_OUTAGES):
                call()
        return len(calls)

    def provoke(self, promise):
        """Makes it likely that Berth soon writes a promise of this sort, as the API proxy names it."""
        if time.monotonic() - self._provoked.get(promise, 0) < _PROVOKING_SECONDS:
            return  # or several faults would each remove what another has just asked for
        self._provoked[promise] = time.monotonic()
        picture = self._look()
        with suppress(*_OUTAGES):
            if promise not in ("move", "order"):
                self._remove([pod for pod in _own(picture.bound()) if "cpu" in picture.size(pod)])
            if promise == "booking":
                self._add_request(picture, f"cpu-{manifests.LITTLE}", 1)
            elif promise == "member":
                self._start_a_gang(picture)
            elif promise == "move":
                self._cause_a_move(picture)
            elif promise == "order":
                self._cause_an_order(picture)
            elif promise == "permit":
                self._add_vm(picture)
            else:
                sort = {"Binding": "plain", "allocation": "device", "volume": "disk"}[promise]
                self._remove([pod for pod in picture.bound() if name_of(pod).startswith(sort)])
                self._client.create(PODS[sort](self._name(sort), None if sort == "device" else "500m"))

    def _tend(self):
        for chore in chores(self._client, self._look()):
            with suppress(*_OUTAGES):
                chore()

    def _step(self):
        picture, roll = self._look(), self._dice.random()
        pods = _own(picture.all("Pod"))
        if roll < 0.04:
            self._add_vm(picture)
        elif roll < 0.09:
            self._add_request(picture, f"cpu-{self._dice.choice(CPUS[:2])}", self._dice.randint(1, 4))
        elif roll < 0.16:
            self._add_consumer(picture)
        elif roll < 0.21:
            self._add_job(picture, self._dice.choice(list(JOBS)))
        elif roll < 0.28:
            self._remove([pod for pod in picture.bound() if read.job_of(pod)])
        elif roll < 0.35:
            self._cause_a_move(picture)
        elif roll < 0.38:
            self._cause_an_order(picture)
        elif roll < 0.42:
            self._add_pod(picture, URGENT)
        elif len(pods) < (next(self._tide) if self._deletions else _MOST_WITHOUT_DELETIONS):
            for _ in range(self._dice.choice((1, 1, 2, 4))):
                self._add_pod(picture, self._dice.choice(list(PODS)))
        else:
            self._remove(pods)
            self._remove([job for job in picture.all("Job") if name_of(job).startswith(_BRIEF)])

    def _add_pod(self, picture, sort):
        urgent = [pod for pod in picture.all("Pod") if name_of(pod).startswith(URGENT)]
        if sort == URGENT and not (self._deletions and self._has_place(urgent, _MOST_URGENT)):
            sort = "plain"
        self._client.create(PODS[sort](self._name(sort), self._dice.choice(CPUS)))

    def _add_vm(self, picture):
        if self._has_place(picture.all("VirtualMachine"), _MOST_VMS):
            self._client.create(manifests.vm(self._name("vm")))

    def _add_request(self, picture, template, count):
        brief = {"BookingSeconds": "4"} if self._deletions and self._dice.random() < 0.25 else {}
        if self._has_place(_requests(picture, "request"), _MOST_REQUESTS):
            self._client.create(manifests.request(self._name("request"), template, count, **brief))

    def _add_consumer(self, picture):
        if booked := [each for each in _requests(picture, "request") if picture.slots(each)]:
            request = self._dice.choice(booked)
            number = self._dice.randrange(request["spec"]["podSets"][0]["count"])
            host = self._dice.choice(manifests.NODES) if self._dice.random() < 0.3 else None
            self._client.create(manifests.consumer(request, picture.template(request), number, host))

    def _add_job(self, picture, sort):
        jobs = [job for job in picture.all("Job") if not name_of(job).startswith(_BRIEF)]
        if (URGENT in sort and not self._deletions) or not self._has_place(jobs, _MOST_JOBS):
            return
        name, size, cpu = self._name(sort), self._dice.randint(2, 4), self._dice.choice(CPUS[:3])
        self._client.create(manifests.job(sort, name, size, cpu))
        if "booked" in sort:
            self._client.create(manifests.request(name, f"cpu-{cpu}", size))

    def _start_a_gang(self, picture):
        """At once, and in the place of an earlier one of its sort, so that the load's own Jobs live on."""
        jobs = [job for job in picture.all("Job") if name_of(job).startswith(_BRIEF)]
        if len(jobs) < _MOST_JOBS or self._remove(jobs[:1]):
            sort = self._dice.choice(("gang", "gang-in-a-zone"))
            cpu, size = self._dice.choice((manifests.LITTLE, *CPUS[:2])), self._dice.randint(2, 3)
            job = self._client.create(manifests.job(sort, self._name(_BRIEF), size, cpu))
            create_members(self._client, job, 0, size)

    def _cause_a_move(self, picture):
        """One step: two requests book cards, and a pod of one is pinned to the card of the other."""
        requests = _requests(picture, "cards")
        booked = [each for each in requests if picture.slots(each)]
        if len(booked) > 1:
            request, other = self._dice.sample(booked, 2)
            host = self._dice.choice(list(picture.slots(other)))
            self._client.create(
                manifests.consumer(request, picture.template(request), next(self._numbers), host)
            )
        elif len(requests) < 2:
            self._client.create(manifests.request(self._name("cards"), "card", 2))
        elif not self._remove([each for each in requests if read.is_over(each)]):
            self._remove([pod for pod in picture.bound() if CARD in picture.size(pod)])

    def _cause_an_order(self, picture):
        """One step: requests come, go once they are served or sometimes sooner, and then their nodes go."""
        requests, group = _requests(picture, POOL), picture.find("ConfigMap", POOL)
        has_nodes = any(name.startswith(POOL) for name in picture.objects["Node"])
        if not group:
            self._client.create(manifests.node_group())
        elif len(requests) >= _MOST_ORDERS:
            if all(map(picture.slots, requests)) or self._dice.random() < 0.3:
                for request in requests:
                    self._remove([request])
        elif not requests and read.size_of(group):
            seen = self._client.get("ConfigMap", POOL, "kube-system")
            if not read.journal_of(seen):
                emptied = {"metadata": seen["metadata"], "data": {"replicas": "0"}}
                self._client.patch("ConfigMap", POOL, emptied, "kube-system")
        elif read.size_of(group) or not has_nodes:
            self._client.create(manifests.request(self._name(POOL), POOL, self._dice.randint(1, 4)))

    def _has_place(self, things, most):
        return len(things) < most or self._remove(things)

    def _remove(self, things):
        if not (things and self._deletions):
            return False
        thing = self._dice.choice(things)
        kind, name, roll = thing["kind"], name_of(thing), self._dice.random()
        if kind == "Job":
            delete(self._client, thing)
        elif kind == "Pod" and read.node_of(thing) and roll < 0.3:
            self._client.patch_status(kind, name, {"phase": "Succeeded" if roll < 0.15 else "Failed"})
        else:
            self._client.delete(kind, name, grace=30 if roll < 0.5 else 0)
        return True

    def _name(self, sort):
        return f"{sort}-{next(self._numbers)}"


def _own(pods):
    """Those that no Job would replace."""
    return [pod for pod in pods if not read.job_of(pod)]


def _requests(picture, sort):
    return [each for each in picture.all("ProvisioningRequest") if name_of(each).startswith(sort)]


@contextmanager
def _repeating(*steps):
    """Repeats each step on a thread of its own. Faults make steps fail, and then they are dropped."""
    stopping, failures = threading.Event(), []

    def repeat(step):
        try:
            while not stopping.wait(_STEP_SECONDS):
                with suppress(*_OUTAGES):
                    step()
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=repeat, args=(step,), daemon=True) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]
