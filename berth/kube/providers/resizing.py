"""Ordering from groups that have a replica count: once, and taking back only what was ordered.

Every write to a group carries the resourceVersion that it was decided on.
See `berth.policy.scale_up.journal`.
"""

import logging
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial

from pydantic import ValidationError

from berth.kube.api import MERGE_PATCH, Call, Json
from berth.kube.providers import annotations
from berth.kube.providers.provider import Booked, Demand, Provider, Retire
from berth.model.node import Node
from berth.model.node_group import Member, NodeGroup
from berth.model.pod import UNREADABLE
from berth.model.requests.order import Order
from berth.policy.scale_up.journal import Entry, Journal, Receipt, to_take_back
from berth.policy.scale_up.outcome import withdrawn

log = logging.getLogger(__name__)

JOURNAL = "berth/orders"
_REFUSED = (400, 403, 404, 405, 422)


@dataclass
class Group:
    """A group's object as it was read, kept up to date with this attempt's own writes."""

    name: str
    path: str
    raw: Json
    size: int
    members: tuple[Member, ...] = ()
    problem: str = ""
    is_own: bool = True
    """Whether its nodes are known to join this cluster. If not, its orders are only taken back."""

    @property
    def annotations(self) -> dict[str, str]:
        return dict(self.raw["metadata"].get("annotations") or {})

    @property
    def fence(self) -> Json:
        return {"resourceVersion": self.raw["metadata"]["resourceVersion"]}

    @property
    def journal(self) -> Journal:
        try:
            return Journal.model_validate_json(self.annotations.get(JOURNAL, "{}"))
        except ValidationError:
            self.problem = f"its {JOURNAL} annotation cannot be read"
            return Journal()


class Resizing(Provider):
    resizes = True

    @abstractmethod
    def read(self) -> list[Group]: ...

    @abstractmethod
    def template(self, group: Group) -> Node | None: ...

    @abstractmethod
    def resizing(self, group: Group, size: int) -> Call:
        """The call that sets the replica count, unless the group has changed."""

    @abstractmethod
    def removal(self, group: Group, member: Member) -> Call:
        """The call that makes this member the one to go. A late copy spares a successor of its name."""

    def groups(self) -> list[NodeGroup]:
        return [self.describe(group, with_template=True) for group in self.by_name.values() if group.is_own]

    def receipts(self, namespace: str = "") -> set[Receipt]:
        found = (receipt for group in self.by_name.values() for receipt in group.journal.receipts)
        return {each for each in found if namespace in ("", each.namespace)}

    def is_placed(self, demand: Demand) -> bool:
        return all(self._has(line.group, demand.receipt) for line in demand.order.groups)

    def all_nodes(self) -> dict[str, list[str]]:
        groups = [group for group in self.by_name.values() if group.is_own]
        nodes = {group.name: [each.node for each in group.members if each.node] for group in groups}
        is_growing = any(group.journal.move or len(nodes[group.name]) < group.size for group in groups)
        return {} if is_growing else nodes

    def place(self, demand: Demand) -> Order | None:
        order, receipt = demand.order, demand.receipt
        if not order.groups or not all(self._is_own(line.group) for line in order.groups):
            return withdrawn(order)
        for line in order.groups:
            self._finish(self.by_name[line.group])
        unplaced = {line.group: line.count for line in order.groups if not self._has(line.group, receipt)}
        groups = {name: self.by_name[name] for name in unplaced}
        if any(self.describe(groups[name]).room(self.now) < count for name, count in unplaced.items()):
            return withdrawn(order)
        lines = tuple(
            line.model_copy(update={"size": group.size, "target": group.size + line.count})
            if (group := groups.get(line.group))
            else line
            for line in order.groups
        )
        if lines != order.groups:
            return order.model_copy(update={"groups": lines})
        for name, group in groups.items():
            entry = Entry(nodes=unplaced[name], created=order.created)
            self._note(group, group.journal.ordering(receipt.key, entry, group.size))
            self._finish(group)
            if not self._has(name, receipt):
                return withdrawn(order)
        return None

    def close(self, receipt: Receipt, order: Order | None, retire: Retire) -> None:
        lines = {line.group: line for line in order.groups} if order else {}
        for group in self.by_name.values():
            if receipt not in group.journal.receipts:
                continue
            self._finish(group)
            journal, line = group.journal, lines.get(group.name)
            if (entry := journal.orders.get(receipt.key)) is None:
                continue
            most = entry.nodes
            if order and line and order.state == "delivered":
                most, journal = line.unused, journal.model_copy(update={"failures": 0})
            elif line and line.late:
                journal = journal.failing(self.now, self.settings.node_group_backoff)
            most = min(most, group.size - max(journal.floor, self._smallest(group)))
            count, members = to_take_back(most, group.size, group.members, partial(retire, entry.created))
            self._note(group, journal.closing(receipt.key, group.size, count, members))
            self._finish(group)

    def needing_upkeep(self, booked: Booked) -> set[str]:
        return {name for name, group in self.by_name.items() if group.journal.move}

    def maintain(self, part: str, booked: Booked) -> float | None:
        """Finishes a resize that was left half done."""
        if part in self.by_name:
            self._finish(self.by_name[part])
        return None

    @cached_property
    def by_name(self) -> dict[str, Group]:
        return {group.name: group for group in self.read()}

    def describe(self, group: Group, *, with_template: bool = False) -> NodeGroup:
        journal = group.journal
        try:
            _, largest = annotations.limits(group.annotations)
            template = self.template(group) if with_template else None
        except UNREADABLE as error:
            return NodeGroup(group.name, group.size, 0, problem=str(error))
        size = journal.move.target if journal.move else group.size
        return NodeGroup(group.name, size, largest, template, group.members, journal.backoff, group.problem)

    def _is_own(self, name: str) -> bool:
        return name in self.by_name and self.by_name[name].is_own

    def _has(self, name: str, receipt: Receipt) -> bool:
        if not self._is_own(name) or receipt not in self.by_name[name].journal.receipts:
            return False
        move = self.by_name[name].journal.move
        return not move or move.order != receipt.key

    def _smallest(self, group: Group) -> int:
        try:
            return annotations.limits(group.annotations)[0]
        except ValueError:
            return 0

    def _note(self, group: Group, journal: Journal) -> None:
        is_needed = journal.orders or journal.move or journal.failures
        text = journal.model_dump_json(exclude_none=True) if is_needed else None
        body = {"metadata": group.fence | {"annotations": {JOURNAL: text}}}
        group.raw = self.api.send(Call("PATCH", group.path, body, MERGE_PATCH)).checked()

    def _finish(self, group: Group) -> None:
        journal = group.journal
        if (move := journal.move) is None:
            return
        if group.size == move.size and (group.is_own or move.target < move.size):
            removals = [self.removal(group, each) for each in group.members if each.name in move.members]
            for reply in self.api.send_all(removals):
                if reply.status != 404:
                    reply.checked()
            reply = self.api.send(self.resizing(group, move.target))
            if reply.status in _REFUSED and move.target > move.size:
                log.warning("node group %s was not resized: %s", group.name, reply.message)
                journal = journal.failing(self.now, self.settings.node_group_backoff)
            else:
                group.raw["metadata"]["resourceVersion"] = reply.checked()["metadata"]["resourceVersion"]
                group.size = move.target
                group.members = tuple(each for each in group.members if each.name not in move.members)
                log.info("resized node group %s from %d to %d", group.name, move.size, move.target)
        self._note(group, journal.moved(group.size))
