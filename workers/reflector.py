"""Lists and watches one kind onto its stream, for as long as this replica leads that kind."""

import logging
import math
import threading
import time
from collections.abc import Iterable
from http import HTTPStatus

from berth.kube.api import Api, ApiError, Call, Json
from berth.kube.listing import read_version
from berth.kube.watch import Expired, NotServed, Watch, list_pages
from berth.model.base import Slim
from berth.model.kinds import NODES, PODS, Kind
from berth.model.pod import has_ended
from berth.model.resource import Resource
from state.connection import LEDGER_ERRORS
from state.feeds import Change, Deposed, Feed, Ingest, Lead, change_of, last_change
from state.server_version import save_version
from state.store import Store

log = logging.getLogger(__name__)

_READ_SECONDS = 60.0
_VERSION_SECONDS = 60.0
_DISCOVERY_SECONDS = 2.0
_LONGEST_RETRY_SECONDS = 4.0
_LONGEST_PAUSE = 0.2
_HEAVY_FLOW = 60  # events a second, from which the pause is the longest
_MEMORY_SECONDS = 0.5


class Pace:
    """Lets events gather for longer as their flow grows, since an append costs a few tasks at any size."""

    def __init__(self) -> None:
        self._flow = 0.0
        self._as_of = 0.0

    def pause(self, events: int, now: float) -> float:
        """Counts the events just appended, and gives the seconds to let more gather."""
        self._flow = self._flow * math.exp((self._as_of - now) / _MEMORY_SECONDS) + events / _MEMORY_SECONDS
        self._as_of = now
        return _LONGEST_PAUSE * min(self._flow / _HEAVY_FLOW, 1) ** 2


