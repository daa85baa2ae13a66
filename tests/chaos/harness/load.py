"""A mixed load that comes in tides: the cluster fills until work waits, then drains until requests fit."""

import http.client
import itertools
import random
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Refused, UnknownKind
from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import name_of, namespace_of, node_of
from tests.chaos.harness import manifests
from tests.chaos.harness.agents import Agents
from tests.chaos.harness.controllers import chores, create_members, delete
from tests.chaos.harness.manifests import CARD, COSTLY, CPUS, DEVICES, JOBS, PODS, POOL, SLOW, URGENT
from tests.devices import driver
from tests.devices.objects import GATES
from tests.gangs.objects import COSCHEDULING, VOLCANO, install_pod_groups
from tests.support.webhook import Webhook
from tests.volumes import objects as volumes

NEGOTIATING = "1.30"
"""The last Kubernetes that has PodSchedulingContexts."""

_STEP_SECONDS = 0.25
_PROVOKING_SECONDS = 0.5
_TIDE = (18, 24, 30, 36, 30, 24)  # pods
_STEPS_A_LEVEL = 15
_MOST_VMS, _MOST_REQUESTS, _MOST_URGENT, _MOST_JOBS, _MOST_ORDERS = 4, 3, 2, 4, 2
_MOST_SLOW, _MOST_COSTLY, _MOST_VOLUMES, _MOST_CLAIMS = 3, 3, 6, 10
_WEBHOOK_SECONDS = 0.4
_BRIEF = "gang-brief"
_MOST_WITHOUT_DELETIONS = 150
_OUTAGES = (Refused, UnknownKind, OSError, http.client.HTTPException)


def api_server_flags(version):
    features = driver.FLAGS if version == NEGOTIATING else [GATES]
    return ["--disable-admission-plugins=StorageObjectInUseProtection", *features]


