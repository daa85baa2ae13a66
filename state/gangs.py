"""Gangs in the ledger. `lua/lib/gangs.lua` says how their pods wait."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from berth.model.base import Slim
from berth.model.gangs.membership import has_pod_group
from berth.model.gangs.succeeded import EndedPod
from berth.model.kinds import FAILED_PODS, GROUP_KINDS, SUCCEEDED_PODS, Kind
from berth.model.limits import GANG_SIZE
from berth.model.pod import Pod
from berth.policy.gangs.planning import Change
from berth.settings import Settings
from state import queue
from state.holds import record_of
from state.ledger import fields_of, runs_of, shapes_of
from state.pod_groups import explain_group, explain_member
from state.queue import EVERYONE, POD_QUEUE, Item
from state.store import Store

QUIET_SECONDS = 1
"""A gang's pods are told that it is incomplete only once none has come or gone for so long."""
MOST_READ = 2 * GANG_SIZE.most
_RESUMING = "0" * 20
_SOURCES = {kind.name: source for source, kind in GROUP_KINDS.items()}


class Waiting(NamedTuple):
    pods: list[Pod]
    """In the order of the line."""
    stirred: float
    """When the last of them came or went."""


def about_a_gang(settings: Settings, kind: Kind[Slim], change: dict[str, object]) -> dict[str, object]:
    """An event for `ingest.lua`, with the gang that it wakes. An ended pod of no gang is not stored."""
    if "body" not in change:
        return change
    if source := _SOURCES.get(kind.name):
        return change | explain_group(settings, source, str(change["body"]))
    if kind is SUCCEEDED_PODS or kind is FAILED_PODS:
        pod = cast(EndedPod, kind.model.decode(str(change["body"])))
        if not pod.gang or not (kind is SUCCEEDED_PODS or has_pod_group(pod.gang.key)):
            return {"key": change["key"]}
        return change | {"gang": pod.gang.key} | explain_member(settings, pod)
    return change


def is_resuming(item: Item) -> bool:
    """Whether a rebuild found the gang, and it has yet to be decided."""
    return item.rank.startswith(_RESUMING)


def read_resuming(store: Store) -> set[str]:
    """The keys of all such gangs."""
    return set(map(str, store.redis.smembers(store.key("resuming"))))


def read_waiting(store: Store, keys: Sequence[str], most: int = MOST_READ) -> dict[str, Waiting]:
    """Each gang's waiting pods. Below `MOST_READ`, a gang that has more than `most` is left out."""
    found, unread = {}, deque(keys)
    while unread:
        result = store.run("read_gangs", keys=list(unread), most=most, cuts=most == MOST_READ)
        shapes = dict(result["shapes"])
        for view in result["gangs"]:
            key = unread.popleft()
            if "members" in view:
                pods = [Pod.decode(own + shapes[shape]) for own, shape in view["members"]]
                found[key] = Waiting(pods, view["stirred"] / 1000)
    return found


def commit(store: Store, owner: str, position: int, changes: Mapping[str, Change]) -> set[str]:
    """The keys of the gangs whose change was made. The others got nothing. Ends the turn."""
    every = [each for change in changes.values() for each in (*change.placements, *change.kept)]
    listed = [
        {
            "key": key,
            "runs": runs_of(each.hold for each in change.placements),
            "kept": [record_of(each.hold) for each in change.kept],
            "freed": change.freed,
            "renominations": [*map(fields_of, change.renominations)],
        }
        for key, change in changes.items()
    ]
    coupled = any(each.coupled for each in every) or any(each.preempts for each in changes.values())
    plan = {"owner": owner, "position": position, "coupled": coupled}
    return set(store.run("start_gangs", **plan, shapes=shapes_of(every), gangs=listed)["done"])


def release(store: Store, keys: Sequence[str]) -> None:
    """The gangs' waiting pods go on as ordinary pods."""
    if keys:
        queue.review(store, POD_QUEUE, dict.fromkeys(keys, EVERYONE), pause=None)
