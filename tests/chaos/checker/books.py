"""What Berth's ledger says, read straight from Redis, so as to be compared with what is true."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.checker.picture import node_of


class Books(NamedTuple):
    holds: Counter
    """Of (holder, state, node, amounts). A slot's holder is its request, since a rebuild renames slots."""
    totals: dict

    def keeps(self, size):
        """Whether room of that size is kept for a replacement."""
        return any((state, amounts) == ("kept", _frozen(size)) for _, state, _, amounts in self.holds)


def read_books(redis, nodes, prefix="berth"):
    root = f"{prefix}:{redis.hget(f'{prefix}:epoch', 'id')}"
    with redis.pipeline() as at_once:
        at_once.hgetall(f"{root}:holds")
        for node in nodes:
            at_once.hgetall(f"{root}:used:{node}")
        stored, *used = at_once.execute()
    holds = Counter()
    for key, text in stored.items():
        hold = json.loads(text.partition("\n")[0])
        if hold["state"] != "nominated":
            holder = key.rpartition("/")[0] or key
            state = "kept" if "kept" in hold else hold["state"]
            holds[holder, state, hold["node"], _frozen(_thousandths(hold["amounts"]))] += 1
    return Books(holds, {node: _thousandths(each) for node, each in zip(nodes, used, strict=True) if each})


def true_books(picture):
    holds = Counter(
        (pod["metadata"]["uid"], "bound", node_of(pod), _frozen(picture.size(pod))) for pod in picture.bound()
    )
    for request in picture.all("ProvisioningRequest"):
        for node in picture.slots(request).elements():
            holds[
                f"slot/{request['metadata']['uid']}", "slot", node, _frozen(picture.slot_size(request))
            ] += 1
    return Books(holds, dict(picture.taken()))


def differences(ledger, other, called):
    yield from (f"the ledger has {hold}, which {called} lacks" for hold in ledger.holds - other.holds)
    yield from (f"the ledger lacks {hold}, which {called} has" for hold in other.holds - ledger.holds)
    ours, theirs = defaultdict(Counter, ledger.totals), defaultdict(Counter, other.totals)
    for node in sorted(ours.keys() | theirs.keys()):
        if ours[node] != theirs[node]:
            yield f"{node} totals {dict(ours[node])} in the ledger and {dict(theirs[node])} in {called}"


def _thousandths(amounts):
    return Counter(
        {name: int(value) * (1 if name == "cpu" else 1000) for name, value in dict(amounts).items()}
    )


def _frozen(amounts):
    return tuple(sorted(amounts.items()))
