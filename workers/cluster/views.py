"""What each view shows. Each function asks the queries that the commands ask, and names its template."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from berth.errors import UserError
from berth.model.history import Ref as Named
from berth.model.history import Topic
from berth.placement.time_limit import OverTime, time_limit
from berth.policy.overview import totals
from berth.policy.overview.line import Waiting
from berth.policy.overview.names import KINDS, Ref, gang_of, has_words
from berth.policy.overview.selecting import parse_selector
from berth.policy.overview.shares import Holding, NodeShares, Shares, Split
from berth.policy.overview.subject import explain, subject_of
from berth.policy.why.diagnosis import Diagnosis
from state.health import read_health
from state.history import reach, read_history
from workers.cluster import formats
from workers.cluster.address import Address, history_of
from workers.cluster.follower import Copy

T = TypeVar("T")
_ROWS, _TILES, _FIRST_FEW = 100, 500, 12
_WHY_SECONDS = 1.5


class Shown(NamedTuple):
    template: str
    values: dict[str, object]
    status: int = 200


class Paged(Generic[T]):
    """One page of a list. A page past the end is the last, as the list may have shrunk."""

    def __init__(self, items: Sequence[T], page: str = "", size: int = _ROWS) -> None:
        self.count = len(items)
        self.last = max(-(-self.count // size), 1)
        self.number = min(_page_number(page), self.last)
        self.start = (self.number - 1) * size
        self.items = items[self.start : self.start + size]


def _page_number(text: str) -> int:
    return max(int(text[:9]), 1) if text else 1


def nothing(status: int) -> Shown:
    return Shown("base", {}, status)


def room(copy: Copy, here: Address) -> Shown:
    shares = copy.shares()
    scope = _Scope(shares, here)
    nodes, resource = scope.nodes, scope.resource
    having = [each for each in nodes if resource in each.resources]
    groups = totals.grouped(having, scope.by)
    splits = {name: totals.split_of(members, resource) for name, members in groups.items()}
    held = {
        name: own[resource] for name, own in totals.by_namespace(shares, nodes).items() if resource in own
    }
    tiles = [(name, each) for name, members in groups.items() for each in members]
    values = {
        "overall": {name: totals.split_of(nodes, name) for name in scope.resources},
        "groups": groups,
        "splits": splits,
        "largest": Paged(sorted(splits, key=lambda name: -splits[name].total), size=_FIRST_FEW),
        "namespaces": Paged(sorted(held.items(), key=lambda each: -each[1].total), size=_FIRST_FEW),
        "tiles": Paged(tiles, here.page, _TILES),
    }
    return Shown("room", {"scope": scope, **values}, scope.status)


def nodes(copy: Copy, here: Address) -> Shown:
    scope = _Scope(copy.shares(), here)
    ordered = [
        (name, each) for name, members in totals.grouped(scope.nodes, scope.by).items() for each in members
    ]
    ordered.sort(key=lambda row: scope.resource not in row[1].resources)
    return Shown("nodes", {"scope": scope, "rows": Paged(ordered, here.page)}, scope.status)


def namespaces(copy: Copy, here: Address) -> Shown:
    shares = copy.shares()
    scope = _Scope(shares, here._replace(q=""))
    found = [each for each in totals.by_namespace(shares, scope.nodes).items() if has_words(here.q, each[0])]
    found.sort(key=lambda each: -each[1].get(scope.resource, Split()).total)
    values = {
        "scope": scope,
        "rows": Paged(found, here.page),
        "whole": totals.split_of(scope.nodes, scope.resource),
    }
    return Shown("namespaces", values, scope.status)


def holders(copy: Copy, here: Address) -> Shown:
    scope = _Scope(copy.shares(), here._replace(q=""))
    holdings = _holdings(scope.nodes, here)
    if not (here.q or here.namespace):
        holdings = (each for each in holdings if scope.resource in each.amounts)
    found = totals.holders(holdings, scope.resource, whole_gangs=True)
    return Shown("holders", {"scope": scope, "holders": Paged(found, here.page)}, scope.status)


def line(copy: Copy, here: Address) -> Shown:
    snapshot = copy.snapshot()
    whole = copy.line(snapshot)
    values = {"snapshot": snapshot, "whole": whole, "line": Paged(_waiting(whole, here), here.page)}
    return Shown("line", values | {"kinds": KINDS})


def search(copy: Copy, here: Address) -> Shown:
    shares = copy.shares()
    scope = _Scope(shares, here)
    found = totals.holders(_holdings(list(shares.nodes.values()), here), scope.resource)
    values = {
        "snapshot": shares.snapshot,
        "line": Paged(_waiting(copy.line(shares.snapshot), here), size=_FIRST_FEW),
        "holders": Paged(found, size=_FIRST_FEW),
        "named": Paged(sorted((each.node.name for each in scope.nodes), key=totals.natural), size=_ROWS),
    }
    return Shown("search", {"scope": scope, **values}, scope.status)


def node(copy: Copy, here: Address) -> Shown:
    shares, past = copy.shares(), _past(copy, Ref("node", "", here.target))
    if (found := shares.nodes.get(here.target)) is None:
        return Shown("missing", past, 404)
    resources = sorted(found.resources, key=totals.by_interest)
    held = Paged(totals.holders(found.holdings, resources[0] if resources else ""), here.page)
    return Shown("node", {"shares": found, "resources": resources, "holders": held, **past})


def one_object(copy: Copy, here: Address) -> Shown:
    namespace, _, name = here.target.partition("/")
    shares, ref = copy.shares(), Ref(here.view, namespace, name)
    subject, past = subject_of(shares, copy.line(shares.snapshot), ref), _past(copy, ref)
    try:
        with time_limit(_WHY_SECONDS):
            found = explain(shares.snapshot, subject)
    except OverTime:
        found = Diagnosis(state="Working out why takes too long here: ask `berth why`.", blocked=True)
    if found is None:
        return Shown("missing", past, 404)
    held = Paged(totals.holders(subject.holdings, ""), here.page)
    values = {"snapshot": shares.snapshot, "subject": subject, "why": found, "holders": held}
    return Shown("object", values | past | {"rows_a_page": _ROWS})


def history(copy: Copy, here: Address) -> Shown:
    """Its later pages end at a fixed time, so that new entries do not shift them."""
    kind, namespace, name, *_ = *here.target.split("/", 2), "", ""
    values: dict[str, object] = {"topics": list(Topic), "reach": reach(copy.store), "mistake": ""}
    try:
        until = formats.read_time(here.until) if here.until else math.inf
    except UserError as error:
        return Shown("history", values | {"mistake": str(error), "entries": Paged([])}, 400)
    entries = read_history(
        copy.store,
        about=Named(kind=kind, namespace=namespace, name=name) if kind else None,
        namespace=here.namespace,
        topics=[topic for topic in Topic if topic == here.topic],
        text=here.q,
        until=until,
        limit=_page_number(here.page) * _ROWS + 1,
    )
    pinned = here.until or formats.timestamp(copy.store.now() + 1)
    return Shown("history", values | {"entries": Paged(entries, here.page), "pinned": pinned})


def health(copy: Copy, here: Address) -> Shown:
    return Shown("health", {"health": read_health(copy.store)})


VIEWS: dict[str, Callable[[Copy, Address], Shown]] = {
    **{view.__name__: view for view in (room, nodes, namespaces, holders, line, search, node)},
    **dict.fromkeys(KINDS, one_object),
}
ALSO_IN_A_REBUILD: dict[str, Callable[[Copy, Address], Shown]] = {"history": history, "health": health}


def _past(copy: Copy, ref: Ref) -> dict[str, object]:
    entries = read_history(copy.store, about=Named(**ref._asdict()), limit=_FIRST_FEW + 1)
    return {"entries": Paged(entries, size=_FIRST_FEW), "whole_history": history_of(ref)}


class _Scope:
    """The nodes and the resource that an address selects, and what else it could."""

    def __init__(self, shares: Shares, here: Address) -> None:
        self.by = here.by or totals.POOL
        self.labels = list(dict.fromkeys([totals.POOL, *sorted(shares.snapshot.nodes.label_keys), self.by]))
        self.resources = totals.resources_of(shares)
        self.resource = here.resource or next(iter(self.resources), "cpu")
        self.is_empty = not shares.nodes
        self.mistake, self.status = "", 200
        self.nodes = list(shares.nodes.values())
        try:
            self._narrow(here)
        except UserError as error:
            self.mistake, self.status, self.nodes = str(error), 400, []

    def _narrow(self, here: Address) -> None:
        if here.selector:
            selector = parse_selector(here.selector)
            self.nodes = [each for each in self.nodes if selector.matches(each.node.labels)]
        if here.group:
            self.nodes = [each for each in self.nodes if totals.group_of(each.node, self.by) == here.group]
        if here.q:
            self.nodes = [each for each in self.nodes if has_words(here.q, each.node.name, *each.marks)]


def _holdings(nodes: Sequence[NodeShares], here: Address) -> Iterator[Holding]:
    def is_sought(each: Holding) -> bool:
        gang = gang_of(each.hold.pod)
        return has_words(here.q, each.holder.title, each.hold.node, gang.title if gang else "")

    for each in (holding for shares in nodes for holding in shares.holdings):
        if here.namespace in ("", each.holder.namespace) and (not here.q or is_sought(each)):
            yield each


def _waiting(whole: Sequence[Waiting], here: Address) -> list[Waiting]:
    return [
        row
        for row in whole
        if here.namespace in ("", row.ref.namespace)
        and here.kind in ("", row.ref.kind)
        and (not here.q or row.matches(here.q))
    ]
