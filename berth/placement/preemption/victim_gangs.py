"""What the loss of members means to their gangs. One that would fall below its minimum goes whole."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from berth.model.hold import Hold
from berth.placement.gangs.gang import gang_of, membership_of
from berth.placement.snapshot import Snapshot


class VictimGang:
    def __init__(
        self, snapshot: Snapshot, key: str, leaving: Collection[str], may_go: Callable[[Hold], bool]
    ) -> None:
        gang = gang_of(snapshot, key, [])
        self.members = {hold.id: hold for hold in gang.placed if hold.id not in leaving}
        self.may_go_whole = all(map(may_go, self.members.values()))
        self.has_minimum = gang.minimum.size > 1
        present = [*(membership_of(hold.pod) for hold in self.members.values()), *gang.succeeded]
        roles = Counter(each.role for each in present)
        is_short = gang.minimum.less(present).size > 0
        self._surplus = 0 if is_short else len(present) - gang.minimum.size
        self._surplus_by_role = {role: roles[role] - least for role, least in gang.minimum.roles.items()}

    def can_lose(self, members: Collection[Hold]) -> bool:
        return len(self.surplus_among(members)) == len(members)

    def surplus_among(self, members: Iterable[Hold]) -> list[Hold]:
        """The first of these that it can lose together and keep its minimum."""
        found, lost = list[Hold](), Counter[str]()
        for hold in members:
            role = membership_of(hold.pod).role
            if len(found) < self._surplus and lost[role] < self._surplus_by_role.get(role, self._surplus):
                found.append(hold)
                lost[role] += 1
        return found


class VictimGangs:
    """Ask about a gang before any of its members is taken out of the snapshot."""

    def __init__(self, snapshot: Snapshot, leaving: Collection[str], may_go: Callable[[Hold], bool]) -> None:
        """Members that are `leaving` anyway no longer count."""
        self._snapshot, self._leaving, self._may_go = snapshot, leaving, may_go
        self._gangs: dict[str, VictimGang] = {}

    def of(self, hold: Hold) -> VictimGang | None:
        """None for a pod that can go by itself."""
        if not (member := hold.pod.shape.gang):
            return None
        if member.key not in self._gangs:
            self._gangs[member.key] = VictimGang(self._snapshot, member.key, self._leaving, self._may_go)
        gang = self._gangs[member.key]
        return gang if gang.has_minimum and hold.id in gang.members else None

    def grouped(self, holds: Iterable[Hold]) -> dict[VictimGang, list[Hold]]:
        groups: dict[VictimGang, list[Hold]] = {}
        for hold in holds:
            if gang := self.of(hold):
                groups.setdefault(gang, []).append(hold)
        return groups
