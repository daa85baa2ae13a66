"""The ledger with no API server: a test plays the watchers and the workers, one step at a time."""

import itertools

from berth.model.hold import HoldState, hold_for
from berth.model.kinds import KINDS, read
from berth.model.pod import Pod
from berth.placement.placer import Placement
from berth.placement.snapshot import Snapshot
from berth.settings import Lane, Settings
from state import feeds, ledger, queue
from state.changes import catch_up
from state.feeds import Change, Feed
from state.fence import admit
from state.ingest import apply_next
from state.queue import POD_QUEUE
from state.store import Store
from state.upkeep import tick

_versions = itertools.count(1)


def stored(manifest, uid=None):
    """The manifest as the API server would return it. Its UID is its name unless one is given."""
    own = {"uid": uid or manifest["metadata"]["name"], "resourceVersion": str(next(_versions))}
    return manifest | {"metadata": manifest["metadata"] | own}


class Desk:
    def __init__(self, redis, store=Store):
        self.bells = []
        self.settings = Settings()
        self.store = store(redis, "berth", self.bells.append)
        self._snapshot = Snapshot()
        admit(self.store, 0)
        leads = feeds.lead(self.store, "first", lease=600)
        self.feeds = {kind: Feed(self.store, kind, leads[name].term) for name, kind in KINDS.items()}

    def open_gate(self):
        for kind in self.feeds:
            self.list(kind)
        return self

    def list(self, kind, *objects):
        self.feeds[kind].begin_list()
        self.send(kind, *objects)
        self.end_list(kind)

    def end_list(self, kind):
        self.feeds[kind].append([], "1", ends_list=True)
        self.ingest(kind)

    def send(self, kind, *objects):
        """Appends events without applying them."""
        changes = []
        for raw in objects:
            raw = raw if "uid" in raw["metadata"] else stored(raw)
            model, problem = read(kind, raw)
            changes.append(Change(kind.key(raw), model and model.encode(), problem or None))
        self.feeds[kind].append(changes)

    def see(self, kind, *objects):
        self.send(kind, *objects)
        self.ingest(kind)

    def lose(self, kind, *keys):
        self.feeds[kind].append([Change(key) for key in keys])
        self.ingest(kind)

    def ingest(self, kind):
        while apply_next(self.store, self.settings, kind) is not None:
            pass

    def snapshot(self):
        self._snapshot = catch_up(self.store, self._snapshot)
        return self._snapshot

    def take(self, limit=100, lease=600, **options):
        """Requests that the test leaves unanswered count as long unattended, and so are not ahead in line."""
        redis, active = self.store.redis, self.store.key("queue:requests:decide:active")
        redis.hdel(self.store.key("progress"), "taken:requests", "shut")
        redis.set(self.store.key("gate"), 1, xx=True)
        for uid in redis.zrange(active, 0, -1):
            redis.zadd(active, {uid: 1})
        return queue.take(self.store, POD_QUEUE, limit, lease, **options)

    def settle(self, batch, *outcomes):
        queue.settle(self.store, POD_QUEUE, batch.owner, outcomes)

    def commit(self, batch, nodes, *, coupled=False, position=None):
        """Commits the batch's pods to the nodes given for them, by UID."""
        pods = {item.id: Pod.decode(item.body) for item in batch.items}
        holds = [hold_for(pods[uid], node, HoldState.BINDING) for uid, node in nodes.items()]
        position = self.snapshot().position if position is None else position
        return ledger.commit(self.store, batch.owner, position, [Placement(hold, coupled) for hold in holds])

    def tick(self, sweep_interval=0):
        tick(self.store, sweep_interval, dict.fromkeys(Lane, "broker"))

    def used(self, node):
        totals = self.store.redis.hgetall(self.store.key(f"used:{node}"))
        return {resource: int(value) for resource, value in totals.items()}


def ids(batch):
    return [item.id for item in batch.items]
