"""Reads who is in the line's queues, page by page, for those who only ask."""

from collections.abc import Iterator
from typing import Any

import orjson

from berth.model.pod import Pod
from berth.policy.overview.line import QueuedPod, Queues
from state.changes import pages
from state.queue import GANG_QUEUE, POD_QUEUE, REQUEST_QUEUE, Queue, rank_of
from state.store import Store


class QueueReader:
    """For one epoch. It decodes only the pods that have changed since its last reading."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str, str, QueuedPod]] = {}
        """By UID: the item and the body as stored, and what they say."""

    def read(self, store: Store) -> Queues:
        """The queues move meanwhile, so a pod that comes or goes during the reading may be missing."""
        ranks = {
            id: _rank(orjson.loads(item))
            for queue in (REQUEST_QUEUE, GANG_QUEUE)
            for page in _pages(store, queue, "items")
            for id, item in page.items()
        }
        known, self._known = self._known, {}
        for page in _pages(store, POD_QUEUE, "items"):
            bodies = store.redis.hmget(store.key(f"queue:{POD_QUEUE.name}:bodies"), list(page))
            changed = {}
            for (uid, item), body in zip(page.items(), bodies, strict=True):
                if (old := known.get(uid)) and old[0] == item and old[1] == body:
                    self._known[uid] = old
                elif body:
                    changed[uid] = item, str(body)
            if changed:
                self._decode(store, changed)
        return Queues([queued for _, _, queued in self._known.values()], ranks)

    def _decode(self, store: Store, changed: dict[str, tuple[str, str]]) -> None:
        fields = {uid: orjson.loads(item) for uid, (item, _) in changed.items()}
        keys = list({each["shape"] for each in fields.values()})
        texts = store.redis.hmget(store.key(f"queue:{POD_QUEUE.name}:shapes"), keys)
        shapes = dict(zip(keys, texts, strict=True))
        for uid, (item, body) in changed.items():
            if shape := shapes[(own := fields[uid])["shape"]]:
                queued = QueuedPod(Pod.decode(f"{body}{shape!s}"), _rank(own), own.get("group", ""))
                self._known[uid] = item, body, queued


def _pages(store: Store, queue: Queue, part: str) -> Iterator[dict[str, str]]:
    return pages(store, f"queue:{queue.name}:{part}")


def _rank(item: dict[str, Any]) -> str:
    return rank_of(item["score"], item["entry"])
