"""Puts a run together, and judges it."""

import itertools
import re
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from redis import RedisError

from berth_cli.sandbox import DEFAULT_VERSION, objects
from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.control_plane import Sandbox
from tests.chaos.checker import history
from tests.chaos.checker.books import differences, read_books, true_books
from tests.chaos.checker.liveness import left_waiting, unmet_growth
from tests.chaos.checker.picture import name_of, requests_of
from tests.chaos.checker.safety import Checker
from tests.chaos.harness import load
from tests.chaos.harness.api_proxy import ApiProxy
from tests.chaos.harness.controllers import chores, delete
from tests.chaos.harness.fleet import Fleet
from tests.chaos.harness.manifests import MAY_MIGRATE
from tests.chaos.harness.redis_group import RedisGroup
from tests.chaos.harness.traps import Loop, Traps
from tests.support.waiting import TIMEOUT

LEASE, WRITE_TIMEOUT = 3, 1
QUICK = {
    "lease_duration": LEASE,
    "write_timeout": WRITE_TIMEOUT,
    "pod_initial_backoff": 0.25,
    "pod_max_backoff": 1,
    "request_initial_backoff": 0.5,
    "request_max_backoff": 2,
    "sweep_interval": 0,  # it would hide a missed wake-up
    "keep_room_for": 0,
    "booking_record_delay": 0.5,
    "provider": "sandbox",
    "scheduler_config": Path(__file__).with_name("profiles.yaml"),
}
KEEPING = {"keep_room_after": 3, "keep_room_for": 2}
"""Room is kept for those that starve. Giving it back wakes others, which can hide a missed wake-up."""
_PROBES = itertools.count()


def control_plane(version=DEFAULT_VERSION):
    return Sandbox(version, flags=(*history.API_SERVER_FLAGS, *load.api_server_flags(version)))


@dataclass
class Stage:
    sandbox: Sandbox
    traps: Traps
    api: ApiProxy
    redis: RedisGroup
    fleet: Fleet
    checker: Checker
    history: history.History
    load: load.Load

    def look(self):
        self.history.catch_up()
        return self.checker.picture()

    def epoch(self):
        return self.redis.primary().client.hget("berth:epoch", "id")

    def books(self):
        return read_books(self.redis.primary().client, list(self.look().last_nodes))

    def settle(self):
        """Waits for Berth to bind a new pod and finish its work. Gives what is wrong if it never does."""
        client, probe = self.sandbox.client, f"probe-{next(_PROBES)}"
        client.create(objects.pod(probe, None))
        if problems := self._until_settled():
            return problems
        with suppress(Refused):  # it may have been preempted
            client.delete("Pod", probe)
        return self._until_settled()

    def differences_from_a_rebuild(self):
        self._end_what_depends_on_time()
        if problems := self.settle():
            return problems
        before = self.books()
        self.redis.primary().client.flushall()
        return self.settle() or list(differences(before, self.books(), "a rebuild"))

    def _end_what_depends_on_time(self):
        """A migration starts after a pause, a booking expires, and a rebuild starts growth's wait again."""
        client, picture = self.sandbox.client, self.look()
        for vm in picture.all("VirtualMachine"):
            client.patch(vm["kind"], name_of(vm), {"metadata": {"labels": {MAY_MIGRATE: None}}})
        expiring = [each for each in picture.all("ProvisioningRequest") if each["spec"].get("parameters")]
        growing = {name_of(vm): vm for vm, _, _ in unmet_growth(picture)}
        for thing in (*expiring, *growing.values()):
            client.delete(thing["kind"], name_of(thing))

    def _until_settled(self):
        deadline = time.monotonic() + TIMEOUT
        while (problems := self._unsettled()) and time.monotonic() < deadline:
            self.fleet.revive()
            time.sleep(0.3)
        return problems

    def _unsettled(self):
        picture = self.look()
        if due := chores(self.sandbox.client, picture):
            return [f"the load's controllers have yet to do {due}"]
        if unanswered := self.load.repeat_unanswered(picture):
            return [f"{unanswered} agents have no answer to their shrink"]
        try:
            books = self.books()
        except RedisError as error:
            return [f"the ledger cannot be read: {error}"]
        waiting = list(left_waiting(picture))
        self._give_up_stranded_jobs(picture, books, waiting)
        return [*self.checker.unfinished(), *waiting, *differences(books, true_books(picture), "the cluster")]

    def _give_up_stranded_jobs(self, picture, books, waiting):
        """A Job that has lost part of its room keeps the rest for minutes. Its user deletes it instead."""
        for name in self.checker.excused_jobs():
            job, could_go_on = picture.find("Job", name), re.search(rf"\b{name}\b", " ".join(waiting))
            if job and not could_go_on and books.keeps(requests_of(job["spec"]["template"]["spec"])):
                delete(self.sandbox.client, job)


@contextmanager
def staged(sandbox, directory, *, seed=0, deletions=True, replicas=2, **options):
    """`options` are those of `Replica`. The replicas' logs go to `directory`."""
    with ExitStack() as stack:
        loop, traps, checker = stack.enter_context(Loop()), Traps(), Checker()
        followed = stack.enter_context(history.History(sandbox.etcd, checker.see))
        api = stack.enter_context(ApiProxy(loop, traps, sandbox))
        redis = stack.enter_context(RedisGroup(loop, traps))
        kubeconfig = sandbox.write_kubeconfig(directory / "kubeconfig", url=api.url)
        stack.callback(kubeconfig.unlink)
        fleet = stack.enter_context(Fleet(kubeconfig, directory, replicas, redis_url=redis.url, **options))

        def look():
            followed.catch_up()
            return checker.picture()

        users = stack.enter_context(load.Load(sandbox, look, fleet, seed, deletions=deletions))
        for index in range(replicas):
            fleet.ready(index)
        yield Stage(sandbox, traps, api, redis, fleet, checker, followed, users)
