"""The node groups as the write lane last read them, for the lanes that make no API call."""

from typing import cast

from berth.policy.scale_up.ordering import NodeGroups
from state.store import Store, milliseconds


def save_node_groups(store: Store, groups: NodeGroups, read_at: float) -> None:
    """`read_at` is a time before the reading began."""
    store.run("node_groups", groups.model_dump_json().encode(), read_at=milliseconds(read_at))


def outdate_node_groups(store: Store) -> None:
    """No reading that has begun by now will be used."""
    store.run("node_groups", outdated=True)


def load_node_groups(store: Store) -> tuple[NodeGroups | None, float]:
    """With the time before which they were not read."""
    text, read_at = cast(list[str | None], store.redis.hmget(store.key("node-groups"), ["text", "at"]))
    return NodeGroups.model_validate_json(text) if text else None, int(read_at or 0) / 1000
