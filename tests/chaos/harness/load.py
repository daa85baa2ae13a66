"""A mixed load that comes in tides: the cluster fills until work waits, then drains until requests fit."""

import http.client
import itertools
import random
import threading
from contextlib import contextmanager, suppress

from berth_cli.sandbox.client import Refused, UnknownKind
from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import name_of
from tests.chaos.harness import manifests
from tests.chaos.harness.agents import Agents
from tests.chaos.harness.controllers import chores
from tests.chaos.harness.manifests import CPUS, PODS, URGENT

API_SERVER_FLAGS = ("--disable-admission-plugins=StorageObjectInUseProtection",)

_STEP_SECONDS = 0.25
_TIDE = (20, 26, 32, 38, 32, 26)  # pods
_STEPS_A_LEVEL = 15
_MOST_VMS, _MOST_REQUESTS, _MOST_URGENT = 4, 3, 2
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
        picture = self._look()
        with suppress(*_OUTAGES):
            self._remove([pod for pod in picture.bound() if "cpu" in picture.size(pod)])
            if promise == "booking":
                self._add_request(picture, manifests.LITTLE, 1)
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
        pods = picture.all("Pod")
        if roll < 0.06:
            self._add_vm(picture)
        elif roll < 0.14:
            self._add_request(picture, self._dice.choice(CPUS[:2]), self._dice.randint(1, 4))
        elif roll < 0.26:
            self._add_consumer(picture)
        elif len(pods) < (next(self._tide) if self._deletions else _MOST_WITHOUT_DELETIONS):
            for _ in range(self._dice.choice((1, 1, 2, 4))):
                self._add_pod(picture)
        else:
            self._remove(pods)

    def _add_pod(self, picture):
        sort = self._dice.choice(list(PODS))
        urgent = sum(name_of(pod).startswith(URGENT) for pod in picture.all("Pod"))
        if sort == URGENT and (urgent >= _MOST_URGENT or not self._deletions):
            sort = "plain"
        self._client.create(PODS[sort](self._name(sort), self._dice.choice(CPUS)))

    def _add_vm(self, picture):
        if self._has_place(picture.all("VirtualMachine"), _MOST_VMS):
            self._client.create(manifests.vm(self._name("vm")))

    def _add_request(self, picture, cpu, count):
        brief = {"BookingSeconds": "4"} if self._deletions and self._dice.random() < 0.25 else {}
        if self._has_place(picture.all("ProvisioningRequest"), _MOST_REQUESTS):
            self._client.create(manifests.request(self._name("request"), cpu, count, **brief))

    def _add_consumer(self, picture):
        requests = picture.all("ProvisioningRequest")
        if booked := [
            each for each in requests if read.holds_true(each, "Provisioned") and picture.slots(each)
        ]:
            request = self._dice.choice(booked)
            number = self._dice.randrange(request["spec"]["podSets"][0]["count"])
            self._client.create(manifests.consumer(request, number))

    def _has_place(self, things, most):
        return len(things) < most or self._remove(things)

    def _remove(self, things):
        if not (things and self._deletions):
            return False
        thing = self._dice.choice(things)
        kind, name, roll = thing["kind"], name_of(thing), self._dice.random()
        if kind == "Pod" and read.node_of(thing) and roll < 0.2:
            self._client.patch_status(kind, name, {"phase": "Succeeded"})
        else:
            self._client.delete(kind, name, grace=30 if roll < 0.5 else 0)
        return True

    def _name(self, sort):
        return f"{sort}-{next(self._numbers)}"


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