class Load:
    """Inside a `with` block its controllers work. Users come and go only inside `flowing`."""

    def __init__(self, sandbox, look, fleet, seed, *, deletions=True):
        self._sandbox = sandbox
        self._client = client = sandbox.client
        self._negotiates = sandbox.version == NEGOTIATING
        self._has_flowed = False
        self._stack = ExitStack()
        self._look = look
        self._deletions = deletions
        self._dice = random.Random(f"load {seed}")
        self._agents = Agents(client, fleet, random.Random(f"agents {seed}"), shrinks=deletions)
        self._provoked = {}
        self._numbers = itertools.count()
        self._tide = itertools.cycle(level for level in _TIDE for _ in range(_STEPS_A_LEVEL))

    def __enter__(self):
        self._client.create_all(map(objects.namespace, (SLOW, COSTLY)))
        self._client.create_all(manifests.fixtures(self._negotiates))
        self._stack.enter_context(_repeating(self._tend))
        return self

    def __exit__(self, *_):
        self._stack.close()

    def flowing(self):
        if not self._has_flowed:  # only users need these, and they take a moment
            self._has_flowed = True
            for version in (COSCHEDULING, VOLCANO):
                install_pod_groups(self._client, version)
            self._stack.enter_context(Webhook(self._sandbox, SLOW, "pods/binding", hold=_WEBHOOK_SECONDS))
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
            if promise in ("Binding", "booking", "member", "permit"):
                self._remove([pod for pod in _own(picture.bound()) if "cpu" in picture.size(pod)])
        with suppress(*_OUTAGES):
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
            elif promise == "eviction":
                self._cause_a_preemption(picture)
            elif promise == "volume":
                self._cause_a_volume_binding(picture)
            elif promise == "allocation":
                self._cause_an_allocation(picture)
            else:
                self._client.create(PODS["plain"](self._name("plain"), _fitting(picture, "500m", 1)))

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
        elif roll < 0.44:
            self._cause_a_preemption(picture)
        elif roll < 0.47:
            self._add_costly_work(picture)
        elif roll < 0.51:
            self._add_slow_pod(picture)
        elif roll < 0.56:
            self._ask_for_devices(picture)
        elif len(pods) < (next(self._tide) if self._deletions else _MOST_WITHOUT_DELETIONS):
            for _ in range(self._dice.choice((1, 1, 2, 4))):
                sort = self._dice.choice([each for each in PODS if each != URGENT])
                self._client.create(PODS[sort](self._name(sort), self._dice.choice(CPUS)))
        else:
            self._remove(pods)
            self._remove([job for job in picture.all("Job") if name_of(job).startswith(_BRIEF)])

    def _add_slow_pod(self, picture):
        pods = [pod for pod in _own(picture.all("Pod")) if namespace_of(pod) == SLOW]
        if self._has_place(picture, pods, _MOST_SLOW):
            self._client.create(PODS[SLOW](self._name(SLOW), _fitting(picture, self._dice.choice(CPUS), 1)))

    def _add_costly_work(self, picture):
        things = [
            each
            for each in (*picture.all("Pod"), *picture.all("ProvisioningRequest"))
            if namespace_of(each) == COSTLY
        ]
        sort = "request" if self._negotiates else self._dice.choice(("request", "share", "misfit"))
        make = manifests.too_large if sort == "request" else manifests.with_a_costly_claim
        if self._has_place(picture, things, _MOST_COSTLY):
            self._client.create(make(self._name(f"{COSTLY}-{sort}")))

    def _ask_for_devices(self, picture):
        """One request books them at a time, since the checker allows no move to list a device twice."""
        requests = _requests(picture, DEVICES)
        if self._negotiates:
            self._client.create(manifests.with_two_claims(self._name("pair")))
        elif requests and picture.slots(requests[0]) and self._dice.random() < 0.6:
            self._client.create(
                manifests.consumer(requests[0], picture.template(requests[0]), next(self._numbers))
            )
        elif self._has_place(picture, requests, 1):
            self._client.create(manifests.request(self._name(DEVICES), DEVICES, self._dice.randint(1, 2)))
            self._remove([pod for pod in _own(picture.bound()) if read.device_claims_of(pod)])

    def _add_vm(self, picture):
        if self._has_place(picture, picture.all("VirtualMachine"), _MOST_VMS):
            self._client.create(manifests.vm(self._name("vm")))

    def _add_request(self, picture, template, count):
        brief = {"BookingSeconds": "4"} if self._deletions and self._dice.random() < 0.25 else {}
        if self._has_place(picture, _requests(picture, "request"), _MOST_REQUESTS):
            self._client.create(manifests.request(self._name("request"), template, count, **brief))

    def _add_consumer(self, picture):
        if booked := [each for each in _requests(picture, "request") if picture.slots(each)]:
            request = self._dice.choice(booked)
            number = self._dice.randrange(request["spec"]["podSets"][0]["count"])
            host = self._dice.choice(manifests.NODES) if self._dice.random() < 0.3 else None
            self._client.create(manifests.consumer(request, picture.template(request), number, host))

    def _add_job(self, picture, sort):
        jobs = [job for job in picture.all("Job") if not name_of(job).startswith(_BRIEF)]
        if (URGENT in sort and not self._deletions) or not self._has_place(picture, jobs, _MOST_JOBS):
            return
        name, size, cpu = self._name(sort), self._dice.randint(2, 4), self._dice.choice(CPUS[:3])
        self._client.create(manifests.job(sort, name, size, cpu))
        if "booked" in sort:
            self._client.create(manifests.request(name, f"cpu-{cpu}", size))

    def _start_a_gang(self, picture):
        """At once, and in the place of another of its sort, so that the load's own Jobs live on."""
        jobs = [job for job in picture.all("Job") if name_of(job).startswith(_BRIEF)]
        if self._has_place(picture, jobs, _MOST_JOBS):
            sort = self._dice.choice(("gang", "gang-in-a-zone", "gang-coscheduled", "gang-of-volcano"))
            cpu, size = self._dice.choice((manifests.LITTLE, *CPUS[:2])), self._dice.randint(2, 3)
            job = manifests.job(sort, self._name(_BRIEF), size, _fitting(picture, cpu, size))
            job = self._client.create(job)
            create_members(self._client, job, 0, size)

    def _cause_a_preemption(self, picture):
        """By a pod or a gang that no node has room for, or by a pod that needs a gang member's room."""
        urgent = [
            each for each in (*_own(picture.all("Pod")), *picture.all("Job")) if URGENT in name_of(each)
        ]
        if not (
            self._deletions
            and self._has_place(picture, urgent, _MOST_URGENT)
            and (free := _free_cpu(picture))
        ):
            return
        lower = [pod for pod in picture.bound() if not pod["spec"]["priority"] and node_of(pod) in free]
        members = [pod for pod in lower if read.gang_size_of(pod) and picture.size(pod)["cpu"]]
        roll, cpu, host = self._dice.random(), max(free.values()) + 500, None
        if members and roll < 0.35:
            host = node_of(self._dice.choice(members))
            singles = (pod for pod in lower if node_of(pod) == host and not read.gang_size_of(pod))
            cpu = free[host] + sum(picture.size(pod)["cpu"] for pod in singles) + 50
        size = f"{min(cpu, manifests.NODE_CPUS * 1000)}m"
        if roll < 0.7:
            self._client.create(manifests.urgent(self._name(URGENT), size, host))
        else:
            self._client.create(manifests.job("gang-urgent", self._name("gang-urgent"), 2, size))

    def _cause_an_allocation(self, picture):
        users = [pod for pod in _own(picture.all("Pod")) if read.device_claims_of(pod)]
        if self._has_place(picture, users, _MOST_CLAIMS):
            self._client.create(PODS["device"](self._name(self._dice.choice(("device", "share"))), None))
        self._remove([pod for pod in users if node_of(pod)])

    def _cause_a_volume_binding(self, picture):
        """A new volume serves at once, where a used one must first be deleted and made again."""
        users = [pod for pod in picture.all("Pod") if read.volume_claims_of(pod)]
        if self._has_place(picture, users, _MOST_CLAIMS):
            self._client.create(PODS["disk"](self._name("disk"), None))
        if len(picture.all("PersistentVolume")) < _MOST_VOLUMES:
            self._client.create(volumes.volume(self._name("spare"), on=self._dice.choice(manifests.NODES)))
        self._remove([pod for pod in users if node_of(pod)])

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
            if all(map(picture.slots, requests)) or self._dice.random() < 0.08:
                for request in requests:
                    self._remove([request])
        elif not requests and read.size_of(group):
            seen = self._client.get("ConfigMap", POOL, "kube-system")
            if not read.journal_of(seen):
                emptied = {"metadata": seen["metadata"], "data": {"replicas": "0"}}
                self._client.patch("ConfigMap", POOL, emptied, "kube-system")
        elif read.size_of(group) or not has_nodes:
            self._client.create(manifests.request(self._name(POOL), POOL, self._dice.randint(2, 4)))

    def _has_place(self, picture, things, most):
        """Most users wait for an answer, or a slow Berth would never get to write one."""
        is_patient = self._dice.random() < 0.85
        leaving = [each for each in things if not is_patient or _is_answered(picture, each)]
        return len(things) < most or self._remove(leaving)

    def _remove(self, things):
        if not (things and self._deletions):
            return False
        thing = self._dice.choice(things)
        kind, name, namespace, roll = thing["kind"], name_of(thing), namespace_of(thing), self._dice.random()
        if kind == "Job":
            delete(self._client, thing)
        elif kind == "Pod" and read.node_of(thing) and roll < 0.3:
            self._client.patch_status(
                kind, name, {"phase": "Succeeded" if roll < 0.15 else "Failed"}, namespace
            )
        else:
            self._client.delete(kind, name, namespace, grace=20 if roll < 0.5 else 0)
        return True

    def _name(self, sort):
        return f"{sort}-{next(self._numbers)}"


def _own(pods):
    """Those that no Job would replace."""
    return [pod for pod in pods if not read.job_of(pod)]


def _is_answered(picture, thing):
    if thing["kind"] == "VirtualMachine":
        return bool(read.annotated(thing, read.PERMIT))
    parts = picture.pods_of(name_of(thing)) if thing["kind"] == "Job" else [thing]
    return bool(parts) and all(each.get("status", {}).get("conditions") for each in parts)


def _free_cpu(picture):
    """In thousandths, on each node that any pod may use."""
    taken = picture.taken()
    nodes = (node for node in manifests.NODES if picture.find("Node", node))
    return {node: (picture.allocatable(node) - taken[node])["cpu"] for node in nodes}


def _fitting(picture, cpu, count):
    """That much CPU if so many pods of it have room, and otherwise none."""
    size = read.amounts({"cpu": cpu})["cpu"]
    return cpu if sum(free // size for free in _free_cpu(picture).values()) >= count else None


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
