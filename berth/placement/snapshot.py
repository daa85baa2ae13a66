"""One process's picture of the ledger, exact as of one position in the change log.

Every change is "remove, then add", and can be undone: `what_if` is the one mechanism behind placing,
booking, preemption, scale-up and planning.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TypeVar, cast

from berth.model.base import Slim
from berth.model.devices import classes_by_resource
from berth.model.hold import Hold, HoldState, room_only
from berth.model.kinds import DEVICE_CLASSES, NODES, Kind
from berth.model.node import Node
from berth.placement.nodes import NodeTable
from berth.placement.recent import RecentChanges
from berth.placement.time_limit import uncharged
from berth.settings import Settings

M = TypeVar("M", bound=Slim)
V = TypeVar("V", bound="View")
_DEFAULTS = Settings.model_construct()


class View:
    """An index over a snapshot, built on first use and then told of every change.

    It may be dropped at any change and built again, so fetch it with `Snapshot.view` for each use.
    """

    def __init__(self, snapshot: "Snapshot") -> None:
        self.snapshot = snapshot

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        """A hold came (+1) or went (-1). Nominations are not reported."""

    def nomination_changed(self, hold: Hold, row: int, sign: int) -> None:
        """A nomination came (+1) or went (-1) since the view was built."""

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        """An object came, changed or went."""


class Snapshot:
    def __init__(self, settings: Settings = _DEFAULTS) -> None:
        self.settings = settings
        """They give each pod its profile."""
        self.position = 0
        self.lists: dict[str, int] = {}
        """For each kind, the number of the last list applied, to compare relist tokens with."""
        self.recent = RecentChanges()
        self.nodes = NodeTable()
        self.holds: dict[str, Hold] = {}
        self.holds_at: dict[int, dict[str, Hold]] = {}
        """The holds of each row that has any."""
        self.nominations: dict[str, Hold] = {}
        self.nominations_at: dict[int, dict[str, Hold]] = {}
        self.set_aside: dict[str, Exception] = {}
        """The holds that now keep only their room, and why, until that has been reported."""
        self._objects: defaultdict[str, dict[str, Slim]] = defaultdict(dict)
        self._views: dict[type[View], View] = {}
        self._undo: list[Callable[[], None]] | None = None

    def objects(self, kind: Kind[M]) -> Mapping[str, M]:
        """A kind's objects by key. Pods are not among them: bound ones are holds, the rest are queued."""
        return cast(Mapping[str, M], self._objects[kind.name])

    def view(self, sort: type[V]) -> V:
        while sort not in self._views:
            with uncharged():
                self._build(sort)
        return cast(V, self._views[sort])

    def _build(self, sort: type[View]) -> None:
        """Builds the view, or else sets aside the pods that it cannot take, lest they fail every decision."""
        view, is_whole = sort(self), True
        for row, holds in self.holds_at.items():
            for hold in holds.values():
                try:
                    view.hold_changed(hold, row, +1)
                except Exception as error:
                    if hold == room_only(hold):
                        raise
                    self.set_aside[hold.id], is_whole = error, False
                    self._views.clear()  # they have counted the pod
                    self.nodes.padding.add(row, hold.pod.shape.padding, -1)
                    self.holds[hold.id] = holds[hold.id] = room_only(hold)
        if is_whole:
            self._views[sort] = view

    def put_object(self, kind: Kind[M], key: str, new: M | None) -> None:
        """Adds or replaces an object, or with None removes it."""
        objects = self._objects[kind.name]
        old = objects.pop(key, None)
        if new is not None:
            objects[key] = new
        if self._undo is not None:
            self._undo.append(partial(self.put_object, kind, key, old))
        if kind is NODES:
            row = self._row_for(key)
            self.nodes.set_node(row, cast(Node | None, new))
            self._vacate_if_unused(row)
        elif kind is DEVICE_CLASSES:
            self.nodes.device_classes = classes_by_resource(self.objects(DEVICE_CLASSES))
        try:
            for view in self._views.values():
                view.object_changed(kind, key, old, new)
        except Exception:
            self._views.clear()  # some have missed the change
            raise

    def put_hold(self, hold: Hold) -> None:
        self.drop_hold(hold.id)
        if self._undo is not None:
            self._undo.append(partial(self.drop_hold, hold.id))
        row = self._row_for(hold.node)
        nominated = hold.state is HoldState.NOMINATED
        by_id, by_row = (self.nominations, self.nominations_at) if nominated else (self.holds, self.holds_at)
        by_id[hold.id] = by_row.setdefault(row, {})[hold.id] = hold
        self._count(hold, row, +1)

    def drop_hold(self, hold_id: str) -> None:
        hold = self.holds.pop(hold_id, None) or self.nominations.pop(hold_id, None)
        if hold is None:
            return
        if self._undo is not None:
            self._undo.append(partial(self.put_hold, hold))
        row = self.nodes.row_of[hold.node]
        by_row = self.nominations_at if hold.state is HoldState.NOMINATED else self.holds_at
        del by_row[row][hold_id]
        self._count(hold, row, -1)
        if not by_row[row]:
            del by_row[row]
            self._vacate_if_unused(row)

    @contextmanager
    def what_if(self) -> Iterator[None]:
        """Undoes, on leaving, every change made inside. It nests."""
        outer, steps = self._undo, list[Callable[[], None]]()
        self._undo = steps
        try:
            yield
        finally:
            self._take_back(steps, outer)

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """Undoes the changes made inside if it is left by an exception."""
        outer, steps = self._undo, list[Callable[[], None]]()
        self._undo = steps
        try:
            yield
        except BaseException:
            self._take_back(steps, outer)
            raise
        self._undo = outer
        if outer is not None:
            outer += steps

    def _take_back(self, steps: list[Callable[[], None]], outer: list[Callable[[], None]] | None) -> None:
        self._undo = None
        for step in reversed(steps):
            step()
        self._undo = outer

    def _count(self, hold: Hold, row: int, sign: int) -> None:
        nominated = hold.state is HoldState.NOMINATED
        if not nominated:
            self.nodes.used.add(row, hold.amounts, sign)
            if padding := hold.pod.shape.padding:
                self.nodes.padding.add(row, padding, sign)
        try:
            for view in self._views.values():
                (view.nomination_changed if nominated else view.hold_changed)(hold, row, sign)
        except Exception:
            self._views.clear()  # some have missed the change
            raise

    def _row_for(self, name: str) -> int:
        if (row := self.nodes.row_of.get(name)) is not None:
            return row
        size = self.nodes.size
        row = self.nodes.row_for(name)
        if self.nodes.size != size:
            self._views.clear()  # their arrays are too short now
        return row

    def _vacate_if_unused(self, row: int) -> None:
        if self.nodes.nodes[row] is None and row not in self.holds_at and row not in self.nominations_at:
            self.nodes.vacate(row)
