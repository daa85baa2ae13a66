"""Names the objects that hold room or wait for it."""

from typing import NamedTuple

from berth.model.base import qualified
from berth.model.gangs.membership import GangName, is_gang_key
from berth.model.hold import Hold, HoldState, nomination_id
from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, request_of
from berth.placement.bookings.arrivals import KEEPER
from berth.placement.snapshot import Snapshot

KINDS = ("pod", "gang", "request", "vm")
_KEPT_FOR_A_BOOKING = nomination_id(OPEN)


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    @property
    def title(self) -> str:
        return qualified(self.namespace, self.name)


def holder(snapshot: Snapshot, hold: Hold) -> Ref:
    pod = hold.pod
    if pod.uid == KEEPER.uid:
        return Ref("scale-up", "", "nodes on order")
    if hold.state is HoldState.SLOT or hold.id.startswith(_KEPT_FOR_A_BOOKING):
        if is_gang_key(owner := request_of(hold.id)):
            return gang_named(owner)
        request = snapshot.objects(REQUESTS).get(owner) or pod
        return Ref("request", request.namespace, request.name)
    if runner := pod.shape.runner:
        return Ref("vm", pod.namespace, runner.vm.partition("/")[2])
    return Ref("pod", pod.namespace, pod.name)


def gang_named(key: str) -> Ref:
    name = GangName.of(key)
    return Ref("gang", name.namespace, name.name)


def gang_of(pod: Pod) -> Ref | None:
    return gang_named(pod.shape.gang.key) if pod.shape.gang else None


def has_words(query: str, *texts: str) -> bool:
    """Whether each word of a search is somewhere in the texts, in either case."""
    text = " ".join(texts).lower()
    return all(word in text for word in query.lower().split())
