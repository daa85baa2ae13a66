"""Takes pods out of a snapshot as their eviction would in the end, and says what a preemptor then keeps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from berth.model.hold import NOTHING, Hold, HoldState, hold_for
from berth.model.pod import Pod
from berth.placement.filtering import reserved
from berth.placement.profile import rules_for
from berth.placement.rule import Rule
from berth.placement.snapshot import Snapshot
from berth.placement.stock import Leftover, Stock
from berth.placement.time_limit import paced


def stock_rules(snapshot: Snapshot, pod: Pod) -> list[Rule]:
    """The rules of whose stock the pod needs something."""
    return [rule for rule in rules_for(snapshot, pod.shape) if rule.stock and rule.couples(snapshot, pod)]


def stocks_for(snapshot: Snapshot, pods: Iterable[Pod]) -> list[Stock]:
    rules = (rule for pod in paced(pods) for rule in stock_rules(snapshot, pod))
    return list({rule.stock.key: rule.stock for rule in rules if rule.stock}.values())


def kept_takes(snapshot: Snapshot, hold: Hold) -> dict[str, Any]:
    """What a nomination keeps of a planned hold's takes."""
    kept = {stock.key: stock.kept(snapshot, hold) for stock in stocks_for(snapshot, [hold.pod])}
    return {key: entries for key, entries in kept.items() if entries}


def takes_to_keep(
    snapshot: Snapshot, pod: Pod, node: str, gone: Iterable[str], before: Mapping[str, Any] = NOTHING
) -> dict[str, Any]:
    """What the pod would get on the node once these pods are gone: what it kept `before`, if that will do."""
    if not (rules := stock_rules(snapshot, pod)):
        return {}
    with snapshot.what_if():
        Evictions(snapshot, stocks_for(snapshot, [pod])).evict(gone)
        takes = reserved(snapshot, pod, snapshot.nodes.row_of[node], rules, before)
        return kept_takes(snapshot, hold_for(pod, node, HoldState.BINDING)._replace(takes=takes))


class Evictions:
    """It changes the snapshot, so use it inside one `what_if`. It frees only what is of the `stocks`."""

    def __init__(self, snapshot: Snapshot, stocks: Sequence[Stock]) -> None:
        self._snapshot, self._stocks = snapshot, stocks
        self._gone: dict[str, Hold | None] = {}
        self._leftovers: dict[str, list[Leftover]] = {}

    def evict(self, uids: Iterable[str]) -> None:
        snapshot = self._snapshot
        for uid in paced(uids):
            if uid in self._gone:
                continue
            self._gone[uid] = snapshot.holds.get(uid)
            snapshot.drop_hold(uid)
            for each in self.leftovers(uid):
                if each.users <= self._gone.keys():
                    snapshot.put_object(each.kind, each.key, each.released)

    def restore(self, uids: Iterable[str]) -> None:
        snapshot = self._snapshot
        for uid in paced(uids):
            if uid not in self._gone:
                continue
            for each in self.leftovers(uid):
                if each.users <= self._gone.keys():
                    snapshot.put_object(each.kind, each.key, each.now)
            if hold := self._gone.pop(uid):
                snapshot.put_hold(hold)

    def leftovers(self, uid: str) -> list[Leftover]:
        if uid not in self._leftovers:
            snapshot = self._snapshot
            self._leftovers[uid] = [each for stock in self._stocks for each in stock.leftovers(snapshot, uid)]
        return self._leftovers[uid]
