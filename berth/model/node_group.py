"""A node group: alike nodes whose number can be set."""

from typing import NamedTuple

from berth.model.node import Node


class Member(NamedTuple):
    name: str
    """The provider's name for the machine."""
    node: str = ""
    """Empty until it has registered."""
    uid: str = ""


class NodeGroup(NamedTuple):
    name: str
    size: int
    """How many nodes it is meant to have, those on their way included."""
    largest: int
    template: Node | None = None
    """What the provider says that a new node will be like."""
    members: tuple[Member, ...] = ()
    backed_off_until: float = 0
    problem: str = ""
    """Why nothing can be ordered from it."""

    def room(self, now: float) -> int:
        """How many nodes can be ordered from it."""
        return 0 if self.problem or now < self.backed_off_until else max(self.largest - self.size, 0)
