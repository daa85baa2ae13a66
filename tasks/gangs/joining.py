"""Keeps a member from being placed by itself while its gang is below its minimum."""

from berth.model.gangs.membership import GangName
from berth.model.kinds import GROUP_KINDS, UNSERVED
from berth.model.pod import Pod
from berth.placement.gangs.gang import gang_of, membership_of
from berth.placement.snapshot import Snapshot
from state.queue import Item, Outcome
from tasks.relists import await_list, is_really_gone
from tasks.runtime import Runtime


def must_join(snapshot: Snapshot, pod: Pod) -> bool:
    """Only the gang's cycle hands out the room that is kept for its replacements."""
    if not pod.shape.gang:
        return False
    gang = gang_of(snapshot, pod.shape.gang.key, [pod])
    return not gang.is_open or bool(gang.slots)


def await_gang(runtime: Runtime, item: Item, pod: Pod, joins: dict[object, bool]) -> Outcome | None:
    """None if the member may be placed by itself. `joins` remembers the answers of one batch."""
    member = membership_of(pod)
    kind = GROUP_KINDS.get(GangName.of(member.key).source)
    # The CRD may have been installed just before the pod was created.
    if kind and kind.name in runtime.snapshot.objects(UNSERVED) and not is_really_gone(runtime, item, kind):
        return Outcome(item.id, park=await_list(runtime, item, kind))
    if member not in joins:
        joins[member] = must_join(runtime.snapshot, pod)
    return Outcome(item.id, gang=member.key) if joins[member] else None
