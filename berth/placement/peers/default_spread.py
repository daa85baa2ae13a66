"""A profile's default spread constraints, for the pods of a Service or controller that have none."""

from typing import cast

from berth.model.base import Slim, qualified
from berth.model.kinds import REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES, STATEFUL_SETS, Kind
from berth.model.shape import Shape
from berth.model.workload import Workload
from berth.placement.arguments import SpreadArgs
from berth.placement.peers.query import QueryIndex, Scope, query_for
from berth.placement.peers.spreading import Constraint, constraint_for
from berth.placement.snapshot import Snapshot, View

_CONTROLLERS: dict[str, Kind[Workload]] = {
    kind.resource.kind: kind for kind in (REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS)
}
SELECTING_KINDS = frozenset(kind.name for kind in (SERVICES, *_CONTROLLERS.values()))
_MOST_REMEMBERED = 1024


class Workloads(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._services = QueryIndex[str]()
        self._constraints: dict[tuple[str, str], tuple[Constraint, ...]] = {}
        for key, service in snapshot.objects(SERVICES).items():
            self.object_changed(SERVICES, key, None, service)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if isinstance(old or new, Workload):
            self._constraints.clear()
        if kind is SERVICES:
            before, after = cast(Workload | None, old), cast(Workload | None, new)
            if before and before.selector.match_expressions:
                self._services.remove(key)
            if after and after.selector.match_expressions:
                self._services.add(key, query_for([Scope((after.namespace,))], [after.selector]))

    def constraints(self, shape: Shape, args: SpreadArgs, when_unsatisfiable: str) -> tuple[Constraint, ...]:
        """For a pod that has none of its own."""
        if args.defaulting_type == "List" and not args.default_constraints:
            return ()
        key = (shape.key, when_unsatisfiable)  # a shape has one profile, and so one `args`
        if key not in self._constraints:
            if len(self._constraints) >= _MOST_REMEMBERED:
                self._constraints.clear()
            self._constraints[key] = self._derive(shape, args, when_unsatisfiable)
        return self._constraints[key]

    def _derive(self, shape: Shape, args: SpreadArgs, when_unsatisfiable: str) -> tuple[Constraint, ...]:
        services = self.snapshot.objects(SERVICES)
        selectors = [services[key].selector for key in self._services.matching(shape, {})]
        if shape.controller:
            kind, name = shape.controller
            if controller := self.snapshot.objects(_CONTROLLERS[kind]).get(qualified(shape.namespace, name)):
                selectors.append(controller.selector)
        if not any(selector.match_expressions for selector in selectors):
            return ()
        peers = query_for([Scope((shape.namespace,))], selectors)
        defaults = args.defaults(when_unsatisfiable)
        # The system's defaults also serve nodes that have no zone.
        keys = () if args.defaulting_type == "System" else tuple(each.topology_key for each in defaults)
        return tuple(constraint_for(shape, written, peers, keys) for written in defaults)
