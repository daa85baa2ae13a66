"""Berth's last write to each PodSchedulingContext, so that it is not repeated before its event has come."""

from typing import cast

from state.store import Store


def note_written(store: Store, pod_uid: str, version: str) -> None:
    store.run("context_written", pod=pod_uid, version=version)


def last_written(store: Store, pod_uid: str) -> int:
    """The resourceVersion, or 0."""
    return int(cast(str | None, store.redis.get(store.key(f"context-written:{pod_uid}"))) or 0)