class Reflector(threading.Thread):
    def __init__(
        self, api: Api, store: Store, kind: Kind[Slim], lead: Lead, ingest: Ingest | None = None
    ) -> None:
        super().__init__(name=f"watch-{kind.name}", daemon=True)
        self.lead = lead
        self.stopping = threading.Event()
        self._api = api
        self._store = store
        self._kind = kind
        self._resource = kind.resource
        self._sent: dict[str, int] = {}
        self._has_listed = False  # or else the ledger has objects that a predecessor sent
        self._pace = Pace()
        self._version_due_at = 0.0
        self._failures = 0
        self._troubled = True  # a predecessor may have left a report
        self._ingest = ingest
        self._watching: Watch | None = None

    def renew(self, lead: Lead) -> None:
        before, self.lead = self.lead, lead
        if lead.wanted != before.wanted:
            self._interrupt()

    def stop(self) -> None:
        self.stopping.set()
        self._interrupt()

    def _interrupt(self) -> None:
        if self._watching:
            self._watching.interrupt()

    def run(self) -> None:
        try:
            feed = Feed(self._store, self._kind, self.lead.term, self.stopping, self._ingest)
            while not self.stopping.is_set():
                try:
                    self._step(feed)
                except ApiError as error:
                    self._wait_out(error)
        except (Deposed, *LEDGER_ERRORS):
            return  # the watcher starts another reflector, from the checkpoint
        except Exception:
            if not self.stopping.is_set():  # once it is, the client may be closed under us
                raise

    def _step(self, feed: Feed) -> None:
        if feed.version is None or self._list_is_wanted(feed):
            self._list(feed)
        elif feed.version:
            self._watch(feed, feed.version)
        else:
            self._await_crd(feed)

    def _follow_version(self) -> None:
        """The nodes' reflector reads the server's version before the gate opens, and again for upgrades."""
        if self._kind is NODES and time.monotonic() >= self._version_due_at:
            if version := read_version(self._api):
                save_version(self._store, version)
            self._version_due_at = time.monotonic() + _VERSION_SECONDS

    def _list_is_wanted(self, feed: Feed) -> bool:
        return self.lead.wanted > feed.lists_begun

    def _list(self, feed: Feed) -> None:
        self._version_due_at = 0.0
        self._follow_version()
        feed.begin_list()
        self._sent.clear()  # every object is sent again, to be stamped
        version = ""
        for resource in self._kind.resources:
            self._resource = resource
            if version := self._list_if_served(feed):
                break
        feed.append([], version, ends_list=True)
        self._has_listed = True
        self._all_is_well()

    def _list_if_served(self, feed: Feed) -> str:
        """The list's version, or none."""
        kind, version = self._kind, ""
        try:
            if not self._is_of_use():
                raise NotServed(HTTPStatus.NOT_FOUND, "no kind that needs it is served")
            for page in list_pages(self._api, self._resource, kind.field_selector, kind.label_selector):
                feed.append(self._changes(("ADDED", raw) for raw in page.items))
                version = page.version
        except ApiError as error:
            # An empty list sweeps the kind from the ledger, so the answer must be a working API server's.
            is_absent = isinstance(error, NotServed) or self._does_without(error)
            if not (is_absent and self._api.serves(PODS.resource)):
                raise
            return ""
        return version

    def _is_of_use(self) -> bool:
        users = self._kind.only_for
        return not users or any(self._api.serves(each.resource) for each in users)

    def _does_without(self, error: ApiError) -> bool:
        return self._kind.optional and error.status == HTTPStatus.FORBIDDEN

    def _watch(self, feed: Feed, version: str) -> None:
        kind = self._kind
        # A pod that leaves the selector is reported as it was before, which would hide how it ended.
        fields = "" if kind is PODS else kind.field_selector
        try:
            with Watch(self._api, self._resource, version, fields, kind.label_selector) as watch:
                self._watching = watch
                while not (self.stopping.is_set() or self._list_is_wanted(feed) or watch.is_interrupted):
                    self._follow_version()
                    if events := watch.read(_READ_SECONDS):
                        feed.append(self._changes(events), events[-1].object["metadata"]["resourceVersion"])
                        self._all_is_well()
                        self.stopping.wait(self._pace.pause(len(events), time.monotonic()))
        except (Expired, NotServed) as error:
            log.info("listing %s again: %s", kind.name, error)
            feed.version = None
        except ApiError as error:
            if not self._does_without(error):
                raise
            self.stopping.wait(_DISCOVERY_SECONDS)  # it may have the right to list, and not to watch
            feed.version = None

    def _await_crd(self, feed: Feed) -> None:
        if self.stopping.wait(_DISCOVERY_SECONDS):
            return
        resources = self._kind.resources if self._is_of_use() else ()
        if any(self._api.serves(each) and self._may_list(each) for each in resources):
            feed.version = None
        self._all_is_well()

    def _may_list(self, resource: Resource) -> bool:
        if not self._kind.optional:
            return True  # the list will report a refusal
        reply = self._api.send(Call("GET", resource.path(), params={"limit": "1"}))
        return reply.status != HTTPStatus.FORBIDDEN

    def _changes(self, events: Iterable[tuple[str, Json]]) -> list[Change]:
        """The events as slim changes, less those that change nothing that Berth reads."""
        changes = []
        for event_type, raw in events:
            if event_type == "BOOKMARK":
                continue
            key = self._kind.key(raw)
            if event_type == "DELETED" or (self._kind is PODS and has_ended(raw)):
                if self._sent.pop(key, None) is not None or not self._has_listed:
                    changes.append(last_change(self._kind, raw))
                continue
            change = change_of(self._kind, raw)
            if self._sent.get(key) != (digest := hash((change.body, change.problem))):
                self._sent[key] = digest
                changes.append(change)
                if change.problem:
                    name = raw["metadata"]["name"]
                    log.warning("cannot read %s %s: %s", self._kind.resource.kind, name, change.problem)
        return changes

    def _wait_out(self, error: ApiError) -> None:
        log.warning("cannot follow %s: %s", self._kind.name, error)
        self._store.report(self._kind.name, str(error))
        self._troubled = True
        self._failures = min(self._failures + 1, 10)
        self.stopping.wait(error.retry_after or min(0.125 * 2**self._failures, _LONGEST_RETRY_SECONDS))

    def _all_is_well(self) -> None:
        if self._troubled:
            self._store.report(self._kind.name, "")
        self._troubled, self._failures = False, 0
