"""Answers requests: accept, plan, commit, write the status, then free what it no longer promises.

Every step starts from the request and the ledger as they are, so a worker may die between any two.
"""

import logging
import threading

from berth.kube.api import Reply
from berth.model.kinds import REQUESTS, read
from berth.model.requests.request import ACCEPTED, PROVISIONED, Request
from berth.placement.placer import Placer
from berth.policy.requests.terms import serves, terms_of
from state import ledger
from state.bookings import book, read_bookings
from state.queue import REQUEST_QUEUE, Backoff, Batch, Outcome
from tasks.drain import Tally, drain
from tasks.requests.case import Case
from tasks.requests.concluding import conclude
from tasks.requests.planning import Planner
from tasks.requests.waking import probe
from tasks.requests.writing import accept_all, reading
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_ROUNDS = 3


def provision(runtime: Runtime) -> str:
    return drain(runtime, REQUEST_QUEUE, attempt, probe)


def attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    return _Attempt(runtime, batch, tally).run()


class _Attempt:
    def __init__(self, runtime: Runtime, batch: Batch, tally: Tally) -> None:
        self.runtime = runtime
        self.batch = batch
        self.tally = tally
        self.items = {item.id: item for item in batch.items}
        self.outcomes = {item.id: Outcome(item.id, again=True) for item in batch.items}

    def run(self) -> list[Outcome]:
        requests = [Request.decode(item.body) for item in self.batch.items]
        for _ in range(_ROUNDS):
            if not requests:
                break
            cases, now = self._decide(self._accept(requests))
            outcomes, refused = conclude(self.runtime, self.batch.owner, cases, now, self.tally)
            self.outcomes |= {outcome.id: outcome for outcome in outcomes}
            for request, reply in refused:
                if reply.status != 409:
                    self._put_off(request, reply)
            requests = self._reread([request for request, reply in refused if reply.status == 409])
        return list(self.outcomes.values())

    def _accept(self, requests: list[Request]) -> list[Request]:
        """The requests as they are once accepted, less those that could not be."""
        new = {each.uid: each for each in requests if self._awaits_acceptance(each)}
        accepted = [each for each in requests if each.uid not in new]
        replies = accept_all(self.runtime.api, list(new.values()), self.batch.now)
        for request, reply in zip(new.values(), replies, strict=True):
            if reply.ok:
                accepted += self._current(request, reply)
            else:
                self._put_off(request, reply)
        return accepted

    def _awaits_acceptance(self, request: Request) -> bool:
        is_open = not (request.ended_at or request.since(ACCEPTED) or request.since(PROVISIONED))
        return is_open and not terms_of(self.runtime.settings, request).fault

    def _decide(self, requests: list[Request]) -> tuple[list[Case], float]:
        """The cases whose change, if they needed one, is in the ledger; and the time that they rest on."""
        runtime, store, owner = self.runtime, self.runtime.store, self.batch.owner
        decided: list[Case] = []
        now = store.now()
        for round_number in range(_ROUNDS):
            if not requests:
                break
            if round_number:
                ledger.take_turn(store, owner)
            cases = self._cases(requests)
            placer = Placer(runtime.catch_up(), runtime.settings, seed=threading.get_native_id())
            changes = Planner(runtime, placer, now).plan(cases)
            done = book(store, owner, placer.snapshot.position, changes) if changes else set()
            if round_number and not changes:
                ledger.end_turn(store, owner)
            made = read_bookings(store, [each.request for each in changes if each.request.uid in done])
            lost = {each.request.uid for each in changes} - done
            requests = []
            for case in cases:
                uid = case.request.uid
                case.booking = made.get(uid, case.booking)
                # A miss may rest on room that a lost booking did not take.
                is_doubtful = uid in lost or (lost and case.obstacle)
                if is_doubtful or (uid in done and case.booking.roomless and not case.obstacle):
                    requests.append(case.request)
                else:
                    decided.append(case)
        return decided, now

    def _cases(self, requests: list[Request]) -> list[Case]:
        bookings, settings = read_bookings(self.runtime.store, requests), self.runtime.settings
        return [
            Case(self.items[each.uid], each, terms_of(settings, each), bookings[each.uid])
            for each in requests
        ]

    def _reread(self, requests: list[Request]) -> list[Request]:
        current = []
        replies = self.runtime.api.send_all([reading(each) for each in requests])
        for request, reply in zip(requests, replies, strict=True):
            if reply.ok:
                current += self._current(request, reply)
            else:
                self._put_off(request, reply)
        return current

    def _current(self, request: Request, reply: Reply) -> list[Request]:
        """The request in the reply, unless it is gone, replaced or no longer Berth's."""
        found, _ = read(REQUESTS, reply.json())
        if (
            found
            and found.uid == request.uid
            and not found.terminating
            and serves(self.runtime.settings, found)
        ):
            return [found]
        self._put_off(request, reply)  # its own event is about to take it out of the queue
        return []

    def _put_off(self, request: Request, reply: Reply) -> None:
        """The request keeps its room meanwhile, since a write that got no answer may have landed."""
        if not reply.ok and reply.status not in (404, 409):
            log.warning("request %s is to be answered later: %s", request.title, reply.message)
            self.tally["to be retried"] += 1
        settings = self.runtime.settings
        self.outcomes[request.uid] = Outcome(
            request.uid,
            backoff=Backoff(settings.pod_initial_backoff, settings.pod_max_backoff),
            wake_at=self.batch.now + settings.pod_max_backoff,
        )
